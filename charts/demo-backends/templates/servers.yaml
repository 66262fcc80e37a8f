{{- range $server, $port := dict "s3" 9000 "postgres" 5432 "dns" 5353 }}
{{- $name := print "demo-" $server }}
{{- $namespace := get $.Values.namespaces $server }}
{{- $labels := dict "app.kubernetes.io/name" $name "app.kubernetes.io/part-of" "demo-backends" | toJson }}
{{- $secrets := dict "credentials" $name }}
{{- if eq $server "postgres" }}{{ $_ := set $secrets "superuser" "demo-postgres-superuser" }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}, namespace: {{ quote $namespace }}, labels: {{ $labels }}}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 2
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $server }}
          {{- with $.Values.image }}
          image: {{ printf "%s/%s:%s" (trimSuffix "/" .registry) .repository (.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          command: [serve-{{ $server }}]
          env:
            - {name: BUCKET, value: {{ quote $.Values.bucket }}}
            - {name: ZONE, value: {{ quote $.Values.zone }}}
          readinessProbe: {tcpSocket: {port: {{ $port }}}, periodSeconds: 2}
          resources: {{ toJson $.Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $volume, $_ := $secrets }}
            - {name: {{ $volume }}, mountPath: /{{ $volume }}}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $volume, $secret := $secrets }}
        - {name: {{ $volume }}, secret: {secretName: {{ $secret }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}, namespace: {{ quote $namespace }}, labels: {{ $labels }}}
spec:
  selector: {{ $labels }}
  ports:
    - {name: tcp, port: {{ $port }}}
    {{- if eq $server "dns" }}
    - {name: udp, port: {{ $port }}, protocol: UDP}
    {{- end }}
{{- end }}
