# Deleting a HelmRelease runs the chart's pre-delete check, again and again until nothing needs the
# operator. The CRDs then stay, by the chart's `helm.sh/resource-policy: keep`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../../charts/namespaces, releases.yaml]
components: [../release]
patches:
  # They hold the backends' credentials and the only records of what was left outside.
  - target: {kind: Namespace}
    patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: any
        annotations:
          kustomize.toolkit.fluxcd.io/prune: disabled
