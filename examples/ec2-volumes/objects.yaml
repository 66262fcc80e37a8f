apiVersion: v1
kind: Secret
metadata: {name: ec2, namespace: finalizers-system}
stringData: {AWS_ACCESS_KEY_ID: testing, AWS_SECRET_ACCESS_KEY: not-a-real-key}
---
apiVersion: ec2.example.com/v1
kind: Region
metadata: {name: default}
spec:
  region: us-east-1
  endpoint: http://127.0.0.1:5055
  secretName: ec2
  settlingTime: 1s  # moto lists a resource at once. On AWS, leave this out.
---
apiVersion: ec2.example.com/v1
kind: Volume
metadata: {name: data}
spec: {zone: us-east-1a, gibibytes: 1}
---
apiVersion: ec2.example.com/v1
kind: Snapshot
metadata: {name: nightly}
spec: {volume: data}
