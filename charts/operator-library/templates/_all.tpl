{{/*
Everything in an operator's release. The chart that includes this supplies its values and two files:
generated/crds.yaml, and generated/operator.yaml with the operator's names and RBAC rules.
*/}}
{{- define "operator.all" -}}
{{- $context := dict "Values" .Values "Release" .Release "Chart" .Chart "Files" .Files "Capabilities" .Capabilities }}
{{- $_ := set $context "Operator" (.Files.Get "generated/operator.yaml" | fromYaml) }}
{{- $_ := set $context "Kinds" (prepend ($context.Operator.more | default list) $context.Operator) }}
{{- range list "crds" "rbac" "writePolicy" "tenantRoles" "deployment" "service" "networkPolicy" "disruptionBudget" "uninstallCheck" "test" "admissionPolicy" "serviceMonitor" "alerts" "dashboard" }}
{{- with include (print "operator." .) $context | trim | trimPrefix "---\n" }}
---
{{ . }}
{{- end }}
{{- end }}
{{- end }}
