FROM mcr.microsoft.com/devcontainers/python:3.13-bookworm
# BIND is the one server that the sandbox does not download.
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends bind9 bind9-dnsutils \
 && rm -rf /var/lib/apt/lists/*
