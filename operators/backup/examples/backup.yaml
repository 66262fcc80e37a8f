# Snapshots the ConfigMaps labelled app=shop, once, and deletes the snapshot after 30 days.
apiVersion: backup.example.com/v1alpha1
kind: Backup
metadata:
  name: shop
spec:
  location: default
  resources: [configmaps]
  selector:
    matchLabels:
      app: shop
  ttl: 720h
