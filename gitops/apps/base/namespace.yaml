apiVersion: v1
kind: Namespace
metadata:
  name: finalizers-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # It holds the backends' credentials and the only records of what was left outside.
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
