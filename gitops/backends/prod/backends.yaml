# Put your servers here before the first sync: the fields that locate them cannot be changed later.
# Each Secret goes in its operator's namespace, and not in git. That operator's README lists the keys.
# With recoveryWindow, any deletion on these backends can be undone for a day: see docs/runbook.md.
apiVersion: backup.example.com/v1alpha1
kind: BackupLocation
metadata:
  name: default
spec:
  endpoint: https://s3.example.com
  region: eu-west-1
  bucket: example-snapshots
  prefix: clusters/prod
  secretName: s3
  recoveryWindow: 24h
---
apiVersion: database.example.com/v1alpha1
kind: DatabaseServer
metadata:
  name: default
spec:
  host: postgres.example.com
  sslMode: verify-full
  secretName: postgres
  recoveryWindow: 24h
---
apiVersion: wormhole.example.com/v1alpha1
kind: WormholePool
metadata:
  name: default
spec:
  ranges: [192.0.2.0/24]
  zone: apps.example.com
  server: ns.example.com
  secretName: tsig
  recoveryWindow: 24h
  # For MetalLB; operators/wormhole/README.md has the others. This cannot be changed later either.
  attach:
    mode: LoadBalancer
    annotation: metallb.io/loadBalancerIPs
    waitForAddress: true
