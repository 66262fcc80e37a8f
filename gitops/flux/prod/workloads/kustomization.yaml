apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../workloads/prod]
patches:
  # Only a person deletes a Database, or the namespace that would take it along.
  - target: {kind: Database|Namespace}
    patch: |
      apiVersion: v1
      kind: Any
      metadata:
        name: any
        annotations:
          kustomize.toolkit.fluxcd.io/prune: disabled
