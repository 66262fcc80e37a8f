apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: backends
  namespace: argocd
  annotations:
    argocd.argoproj.io/sync-wave: "2"
    argocd.argoproj.io/sync-options: Prune=false
spec:
  source:
    path: set by the overlay
  destination:
    namespace: database-operator  # Argo CD wants one, though each object names its own.
