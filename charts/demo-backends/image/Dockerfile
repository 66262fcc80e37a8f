# moto, PostgreSQL and BIND in one image, for demos and tests only. From the repository's root:
#   docker build --file charts/demo-backends/image/Dockerfile --tag localhost/demo-backends:VERSION .
ARG BASE_IMAGE=python:3.13-slim
FROM $BASE_IMAGE
RUN mkdir -p /etc/postgresql-common \
 && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
 && apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      bind9 postgresql >/dev/null \
 && rm -rf /var/lib/apt/lists/* \
 && ln -s /usr/lib/postgresql/*/bin /opt/postgresql \
 && useradd --uid 10001 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin demo
COPY constraints.txt /src/
RUN pip install --no-cache-dir --disable-pip-version-check --root-user-action ignore \
      --constraint /src/constraints.txt 'moto[s3]' flask flask-cors
COPY charts/demo-backends/image/serve-* /usr/local/bin/
# Without the last, moto takes the first label of a Service's name for a bucket.
ENV PATH=/opt/postgresql:$PATH PYTHONUNBUFFERED=1 S3_IGNORE_SUBDOMAIN_BUCKETNAME=true
USER 10001:10001
