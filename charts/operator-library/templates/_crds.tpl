{{/* Templated, because Helm never upgrades what is in crds/. Kept, because deleting a CRD deletes its objects. */}}
{{- define "operator.crds" -}}
{{- if .Values.crds.install }}
{{- range (.Files.Get "generated/crds.yaml" | fromYaml).items }}
{{- $annotations := merge (dict "helm.sh/resource-policy" "keep") (.metadata.annotations | default dict) $.Values.crds.annotations }}
{{- $_ := set .metadata "annotations" $annotations }}
{{- $_ := set .metadata "labels" (include "operator.labels" $ | fromYaml) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
