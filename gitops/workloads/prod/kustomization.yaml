apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../shop
images:
  - {name: localhost/demo-backends, newName: python, newTag: 3.13-slim}
patches:
  # A person must confirm before a Database goes, or the namespace that would take it along.
  - target: {kind: Database|Namespace}
    patch: |
      apiVersion: v1
      kind: Any
      metadata:
        name: any
        annotations:
          argocd.argoproj.io/sync-options: Prune=confirm,Delete=confirm
  # Even then the data stays, until `finalizers leftovers reap`.
  - target: {kind: Database}
    patch: |
      - {op: add, path: /spec/deletionPolicy, value: Retain}
