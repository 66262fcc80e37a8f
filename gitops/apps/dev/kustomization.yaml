# The demo backends, and the images that `make kind-up` loads.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: {labelSelector: app.kubernetes.io/component=operator}
    patch: |
      - {op: add, path: /spec/source/helm/valueFiles, value: [../demo-values.yaml]}
      - {op: add, path: /spec/source/helm/valuesObject/replicas, value: 1}
  - target: {name: backends}
    patch: |
      - {op: replace, path: /spec/source/path, value: charts/demo-backends}
      # The chart makes new credentials each time Argo CD renders it. The first ones stay.
      - op: add
        path: /spec/ignoreDifferences
        value: [{kind: Secret, jsonPointers: [/data]}]
  - target: {name: workloads}
    patch: |
      - {op: replace, path: /spec/source/path, value: gitops/workloads/dev}
