# One image per operator:
#   docker build --build-arg OPERATOR=backup --tag localhost/backup-operator:VERSION .
# Any Debian-based image that has `python` (3.11+) and `pip`, and runs as root.
ARG BASE_IMAGE=python:3.13-slim
FROM $BASE_IMAGE AS lists
WORKDIR /lists
COPY pyproject.toml /
# base.txt, and a file of requirements for each extra.
RUN python -c 'import pathlib, tomllib; \
project = tomllib.load(open("/pyproject.toml", "rb"))["project"]; \
lists = {"base": project["dependencies"], **project.get("optional-dependencies", {})}; \
[pathlib.Path(f"{name}.txt").write_text("\n".join(each)) for name, each in lists.items()]'

# Dependencies come before the source, so that the images share them and an edit keeps them.
FROM $BASE_IMAGE AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY constraints.txt ./
COPY --from=lists /lists/ ./
# The root filesystem is read-only at run time, so the standard library is compiled here.
RUN pip install --constraint constraints.txt --requirement base.txt \
 && python -m compileall -q -x 'site-packages|/test/' \
      "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && useradd --uid 10001 --no-create-home --home-dir /nonexistent --shell /usr/sbin/nologin nonroot

FROM base AS wheel
RUN pip install --constraint constraints.txt hatchling
COPY . .
RUN hatchling build --target wheel --directory /dist

FROM base
# backup, database or wormhole
ARG OPERATOR
# One more extra. `otel` exports traces.
ARG EXTRA=""
RUN pip install --constraint constraints.txt ${EXTRA:+--requirement "$EXTRA.txt"} \
      --requirement "${OPERATOR:?pass --build-arg OPERATOR=backup, database or wormhole}.txt"
COPY --from=wheel /dist/ ./
RUN pip install --no-deps ./*.whl && ln -s "$(command -v "$OPERATOR-operator")" /usr/local/bin/operator
WORKDIR /
ENV PYTHONUNBUFFERED=1
USER 10001:10001
ENTRYPOINT ["operator"]
CMD ["run"]
