apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
---
apiVersion: v1
kind: Namespace
metadata:
  name: storefront
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
    wormhole.example.com/accept-from: shop
