apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: backup-operator
  namespace: argocd
  labels: {app.kubernetes.io/component: operator}
spec:
  source: {path: charts/backup-operator}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: database-operator
  namespace: argocd
  labels: {app.kubernetes.io/component: operator}
spec:
  source: {path: charts/database-operator}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: wormhole-operator
  namespace: argocd
  labels: {app.kubernetes.io/component: operator}
spec:
  source: {path: charts/wormhole-operator}
