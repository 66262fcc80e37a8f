# The waves put the Wormhole last, so that its traffic drains while the Pods still run.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespaces.yaml, database.yaml, web.yaml, wormhole.yaml, backup.yaml]
