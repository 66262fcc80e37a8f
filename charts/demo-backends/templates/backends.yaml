{{- /* Argo CD deletes the later wave first, so the servers stay while a backend is in use. */}}
{{- $metadata := dict "name" "default" "annotations" (dict "argocd.argoproj.io/sync-wave" "1") | toJson }}
apiVersion: backup.example.com/v1alpha1
kind: BackupLocation
metadata: {{ $metadata }}
spec:
  endpoint: http://demo-s3.{{ .Values.namespaces.s3 }}.svc:9000
  region: us-east-1
  bucket: {{ quote .Values.bucket }}
  prefix: demo
  secretName: demo-s3
---
apiVersion: database.example.com/v1alpha1
kind: DatabaseServer
metadata: {{ $metadata }}
spec:
  host: demo-postgres.{{ .Values.namespaces.postgres }}.svc
  port: 5432
  sslMode: disable
  secretName: demo-postgres
---
apiVersion: wormhole.example.com/v1alpha1
kind: WormholePool
metadata: {{ $metadata }}
spec:
  ranges: {{ toJson .Values.ranges }}
  zone: {{ quote .Values.zone }}
  server: demo-dns.{{ .Values.namespaces.dns }}.svc
  port: 5353
  ttl: 2
  secretName: demo-dns
