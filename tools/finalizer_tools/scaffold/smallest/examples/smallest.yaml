apiVersion: smallest.example.com/v1alpha1
kind: Smallest
metadata:
  name: demo
spec:
  directory: demo
