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
{{- if .Values.rbac.create }}
{{- $name := .Operator.name }}
{{- $confined := not (has "*" .Values.rbac.secretNamespaces) }}
{{- $everywhere := list }}
{{- $onSecrets := list }}
{{- range include "operator.rules" (list . "ClusterRole") | fromYamlArray }}
{{- if and $confined (has "" .apiGroups) (has "secrets" .resources) }}
{{- $onSecrets = append $onSecrets . }}
{{- if has "watch" .verbs }}{{ fail "rbac.secretNamespaces cannot confine an operator that watches every Secret" }}{{ end }}
{{- else }}
{{- $everywhere = append $everywhere . }}
{{- end }}
{{- end }}
{{- include "operator.role" (list . "ClusterRole" $name $everywhere) }}
{{- include "operator.binding" (list . "ClusterRole" $name "") }}
{{- include "operator.role" (list . "Role" $name (include "operator.rules" (list . "Role") | fromYamlArray)) }}
{{- include "operator.binding" (list . "Role" $name .Release.Namespace) }}
{{- if $onSecrets }}
{{- include "operator.role" (list . "ClusterRole" (print $name "-secrets") $onSecrets) }}
{{- /* The operator checks at start-up that it has these rights in its own namespace. */}}
{{- range append .Values.rbac.secretNamespaces .Release.Namespace | uniq }}
{{- include "operator.binding" (list $ "ClusterRole" (print $name "-secrets") .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the context, Role or ClusterRole, a name and the rules. */}}
{{- define "operator.role" -}}
{{- $context := index . 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}
metadata:
  name: {{ index . 2 }}
  {{- if eq (index . 1) "Role" }}
  namespace: {{ $context.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "operator.labels" $context | nindent 4 }}
rules:
  {{- range index . 3 }}
  - {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Takes the context, the role's kind and name, and the namespace in which it holds, or "" for all. */}}
{{- define "operator.binding" -}}
{{- $context := index . 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 3 | empty | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ index . 2 }}
  {{- with index . 3 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "operator.labels" $context | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 2 }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "operator.serviceAccountName" $context }}
    namespace: {{ $context.Release.Namespace | quote }}
{{- end }}

{{/*
Takes the context, and Role or ClusterRole.
A rule with `forEach` stands for one rule per `plural[.group]` in the setting that it names.
*/}}
{{- define "operator.rules" -}}
{{- $context := first . }}
{{- range $rule := get $context.Operator.rules (last .) }}
{{- if .forEach }}
{{- range get $context.Values.settings .forEach }}
{{- $parts := splitList "." . }}
- {{ dict "apiGroups" (rest $parts | join "." | list) "resources" (first $parts | list) "verbs" $rule.verbs | toJson }}
{{- end }}
{{- else }}
- {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}
