{{/*
RBAC cannot say "only its own". Outside the operator's namespace, this policy refuses it any write to
a Secret, a ConfigMap or a Service that is not a child of one of its objects.
*/}}
{{- define "operator.writePolicy" -}}
{{- if and .Values.rbac.restrictWrites .Operator.writes -}}
{{- $account := include "operator.serviceAccountName" . | trimAll "\"" }}
{{- $name := print .Operator.name "-writes" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "operator.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: {{ toJson .Operator.writes }}
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}"
    - name: outside-its-namespace
      expression: request.namespace != "{{ .Release.Namespace }}"
  variables:
    - name: beforeAndAfter
      expression: "[dyn(oldObject), dyn(object)].filter(each, each != null)"
  validations:
    # A child that was orphaned, or is in another namespace than its owner, has only the owner mark.
    - expression: >-
        variables.beforeAndAfter.all(each,
        {{- range $index, $kind := .Kinds }}
          {{ if $index }}|| {{ end }}each.metadata.?ownerReferences.orValue([]).exists(owner,
            owner.kind == "{{ .kind }}" && {{ if .group }}owner.apiVersion.startsWith("{{ .group }}/"){{ else }}owner.apiVersion == "v1"{{ end }})
          || "{{ .mark }}" in each.metadata.?annotations.orValue({})
        {{- end }})
      message: it is not a child of a {{ include "operator.kinds" . }}
      reason: Forbidden
    # The operator could call anything new its child. Kubernetes would put a token into this one,
    - expression: >-
        !(object != null && dyn(object).?type.orValue("") in
          ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"])
      message: a child cannot be a token of the cluster
      reason: Forbidden
    # and another operator would take this one for its own record.
    - expression: >-
        !(object != null && request.resource.resource == "configmaps" &&
          dyn(object).?data.orValue({}).exists(key, key in ["record.json", "receipt.json", "companion.json"]))
      message: an operator's records belong in its own namespace
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "operator.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
