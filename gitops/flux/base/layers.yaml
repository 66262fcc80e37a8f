# `dependsOn` orders only what is applied. To delete, go from the last to the first: see docs/gitops.md.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: finalizers-operators
spec:
  path: set by the overlay
  # An operator that leaves git stays, because its objects could not finish deleting without it.
  prune: false
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: finalizers-backends
spec:
  dependsOn: [{name: finalizers-operators}]
  path: set by the overlay
  # A backend stays too: its deletion cannot be taken back, and it refuses new objects from then on.
  prune: false
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: finalizers-workloads
spec:
  dependsOn: [{name: finalizers-backends}]
  path: set by the overlay
  prune: true
