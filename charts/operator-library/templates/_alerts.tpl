{{- define "operator.alerts" -}}
{{- if .Values.alerts.enabled -}}
{{- $ours := include "operator.metricMatcher" . -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "operator.identity" . | nindent 2 }}
  labels: {{- merge (include "operator.labels" . | fromYaml) .Values.alerts.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: {{ .Operator.name }}
      rules:
        - alert: FinalizerDeletionStuck
          expr: max by (controller) (finalizers_oldest_terminating_seconds{ {{- $ours -}} }) > {{ int .Values.alerts.terminatingSeconds }}
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: A {{ include "operator.kinds" . }} has been terminating for {{ "{{ $value | humanizeDuration }}" }}.
            description: Run `kubectl finalizers stuck -A`, then `kubectl finalizers why`.
        {{- range $state, $seconds := .Values.alerts.leftoverSeconds }}
        - alert: FinalizerLeftoverOld
          expr: max by (controller) (finalizers_oldest_leftover_seconds{ {{- $ours }}, state="{{ $state }}"}) > {{ int $seconds }}
          for: 1m
          labels: {severity: {{ eq $state "Retained" | ternary "info" "warning" }}, state: {{ $state }}}
          annotations:
            summary: What a {{ include "operator.kinds" $ }} left has been {{ $state }} for {{ "{{ $value | humanizeDuration }}" }}.
            description: Run `kubectl finalizers leftovers`.
        {{- end }}
        - alert: FinalizerWindowHeld
          expr: max by (controller, reason) (finalizers_held_windows{ {{- $ours -}} }) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The recovery window of a deleted {{ include "operator.kinds" . }} cannot end ({{ "{{ $labels.reason }}" }}).
            description: Run `kubectl finalizers leftovers`, and then undo the deletion or reap it.
        # Only the leader exports the metrics above, so without one those alerts are silent.
        - alert: FinalizerOperatorDown
          expr: absent(finalizers_leader{ {{- $ours -}} } == 1)
          for: 5m
          labels: {severity: critical, controller: {{ lower .Operator.kind }}}
          annotations:
            summary: No {{ .Operator.name }} leads, so no {{ include "operator.kinds" . }} can finish deleting.
            description: Run `kubectl logs --namespace {{ .Release.Namespace }} deployment/{{ .Operator.name }}`.
{{- end }}
{{- end }}
