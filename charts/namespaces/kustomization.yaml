# An operator has every right to the Secrets and ConfigMaps in its namespace, so each has its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [backup-operator.yaml, database-operator.yaml, wormhole-operator.yaml]
