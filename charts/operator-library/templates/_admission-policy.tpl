{{- define "operator.admissionPolicy" -}}
{{- if .Values.admissionPolicy.enabled -}}
{{- $stable := semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version }}
{{- $apiVersion := print "admissionregistration.k8s.io/" (ternary "v1" "v1beta1" $stable) }}
{{- range $index, $kind := .Kinds }}
{{- /* Only the operator can tell which objects of an unowned kind are its own. */}}
{{- if not .unowned }}
{{- $name := eq $index 0 | ternary $.Operator.name (print $.Operator.name "-" .plural) }}
{{- $finalizer := toJson .finalizer }}
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "operator.labels" $ | nindent 4 }}
spec:
  failurePolicy: Ignore  # The operator adds the finalizer itself when it is missing.
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ .group | quote }}]
        apiVersions: ["*"]
        resources: [{{ .plural | quote }}]
        operations: [CREATE]
  matchConditions:
    - name: outside-the-operators-namespace
      expression: request.namespace != "{{ $.Release.Namespace }}"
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
  name: {{ $name }}
  labels: {{- include "operator.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
