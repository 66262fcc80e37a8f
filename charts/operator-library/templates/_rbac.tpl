{{- define "operator.rbac" -}}
{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "operator.serviceAccountName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "operator.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- range $kind, $rules := ternary .Operator.rules dict .Values.rbac.create }}
{{- $metadata := dict "name" $.Operator.name "labels" (include "operator.labels" $ | fromYaml) }}
{{- if eq $kind "Role" }}
{{- $_ := set $metadata "namespace" $.Release.Namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $rules }}
  {{- include "operator.rule" (list . $.Values.settings) | trim | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.Operator.name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "operator.serviceAccountName" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{/* A rule with `forEach` stands for one rule per `plural[.group]` in the setting that it names. */}}
{{- define "operator.rule" -}}
{{- $rule := first . }}
{{- if $rule.forEach }}
{{- range get (last .) $rule.forEach }}
{{- $parts := splitList "." . }}
- {{ dict "apiGroups" (rest $parts | join "." | list) "resources" (first $parts | list) "verbs" $rule.verbs | toJson }}
{{- end }}
{{- else -}}
- {{ toJson $rule }}
{{- end }}
{{- end }}
