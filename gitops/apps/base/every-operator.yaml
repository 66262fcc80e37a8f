apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: any
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    # Objects whose operator was pruned could never finish deleting. Not Prune=confirm: that would
    # also hold up the root's deletion.
    argocd.argoproj.io/sync-options: Prune=false
spec:
  source:
    helm:
      valuesObject:
        # A pre-delete hook would leave the root OutOfSync. Here the waves keep the order.
        uninstallCheck: {enabled: false}
        crds:
          annotations:
            argocd.argoproj.io/sync-options: Prune=false,Delete=false
            # Argo CD can keep a new CRD at Progressing or Degraded until its next poll. The operator
            # is not ready until its CRDs are served, so the wave still waits for them.
            argocd.argoproj.io/ignore-healthcheck: "true"
