{{- define "operator.deployment" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "operator.identity" . | nindent 2 }}
  labels: {{- include "operator.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # A replica that stands by is ready, so a new one can start before the leader stops.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 100%}
  selector:
    matchLabels: {{- include "operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "operator.selector" . | fromYaml) (include "operator.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "operator.pod" . | nindent 6 }}
      serviceAccountName: {{ include "operator.serviceAccountName" . }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      topologySpreadConstraints:
        {{- $replicas := dict "labelSelector" (dict "matchLabels" (include "operator.selector" . | fromYaml)) }}
        {{- range .Values.topologySpreadConstraints }}
        - {{ .labelSelector | empty | ternary (merge (deepCopy .) $replicas) . | toJson }}
        {{- end }}
      volumes:
        # Some client libraries take a CA bundle only as a file.
        - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
      containers:
        - name: operator
          {{- include "operator.container" . | nindent 10 }}
          env:
            - name: FINALIZERS_HTTP_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: FINALIZERS_HTTP_PORT, value: "8080"}
            {{- include "operator.env" . | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
{{- end }}
