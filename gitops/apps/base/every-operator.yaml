apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: any
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    # Objects whose operator was pruned could never finish deleting.
    argocd.argoproj.io/sync-options: Prune=confirm
spec:
  destination:
    namespace: finalizers-system
  source:
    helm:
      valuesObject:
        # A pre-delete hook would leave the root OutOfSync. Here the waves keep the order.
        uninstallCheck: {enabled: false}
        crds:
          annotations:
            argocd.argoproj.io/sync-options: Prune=false,Delete=false
