apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: finalizers
spec:
  # Your fork. If it is private, add a secretRef.
  url: https://git.example.com/you/finalizer-suite.git
  ref: {branch: main}
  interval: 1m
