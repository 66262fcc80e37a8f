{{/* Names do not follow the release: the CRDs allow one of each operator in a cluster. */}}
{{- define "operator.labels" -}}
{{- $ours := dict
  "app.kubernetes.io/name" .Operator.name
  "app.kubernetes.io/instance" .Release.Name
  "app.kubernetes.io/version" (.Chart.AppVersion | replace "+" "_")
  "app.kubernetes.io/managed-by" .Release.Service }}
{{- merge $ours .Values.commonLabels | toYaml }}
{{- end }}

{{- define "operator.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default .Operator.name | quote }}
{{- end }}

{{/* The replicas, and not the Pods of hooks. */}}
{{- define "operator.selector" -}}
app.kubernetes.io/name: {{ .Operator.name }}
app.kubernetes.io/component: operator
{{- end }}

{{/* The name and namespace of a namespaced resource. */}}
{{- define "operator.identity" -}}
name: {{ .Operator.name }}
namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* What every Pod has. With operator.container, it meets the restricted Pod Security Standard. */}}
{{- define "operator.pod" -}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "operator.container" -}}
{{- with .Values.image -}}
{{- $registry := $.Values.global.imageRegistry | default .registry | trimSuffix "/" }}
{{- $version := empty .digest | ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest) -}}
image: {{ printf "%s/%s%s" $registry .repository $version | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- with .Values.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The operator's settings. It ignores a variable that is empty. */}}
{{- define "operator.env" -}}
- name: FINALIZERS_NAMESPACE
  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
- name: FINALIZERS_IDENTITY
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
{{- range $name, $value := .Values.settings }}
- name: FINALIZERS_{{ regexReplaceAll "([A-Z])" $name "_${1}" | upper }}
  {{- if kindIs "slice" $value }}
  value: {{ join "," $value | quote }}
  {{- else if kindIs "string" $value }}
  value: {{ quote $value }}
  {{- else }}
  value: {{ toJson $value | quote }}
  {{- end }}
{{- end }}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The operator's kinds, as in "Volume or Snapshot". */}}
{{- define "operator.kinds" -}}
{{- range $index, $each := .Kinds }}{{ if $index }} or {{ end }}{{ .kind }}{{ end }}
{{- end }}

{{/* The label matcher for their metrics. */}}
{{- define "operator.metricMatcher" -}}
{{- $names := include "operator.kinds" . | lower | replace " or " "|" }}
{{- printf "controller%s%q" (contains "|" $names | ternary "=~" "=") $names }}
{{- end }}
