# For `python tests/server.py 8471 change-me`. Use https and a real token in production.
apiVersion: v1
kind: Secret
metadata:
  name: placeholder-server
  namespace: finalizers-system
stringData:
  token: change-me
---
apiVersion: placeholder.example.com/v1alpha1
kind: PlaceholderServer
metadata:
  name: default
spec:
  url: http://127.0.0.1:8471
  secretName: placeholder-server
