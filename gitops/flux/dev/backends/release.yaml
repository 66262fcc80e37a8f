apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: demo-backends
  namespace: flux-system
spec:
  releaseName: demo-backends
  # As `make deploy` has it. The chart puts each server beside its operator.
  targetNamespace: database-operator
  storageNamespace: database-operator
  chart:
    spec:
      chart: charts/demo-backends
