# Your own images. Edit the values here, and gitops/backends/prod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base/operators]
patches:
  - target: {kind: HelmRelease}
    patch: |
      - op: add
        path: /spec/values
        value:
          image: {registry: registry.example.com/finalizers}
          settings: {clusterId: prod, logFormat: json}
