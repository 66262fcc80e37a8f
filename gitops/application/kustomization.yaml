# What every Application has in common.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../repository]
patches:
  - target: {kind: Application}
    patch: |
      apiVersion: argoproj.io/v1alpha1
      kind: Application
      metadata:
        name: any
        # Argo CD's default, foreground deletion, would collect an object's children before its
        # finalizer has run. So this finalizer and the prune policy below both say background.
        finalizers: [resources-finalizer.argocd.argoproj.io/background]
      spec:
        project: finalizers
        destination:
          server: https://kubernetes.default.svc
        syncPolicy:
          automated: {prune: true, selfHeal: true}
          syncOptions: [PrunePropagationPolicy=background, RespectIgnoreDifferences=true]
          retry:
            limit: 10
            refresh: true  # A commit that mends a failing sync need not wait for the last retry.
            backoff: {duration: 5s, factor: 2, maxDuration: 1m}
