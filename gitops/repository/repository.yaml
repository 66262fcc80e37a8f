# The one place that names your fork. Commit the change before you apply gitops/bootstrap.
apiVersion: v1
kind: ConfigMap
metadata:
  name: repository
  annotations:
    config.kubernetes.io/local-config: "true"
data:
  url: https://git.example.com/you/finalizer-suite.git
  revision: HEAD
