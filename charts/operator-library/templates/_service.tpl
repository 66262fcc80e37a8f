{{/* Headless: whoever reads probes or metrics wants every replica, ready or not. */}}
{{- define "operator.service" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "operator.identity" . | nindent 2 }}
  labels: {{- include "operator.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "operator.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- end }}
