apiVersion: v1
kind: Namespace
metadata:
  name: team-b
  annotations:
    wormhole.example.com/accept-from: default
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-settings
  labels: {app: shop}
data:
  currency: EUR
---
apiVersion: backup.example.com/v1alpha1
kind: Backup
metadata:
  name: shop
spec:
  location: default
  resources: [configmaps]
  selector:
    matchLabels: {app: shop}
---
apiVersion: database.example.com/v1alpha1
kind: Database
metadata:
  name: shop
spec:
  server: default
  name: shop
---
apiVersion: wormhole.example.com/v1alpha1
kind: Wormhole
metadata:
  name: shop
spec:
  pool: default
  hostname: shop
  selector: {app: shop}
  ports:
    - port: 80
  exits: [team-b]
