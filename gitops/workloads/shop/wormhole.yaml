apiVersion: wormhole.example.com/v1alpha1
kind: Wormhole
metadata:
  name: shop
  namespace: shop
  annotations:
    argocd.argoproj.io/sync-wave: "2"
spec:
  pool: default
  hostname: shop
  selector: {app: shop}
  ports: [{port: 80, targetPort: 8080, protocol: TCP}]
  exits: [storefront]
