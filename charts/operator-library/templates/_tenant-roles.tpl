{{/* Whoever may view or edit a namespace may do so with its objects. Status and backends are not theirs. */}}
{{- define "operator.tenantRoles" -}}
{{- $rules := list }}
{{- range .Kinds }}
{{- if not (or .unowned .clusterScoped) }}
{{- $rules = append $rules (dict "apiGroups" (list .group) "resources" (list .plural)) }}
{{- end }}
{{- end }}
{{- if and $rules .Values.rbac.create .Values.rbac.aggregate }}
{{- $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
{{- range $role, $allowed := $verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $.Operator.name }}-{{ $role }}
  labels:
    {{- include "operator.labels" $ | nindent 4 }}
    # Kubernetes passes these on from view to edit, and from edit to admin.
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  {{- range $rules }}
  - {{ merge (dict "verbs" $allowed) . | toJson }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
