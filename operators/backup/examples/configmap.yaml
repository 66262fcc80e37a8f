# Something for the example to snapshot. Apply it first.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-settings
  labels:
    app: shop
data:
  currency: EUR
