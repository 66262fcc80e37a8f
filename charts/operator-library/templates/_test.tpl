{{/* `helm test`: every replica is ready, and exactly one leads. */}}
{{- define "operator.test" -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Operator.name }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "operator.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  {{- include "operator.pod" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: test
      {{- include "operator.container" . | nindent 6 }}
      command:
        - python
        - -c
        - |
          import http.client, re, socket, sys, time

          def get(address, path):
              connection = http.client.HTTPConnection(address, 8080, timeout=5)
              connection.request("GET", path)
              response = connection.getresponse()
              return response.read().decode() if response.status == 200 else None

          def role(address):
              if get(address, "/readyz") is None:
                  return "not ready"
              leads = re.search(r"^finalizers_leader\S* 1", get(address, "/metrics"), re.MULTILINE)
              return "leader" if leads else "standby"

          expected = ["leader"] + ["standby"] * ({{ .Values.replicas }} - 1)
          deadline = time.monotonic() + 30
          while time.monotonic() < deadline:
              try:
                  addresses = {each[4][0] for each in socket.getaddrinfo("{{ .Operator.name }}", 8080)}
                  found = sorted(map(role, addresses))
              except OSError as error:
                  found = error
              if found == expected:
                  sys.exit()
              time.sleep(1)
          sys.exit(f"expected {expected}, found {found}")
{{- end }}
