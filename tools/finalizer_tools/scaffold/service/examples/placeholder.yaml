apiVersion: placeholder.example.com/v1alpha1
kind: Placeholder
metadata:
  name: billing
spec:
  account: billing
