apiVersion: wormhole.example.com/v1alpha1
kind: Wormhole
metadata:
  name: sample
spec:
  pool: default
  hostname: shop
  selector:
    app: shop
  ports:
    - port: 80
      targetPort: 8080
