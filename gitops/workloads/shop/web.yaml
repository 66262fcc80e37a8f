apiVersion: v1
kind: ConfigMap
metadata:
  name: pages
  namespace: shop
  labels: {app: shop}
data:
  index.html: Welcome to the shop.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations:
    argocd.argoproj.io/sync-wave: "1"
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: web
          image: localhost/demo-backends:0.2.0  # Any image with Python will do.
          command: [python, -m, http.server, --directory, /pages, "8080"]
          env:
            - name: DATABASE_URL
              valueFrom: {secretKeyRef: {name: shop, key: uri}}
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
          volumeMounts: [{name: pages, mountPath: /pages}]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes: [{name: pages, configMap: {name: pages}}]
