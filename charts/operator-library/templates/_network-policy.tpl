{{- define "operator.networkPolicy" -}}
{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "operator.identity" $ | nindent 2 }}
  labels: {{- include "operator.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "operator.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    # For `helm test`.
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: {{ $.Operator.name }}}}}]
      ports: [{port: http}]
    {{- range .ingress }}
    - {{ toJson . }}
    {{- end }}
  egress: {{ toJson .egress }}
{{- end }}
{{- end }}
{{- end }}
