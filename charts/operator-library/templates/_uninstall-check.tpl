{{/* Without this, Helm removes the operator and reports success over objects that can never go. */}}
{{- define "operator.uninstallCheck" -}}
{{- if .Values.uninstallCheck.enabled -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Operator.name }}-check-unused
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "operator.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels: {{- include "operator.labels" . | nindent 8 }}
    spec:
      {{- include "operator.pod" . | nindent 6 }}
      serviceAccountName: {{ include "operator.serviceAccountName" . }}
      restartPolicy: Never
      containers:
        - name: check-unused
          {{- include "operator.container" . | nindent 10 }}
          env: {{- include "operator.env" . | nindent 12 }}
          command:
            - sh
            - -c
            - |
              operator check-unused && exit
              echo "Nothing was removed, but Helm now lists the release as uninstalling. To keep it:"
              echo "  helm rollback --namespace {{ .Release.Namespace }} {{ .Release.Name }} {{ .Release.Revision }}"
              exit 1
{{- end }}
{{- end }}
