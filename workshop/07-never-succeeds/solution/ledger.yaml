apiVersion: workshop.example.com/v1
kind: Ledger
metadata:
  name: sales
spec:
  cleanupTimeout: 2s
