apiVersion: apps/v1
kind: Deployment
metadata:
  name: database-operator
  namespace: finalizers-system
  annotations:
    argocd.argoproj.io/sync-wave: "3"
spec:
  replicas: 0  # The sandbox's own operator stands in for its Pod.
  selector: {matchLabels: {app: database-operator}}
  template:
    metadata: {labels: {app: database-operator}}
    spec: {containers: [{name: operator, image: database-operator}]}
---
apiVersion: database.example.com/v1alpha1
kind: DatabaseServer
metadata:
  name: shop
  annotations:
    argocd.argoproj.io/sync-wave: "2"
spec: {}  # The replay fills in the sandbox's PostgreSQL.
---
apiVersion: database.example.com/v1alpha1
kind: Database
metadata:
  name: orders
spec:
  server: shop
  name: orders
