# Your own backends and images. Edit the values here, and gitops/backends/prod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: {labelSelector: app.kubernetes.io/component=operator}
    patch: |
      - op: add
        path: /spec/source/helm/valuesObject/image
        value: {registry: registry.example.com/finalizers}
      - op: add
        path: /spec/source/helm/valuesObject/settings
        value: {clusterId: prod, logFormat: json}
  - target: {name: backends}
    patch: |
      - {op: replace, path: /spec/source/path, value: gitops/backends/prod}
  - target: {name: workloads}
    patch: |
      - {op: replace, path: /spec/source/path, value: gitops/workloads/prod}
