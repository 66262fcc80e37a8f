# What every HelmRelease has in common.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: HelmRelease}
    patch: |
      apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      metadata:
        name: any
      spec:
        interval: 10m
        chart:
          spec:
            sourceRef: {kind: GitRepository, name: finalizers}
            # Otherwise an edit to a chart or its library waits for a new version number.
            reconcileStrategy: Revision
        # By default a failure is final, and retries would uninstall or roll back in between.
        install: {strategy: {name: RetryOnFailure}}
        upgrade: {strategy: {name: RetryOnFailure}}
