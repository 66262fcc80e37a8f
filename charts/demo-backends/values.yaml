# NOT FOR PRODUCTION: a server's data goes with its Pod, nothing is encrypted, and moto lets anyone in.
# Install this after the operators.

# Each server, with its Secret, goes in the namespace of the operator that uses it.
namespaces:
  s3: backup-operator
  postgres: database-operator
  dns: wormhole-operator

# Built from image/Dockerfile.
image:
  registry: localhost
  repository: demo-backends
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

bucket: backups
zone: demo.test
# The addresses that Wormholes lease. This range is set aside for benchmarks and is never routed.
ranges: [198.18.0.0/16]

# For each of the three servers.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}
