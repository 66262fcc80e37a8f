# One object of each kind, and no Pods. Remove it from dev/ to watch a prune clean up.
apiVersion: v1
kind: Namespace
metadata:
  name: blog
  annotations:
    argocd.argoproj.io/sync-wave: "-1"
---
apiVersion: database.example.com/v1alpha1
kind: Database
metadata: {name: blog}
spec: {server: default, name: blog}
---
apiVersion: wormhole.example.com/v1alpha1
kind: Wormhole
metadata: {name: blog}
spec: {pool: default, hostname: blog, selector: {app: blog}, ports: [{port: 80, protocol: TCP}]}
---
apiVersion: backup.example.com/v1alpha1
kind: Backup
metadata: {name: blog}
spec: {location: default, resources: [configmaps]}
