# One image per operator:
#   docker build --build-arg OPERATOR=backup --tag localhost/backup-operator:0.1.0 .
FROM python:3.13-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY pyproject.toml constraints.txt ./
# Dependencies come before the source, so that the images share them and an edit keeps them.
# The root filesystem is read-only at run time, so the standard library is compiled here.
RUN python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >base.txt \
 && pip install --constraint constraints.txt --requirement base.txt \
 && python -m compileall -q -x 'site-packages|/test/' /usr/local/lib/python3.13

FROM base AS wheel
RUN pip install --constraint constraints.txt hatchling
COPY . .
RUN hatchling build --target wheel --directory /dist

FROM base
# backup, database or wormhole
ARG OPERATOR
# More extras, with spaces between. `otel` exports traces.
ARG EXTRAS=""
RUN python -c 'import sys, tomllib; extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]; print(*(each for name in sys.argv[1:] for each in extras[name]), sep="\n")' \
      "${OPERATOR:?pass --build-arg OPERATOR=backup, database or wormhole}" $EXTRAS >extras.txt \
 && pip install --constraint constraints.txt --requirement extras.txt
COPY --from=wheel /dist/ ./
RUN pip install --no-deps ./*.whl \
 && ln -s "$OPERATOR-operator" /usr/local/bin/operator \
 && useradd --uid 10001 --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin nonroot
WORKDIR /
ENV PYTHONUNBUFFERED=1
USER 10001:10001
ENTRYPOINT ["operator"]
CMD ["run"]
