apiVersion: check.example.com/v1
kind: Bucket
metadata:
  name: parent
spec:
  bucket: parent-of-${NAME}
  store: $CHECK_BACKEND
