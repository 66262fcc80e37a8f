# Waves are created in rising order, and deleted in falling order: each waits for the one before.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../charts/namespaces  # wave 0
  - operators.yaml  # wave 1
  - backends.yaml  # wave 2
  - workloads.yaml  # wave 3
components: [../../application]
patches:
  - target: {labelSelector: app.kubernetes.io/component=operator}
    path: every-operator.yaml
  # They hold the backends' credentials and the only records of what was left outside.
  - target: {kind: Namespace}
    patch: |
      - op: add
        path: /metadata/annotations
        value: {argocd.argoproj.io/sync-options: "Prune=false,Delete=false"}
