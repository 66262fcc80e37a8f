apiVersion: v2
name: demo-backends
description: NOT FOR PRODUCTION. moto, PostgreSQL and BIND, with no storage and no TLS.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.31.0-0"
