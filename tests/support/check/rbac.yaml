# All that bucket_operator.py needs, except the right to read its CRD, which only its cleanup uses.
apiVersion: v1
kind: ServiceAccount
metadata: {name: buckets, namespace: system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: buckets}
rules:
  - apiGroups: [check.example.com]
    resources: [buckets, buckets/status]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: buckets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: buckets}
subjects: [{kind: ServiceAccount, name: buckets, namespace: system}]
