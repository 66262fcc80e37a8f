apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: finalizers
spec:
  source:
    path: set by the overlay
  destination:
    namespace: argocd
