apiVersion: database.example.com/v1alpha1
kind: Database
metadata:
  name: shop
  namespace: shop
spec:
  server: default
  name: shop
