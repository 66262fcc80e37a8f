apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: backup-operator
  namespace: argocd
  labels: {app.kubernetes.io/component: operator}
spec:
  source: {path: charts/backup-operator}
  destination: {namespace: backup-operator}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: database-operator
  namespace: argocd
  labels: {app.kubernetes.io/component: operator}
spec:
  source: {path: charts/database-operator}
  destination: {namespace: database-operator}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: wormhole-operator
  namespace: argocd
  labels: {app.kubernetes.io/component: operator}
spec:
  source: {path: charts/wormhole-operator}
  destination: {namespace: wormhole-operator}
