apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flux-system
resources: [repository.yaml, layers.yaml]
# If Flux itself applies this folder, its removal from git would delete every layer at once.
commonAnnotations:
  kustomize.toolkit.fluxcd.io/prune: disabled
patches:
  - target: {kind: Kustomization}
    patch: |
      apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      metadata:
        name: any
      spec:
        sourceRef: {kind: GitRepository, name: finalizers}
        interval: 10m
        retryInterval: 1m
        # Checks the health of all that it applies. Flux reads our Ready and Stalled as they are.
        wait: true
        # Deletes its objects, whatever `prune` says, and waits for their finalizers. After the
        # timeout it goes anyway, and they go on terminating.
        deletionPolicy: WaitForTermination
        timeout: 10m
