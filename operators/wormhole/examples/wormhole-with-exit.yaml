# Pods in team-b reach the workload as http://catalog.
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
  annotations:
    wormhole.example.com/accept-from: default
---
apiVersion: wormhole.example.com/v1alpha1
kind: Wormhole
metadata:
  name: catalog
  namespace: default
spec:
  hostname: catalog
  selector:
    app: catalog
  ports:
    - port: 80
  exits: [team-b]
