{{- define "operator.admissionPolicy" -}}
{{- if .Values.admissionPolicy.enabled -}}
{{- $stable := .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- $apiVersion := print "admissionregistration.k8s.io/" (ternary "v1" "v1beta1" $stable) }}
{{- $finalizer := toJson .Operator.finalizer -}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ .Operator.name }}
  labels: {{- include "operator.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore  # The operator adds the finalizer itself when it is missing.
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ .Operator.group | quote }}]
        apiVersions: ["*"]
        resources: [{{ .Operator.plural | quote }}]
        operations: [CREATE]
  matchConditions:
    - name: outside-the-operators-namespace
      expression: request.namespace != "{{ .Release.Namespace }}"
    - name: finalizer-is-missing
      expression: >-
        !has(object.metadata.finalizers) || !({{ $finalizer }} in object.metadata.finalizers)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(object.metadata.finalizers)
          ? [JSONPatch{op: "add", path: "/metadata/finalizers/-", value: {{ $finalizer }}}]
          : [JSONPatch{op: "add", path: "/metadata/finalizers", value: [{{ $finalizer }}]}]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ .Operator.name }}
  labels: {{- include "operator.labels" . | nindent 4 }}
spec:
  policyName: {{ .Operator.name }}
{{- end }}
{{- end }}
