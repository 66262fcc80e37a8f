# The images that `make kind-up` loads.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/operators]
patches:
  - target: {kind: HelmRelease}
    patch: |
      - {op: add, path: /spec/chart/spec/valuesFiles/-, value: charts/demo-values.yaml}
      - {op: add, path: /spec/values, value: {replicas: 1}}
