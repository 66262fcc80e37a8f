apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: backup-operator
  namespace: flux-system
spec:
  releaseName: backup-operator
  targetNamespace: backup-operator
  storageNamespace: backup-operator
  chart:
    spec:
      chart: charts/backup-operator
      valuesFiles: [charts/backup-operator/values.yaml]
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: database-operator
  namespace: flux-system
spec:
  releaseName: database-operator
  targetNamespace: database-operator
  storageNamespace: database-operator
  chart:
    spec:
      chart: charts/database-operator
      valuesFiles: [charts/database-operator/values.yaml]
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: wormhole-operator
  namespace: flux-system
spec:
  releaseName: wormhole-operator
  targetNamespace: wormhole-operator
  storageNamespace: wormhole-operator
  chart:
    spec:
      chart: charts/wormhole-operator
      valuesFiles: [charts/wormhole-operator/values.yaml]
