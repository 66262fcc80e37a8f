# No ttl: Argo CD would take a new snapshot as soon as the old one expired.
apiVersion: backup.example.com/v1alpha1
kind: Backup
metadata:
  name: shop
  namespace: shop
  annotations:
    argocd.argoproj.io/sync-wave: "1"
spec:
  location: default
  resources: [configmaps]
  selector:
    matchLabels: {app: shop}
