# The database "shop", a login of the same name, and the Secret "shop" with its credentials.
apiVersion: database.example.com/v1alpha1
kind: Database
metadata:
  name: shop
spec:
  server: default
  name: shop
