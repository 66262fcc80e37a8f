apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scratch}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: migration}
spec:
  nodeName: node-a
  restartPolicy: Never
  containers: [{name: migrate, image: migrate}]
  volumes: [{name: scratch, persistentVolumeClaim: {claimName: scratch}}]
