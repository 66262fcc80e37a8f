{{- /* Generated at install and kept by upgrades. Argo CD cannot look up: see gitops/apps/dev. */}}
{{- $secrets := dict
  "demo-s3" (dict "AWS_ACCESS_KEY_ID" (randAlphaNum 20 | upper) "AWS_SECRET_ACCESS_KEY" (randAlphaNum 40))
  "demo-postgres" (dict "username" "finalizers_admin" "password" (randAlphaNum 32))
  "demo-postgres-superuser" (dict "username" "postgres" "password" (randAlphaNum 32))
  "demo-dns" (dict "name" "wormhole" "algorithm" "hmac-sha256" "secret" (randBytes 32)) }}
{{- range $name, $generated := $secrets }}
{{- $namespace := get $.Values.namespaces (index (splitList "-" $name) 1) }}
{{- $existing := (lookup "v1" "Secret" $namespace $name).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
data:
  {{- range $key, $value := $generated }}
  {{ $key }}: {{ get $existing $key | default (b64enc $value) | quote }}
  {{- end }}
{{- end }}
