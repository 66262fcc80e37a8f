apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: {name: finalizers-operators}
    patch: |
      - {op: replace, path: /spec/path, value: gitops/flux/dev/operators}
  - target: {name: finalizers-backends}
    patch: |
      - {op: replace, path: /spec/path, value: gitops/flux/dev/backends}
  - target: {name: finalizers-workloads}
    patch: |
      - {op: replace, path: /spec/path, value: gitops/workloads/dev}
