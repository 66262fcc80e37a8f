apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: finalizers
  # An Application cannot finish deleting without its project.
  finalizers: [resources-finalizer.argocd.argoproj.io]
spec:
  description: The example operators, their backends and some workloads.
  sourceRepos: [set in gitops/repository]
  destinations:
    - {server: https://kubernetes.default.svc, namespace: argocd}
    - {server: https://kubernetes.default.svc, namespace: backup-operator}
    - {server: https://kubernetes.default.svc, namespace: database-operator}
    - {server: https://kubernetes.default.svc, namespace: wormhole-operator}
    - {server: https://kubernetes.default.svc, namespace: shop}
    - {server: https://kubernetes.default.svc, namespace: storefront}
    - {server: https://kubernetes.default.svc, namespace: blog}
  clusterResourceWhitelist:
    - {group: "", kind: Namespace}
    - {group: apiextensions.k8s.io, kind: CustomResourceDefinition}
    - {group: rbac.authorization.k8s.io, kind: ClusterRole}
    - {group: rbac.authorization.k8s.io, kind: ClusterRoleBinding}
    - {group: admissionregistration.k8s.io, kind: MutatingAdmissionPolicy}
    - {group: admissionregistration.k8s.io, kind: MutatingAdmissionPolicyBinding}
    - {group: admissionregistration.k8s.io, kind: ValidatingAdmissionPolicy}
    - {group: admissionregistration.k8s.io, kind: ValidatingAdmissionPolicyBinding}
    - {group: backup.example.com, kind: BackupLocation}
    - {group: database.example.com, kind: DatabaseServer}
    - {group: wormhole.example.com, kind: WormholePool}
