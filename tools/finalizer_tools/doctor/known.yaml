# What `finalizers` knows about finalizers. docs/known-finalizers.md explains the fields, and how
# to add a file of your own. The first entry that matches counts, so narrow ones come first.
version: 1
known:

# Kubernetes. Where an entry has no usedBy and yet protects, its rule is in users.py.

- finalizers: [kubernetes]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: its contents
  source: https://github.com/kubernetes/website/blob/main/content/en/blog/_posts/2021-05-14-using-finalizers-to-control-deletion.md
- finalizers: [foregroundDeletion]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: its dependents
  source: https://github.com/kubernetes/website/blob/main/content/en/docs/concepts/overview/working-with-objects/owners-dependents.md
- finalizers: [orphan]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: its dependents to be set free
  source: https://github.com/kubernetes/website/blob/main/content/en/docs/concepts/overview/working-with-objects/owners-dependents.md
- finalizers: [customresourcecleanup.apiextensions.k8s.io]
  project: Kubernetes
  controller: kube-apiserver
  waitsFor: its instances
  source: https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/apiextensions-apiserver/pkg/controller/finalizer/crd_finalizer.go
- finalizers: [kubernetes.io/pvc-protection]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: the Pods that use it
  source: https://github.com/kubernetes/kubernetes/blob/master/pkg/volume/util/finalizer.go
- finalizers: [kubernetes.io/pv-protection]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: its claim
  source: https://github.com/kubernetes/kubernetes/blob/master/pkg/volume/util/finalizer.go
- finalizers: [kubernetes.io/vac-protection]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: the claims and volumes of this class
  usedBy:
  - kinds: [PersistentVolume, PersistentVolumeClaim]
    fields:
    - spec.volumeAttributesClassName
    - status.currentVolumeAttributesClassName
    - status.modifyVolumeStatus.targetVolumeAttributesClassName
  source: https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/volume/vacprotection/vac_protection_controller.go
- finalizers: [kubernetes.io/pv-controller]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: the disk to be deleted
  leaks: the disk stays at the storage provider
  ids: &disk
  - spec.csi.volumeHandle
  - spec.awsElasticBlockStore.volumeID
  - spec.azureDisk.diskURI
  - spec.azureFile.shareName
  - spec.cinder.volumeID
  - spec.gcePersistentDisk.pdName
  - spec.portworxVolume.volumeID
  - spec.rbd.image
  - spec.vsphereVolume.volumePath
  - spec.nfs.path
  - spec.hostPath.path
  - spec.local.path
  source: https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/component-helpers/storage/volume/pv_helpers.go
- finalizers: [batch.kubernetes.io/job-tracking]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: its Job to count it
  leaks: its Job may not count it
  source: https://github.com/kubernetes/api/blob/master/batch/v1/types.go
- finalizers: [networking.k8s.io/service-cidr-finalizer]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: the Services that have an address in it
  source: https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/servicecidrs/servicecidrs_controller.go
- finalizers: [resource.kubernetes.io/delete-protection]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: the Pods and PodGroups that use its devices
  usedBy:
  - kinds: [Pod]
    fields:
    - spec.resourceClaims.resourceClaimName
    - status.resourceClaimStatuses.resourceClaimName
    - status.extendedResourceClaimStatus.resourceClaimName
    where: {spec.nodeName: ["*"]}
    unless: {status.phase: [Succeeded, Failed]}
  - kinds: [PodGroup.scheduling.k8s.io]
    fields: [spec.resourceClaims.resourceClaimName, status.resourceClaimStatuses.resourceClaimName]
  source: https://github.com/kubernetes/api/blob/master/resource/v1/types.go
- finalizers: [scheduling.k8s.io/podgroup-protection]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: the Pods of the group
  usedBy:
  - kinds: [Pod]
    fields: [spec.schedulingGroup.podGroupName]
    unless: {status.phase: [Succeeded, Failed]}
  source: https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/scheduling/podgroupprotection/podgroup_protection_controller.go
- finalizers: [scheduling.k8s.io/compositepodgroup-protection]
  project: Kubernetes
  controller: kube-controller-manager
  waitsFor: the groups in it
  usedBy:
  - kinds: [PodGroup.scheduling.k8s.io, CompositePodGroup.scheduling.k8s.io]
    fields: [spec.parentCompositePodGroupName]
  source: https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/scheduling/podgroupprotection/podgroup_protection_controller.go
- finalizers: [service.kubernetes.io/load-balancer-cleanup]
  project: Kubernetes
  controller: the cloud controller manager
  workloads: ["*cloud-controller-manager*"]
  hosted: true
  expects: {spec.type: [LoadBalancer]}
  waitsFor: the load balancer to be deleted
  leaks: the load balancer stays at the cloud provider
  ids: &balancer [status.loadBalancer.ingress.hostname, status.loadBalancer.ingress.ip]
  source: https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/cloud-provider/service/helpers/helper.go

# The sidecars of CSI drivers.

- &provisioner
  finalizers: [external-provisioner.volume.kubernetes.io/finalizer]
  project: Kubernetes CSI
  controller: the CSI driver's provisioner
  workloads: ["*csi*provisioner*", "*csi*controller*"]
  hosted: true
  chosenBy:
  - spec.csi.driver
  - metadata.annotations[pv.kubernetes.io/migrated-to]
  - metadata.annotations[volume.kubernetes.io/storage-provisioner]
  waitsFor: the disk to be deleted
  leaks: the disk stays at the storage provider
  ids: *disk
  source: https://github.com/kubernetes-sigs/sig-storage-lib-external-provisioner/blob/master/controller/controller.go
- <<: *provisioner
  finalizers: [provisioner.storage.kubernetes.io/cloning-protection]
  waitsFor: the claims that are being cloned from it
  leaks: ""
  ids: []
  usedBy:
  - kinds: [PersistentVolumeClaim]
    fields: [spec.dataSource.name]
    where: {spec.dataSource.kind: [PersistentVolumeClaim], status.phase: [Pending]}
  source: https://github.com/kubernetes-csi/external-provisioner/blob/master/pkg/controller/clone_controller.go
- <<: *provisioner
  finalizers: [provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection]
  waitsFor: the claims that are being restored from it
  leaks: ""
  ids: []
  usedBy:
  - &restoring
    kinds: [PersistentVolumeClaim]
    fields: [spec.dataSource.name]
    where: {spec.dataSource.kind: [VolumeSnapshot], status.phase: [Pending]}
  - kinds: [PersistentVolumeClaim]
    fields: [spec.dataSourceRef.name]
    anyNamespace: true
    where:
      spec.dataSourceRef.kind: [VolumeSnapshot]
      spec.dataSourceRef.namespace: ["*"]
      status.phase: [Pending]
  source: https://github.com/kubernetes-csi/external-provisioner/blob/master/pkg/controller/snapshot_finalizer_controller.go
- finalizers: [external-attacher/*]
  kinds: [PersistentVolume]
  project: Kubernetes CSI
  controller: the CSI driver's attacher
  workloads: ["*csi*attacher*", "*csi*controller*"]
  hosted: true
  chosenBy: [spec.csi.driver, "metadata.annotations[pv.kubernetes.io/migrated-to]"]
  waitsFor: the disk to be detached
  usedBy:
  - kinds: [VolumeAttachment.storage.k8s.io]
    fields: [spec.source.persistentVolumeName]
  source: https://github.com/kubernetes-csi/external-attacher/blob/master/pkg/controller/util.go
- finalizers: [external-attacher/*]
  project: Kubernetes CSI
  controller: the CSI driver's attacher
  workloads: ["*csi*attacher*", "*csi*controller*"]
  hosted: true
  chosenBy: [spec.attacher]
  waitsFor: the disk to be detached
  leaks: the disk may stay attached to the machine, while Kubernetes takes it for detached
  ids:
  - spec.source.persistentVolumeName
  - spec.nodeName
  - metadata.annotations[csi.alpha.kubernetes.io/node-id]
  source: https://github.com/kubernetes-csi/external-attacher/blob/master/pkg/controller/util.go
- &snapshots
  finalizers: [snapshot.storage.kubernetes.io/pvc-as-source-protection]
  project: Kubernetes CSI
  controller: the snapshot controller
  workloads: ["*snapshot-controller*"]
  hosted: true
  waitsFor: the snapshots that are being taken of it
  usedBy:
  - kinds: [VolumeSnapshot.snapshot.storage.k8s.io]
    fields: [spec.source.persistentVolumeClaimName]
    unless: {status.readyToUse: ["true"]}
  source: https://github.com/kubernetes-csi/external-snapshotter/blob/master/pkg/common-controller/snapshot_controller.go
- <<: *snapshots
  finalizers: [snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection]
  waitsFor: the claims that are being restored from it
  usedBy: [*restoring]
- <<: *snapshots
  finalizers: [snapshot.storage.kubernetes.io/volumesnapshot-bound-protection]
  waitsFor: its VolumeSnapshotContent to be deleted
  usedBy:
  - kinds: [VolumeSnapshotContent.snapshot.storage.k8s.io]
    fields: [spec.volumeSnapshotRef.uid]
    where: {spec.deletionPolicy: [Delete]}
- &snapshotter
  finalizers: [snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection]
  project: Kubernetes CSI
  controller: the CSI driver's snapshotter
  workloads: ["*csi*snapshotter*", "*csi*controller*"]
  hosted: true
  chosenBy: [spec.driver]
  waitsFor: the snapshot to be deleted
  leaks: the snapshot stays at the storage provider
  ids: [status.snapshotHandle, spec.source.snapshotHandle]
  usedBy:
  - kinds: [VolumeSnapshot.snapshot.storage.k8s.io]
    fields: [status.boundVolumeSnapshotContentName]
    unless: {metadata.deletionTimestamp: ["*"]}
  source: https://github.com/kubernetes-csi/external-snapshotter/blob/master/pkg/utils/util.go
- <<: *snapshots
  finalizers: [groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-bound-protection]
  waitsFor: its VolumeGroupSnapshotContent to be deleted
  usedBy:
  - kinds: [VolumeGroupSnapshotContent.groupsnapshot.storage.k8s.io]
    fields: [spec.volumeGroupSnapshotRef.uid]
    where: {spec.deletionPolicy: [Delete]}
  source: https://github.com/kubernetes-csi/external-snapshotter/blob/master/pkg/utils/util.go
- <<: *snapshotter
  finalizers: [groupsnapshot.storage.kubernetes.io/volumegroupsnapshotcontent-bound-protection]
  ids: [status.volumeGroupSnapshotHandle, spec.source.groupSnapshotHandles.volumeGroupSnapshotHandle]
  usedBy:
  - kinds: [VolumeGroupSnapshot.groupsnapshot.storage.k8s.io]
    fields: [status.boundVolumeGroupSnapshotContentName]
    unless: {metadata.deletionTimestamp: ["*"]}

# Other projects, by name.

- &runner
  finalizers: [ephemeralrunner.actions.github.com/runner-registration-finalizer]
  project: Actions Runner Controller
  controller: the runner scale set controller
  workloads: &runners ["*gha-rs-controller*", "*gha-runner-scale-set-controller*"]
  waitsFor: the runner to be removed at GitHub
  leaks: the runner stays registered at GitHub
  ids: [spec.githubConfigUrl, status.runnerId]
  source: https://github.com/actions/actions-runner-controller/blob/master/controllers/actions.github.com/ephemeralrunner_controller.go
- <<: *runner
  finalizers: [ephemeralrunner.actions.github.com/finalizer]
  waitsFor: the runner's Pods and Secrets to be deleted
  leaks: the Pods and Secrets that its container hooks made may stay
  ids: []
- finalizers: [autoscalingrunnerset.actions.github.com/finalizer]
  project: Actions Runner Controller
  controller: the runner scale set controller
  workloads: *runners
  waitsFor: its listener and runners to go, and its scale set to be deleted at GitHub
  leaks: the scale set stays at GitHub, and its Secret and roles keep their finalizers
  ids: [spec.githubConfigUrl, spec.runnerScaleSetName, "metadata.annotations[runner-scale-set-id]"]
  source: https://github.com/actions/actions-runner-controller/blob/master/controllers/actions.github.com/autoscalingrunnerset_controller.go
- finalizers: [ephemeralrunnerset.actions.github.com/finalizer]
  project: Actions Runner Controller
  controller: the runner scale set controller
  workloads: *runners
  waitsFor: its runners to finish their jobs and go
  leaks: it goes before its runners, which are then deleted in the background
  source: https://github.com/actions/actions-runner-controller/blob/master/controllers/actions.github.com/ephemeralrunnerset_controller.go
- finalizers: [autoscalinglistener.actions.github.com/finalizer]
  project: Actions Runner Controller
  controller: the runner scale set controller
  workloads: *runners
  waitsFor: the listener's Pod and roles to be deleted
  leaks: its Role and RoleBinding stay in the runner set's namespace
  ids: [spec.autoscalingRunnerSetNamespace]
  source: https://github.com/actions/actions-runner-controller/blob/master/controllers/actions.github.com/autoscalinglistener_controller.go
- finalizers: [actions.github.com/cleanup-protection]
  project: Actions Runner Controller
  controller: the runner scale set controller
  workloads: *runners
  waitsFor: its AutoscalingRunnerSet to go
  usedBy:
  - kinds: [AutoscalingRunnerSet.actions.github.com]
    fields:
    - metadata.annotations[actions.github.com/cleanup-github-secret-name]
    - metadata.annotations[actions.github.com/cleanup-kubernetes-mode-role-binding-name]
    - metadata.annotations[actions.github.com/cleanup-kubernetes-mode-role-name]
    - metadata.annotations[actions.github.com/cleanup-kubernetes-mode-service-account-name]
    - metadata.annotations[actions.github.com/cleanup-manager-role-binding]
    - metadata.annotations[actions.github.com/cleanup-manager-role-name]
    - metadata.annotations[actions.github.com/cleanup-no-permission-service-account-name]
  source: https://github.com/actions/actions-runner-controller/blob/master/controllers/actions.github.com/constants.go
- finalizers: [resources-finalizer.argocd.argoproj.io*]
  kinds: [AppProject.argoproj.io]
  project: Argo CD
  controller: Argo CD's application controller
  workloads: &argocd ["*argo*application-controller*"]
  waitsFor: the Applications of the project
  usedBy:
  - {kinds: [Application.argoproj.io], fields: [spec.project], anyNamespace: true}
  source: https://github.com/argoproj/argo-cd/blob/master/controller/appcontroller.go
- finalizers: [resources-finalizer.argocd.argoproj.io]
  kinds: [ApplicationSet.argoproj.io]
  project: Argo CD
  controller: Argo CD's applicationset controller
  workloads: ["*argo*applicationset-controller*"]
  waitsFor: its Applications to be deleted in order, if it asks for that
  leaks: its Applications are deleted in no order
  source: https://github.com/argoproj/argo-cd/blob/master/applicationset/controllers/applicationset_controller.go
- finalizers: [resources-finalizer.argocd.argoproj.io*]
  kinds: [Application.argoproj.io]
  project: Argo CD
  controller: Argo CD's application controller
  workloads: *argocd
  waitsFor: the Application's resources
  leaks: the Application's resources stay in their cluster
  ids: [spec.destination.server, spec.destination.name, spec.destination.namespace, status.resources.name]
  source: https://github.com/argoproj/argo-cd/blob/master/pkg/apis/application/v1alpha1/application_defaults.go
- finalizers: [post-delete-finalizer.argocd.argoproj.io*]
  project: Argo CD
  controller: Argo CD's application controller
  workloads: *argocd
  waitsFor: the PostDelete hooks
  leaks: the PostDelete hooks do not run, or what they made stays
  source: https://github.com/argoproj/argo-cd/blob/master/pkg/apis/application/v1alpha1/application_defaults.go
- finalizers: [pre-delete-finalizer.argocd.argoproj.io*]
  project: Argo CD
  controller: Argo CD's application controller
  workloads: *argocd
  waitsFor: the PreDelete hooks
  leaks: the PreDelete hooks do not run, or what they made stays
  source: https://github.com/argoproj/argo-cd/blob/master/pkg/apis/application/v1alpha1/application_defaults.go
- finalizers: [argocd.argoproj.io/hook-finalizer]
  project: Argo CD
  controller: Argo CD's application controller
  workloads: *argocd
  hosted: true
  waitsFor: its sync phase to end
  leaks: the hook goes before its sync phase has ended
  source: https://github.com/argoproj/argo-cd/blob/master/gitops-engine/pkg/sync/sync_context.go
- finalizers: [workflows.argoproj.io/artifact-gc]
  project: Argo Workflows
  controller: the workflow controller
  workloads: ["*workflow-controller*"]
  waitsFor: the Workflow to finish, and its artifacts to be deleted
  leaks: its artifacts stay in their repository
  ids: [status.artifactRepositoryRef.artifactRepository.s3.bucket]
  source: https://github.com/argoproj/argo-workflows/blob/main/workflow/controller/artifact_gc.go
- finalizers: [finalizers.*.services.k8s.aws/*]
  project: AWS Controllers for Kubernetes
  controller: the ACK controller of that service
  workloads: ["ack-*", "*/aws-controllers-k8s/*"]
  chosenBy: [apiVersion]
  waitsFor: the AWS resource to be deleted
  leaks: the resource stays in AWS
  ids: [status.ackResourceMetadata.arn]
  source: https://github.com/aws-controllers-k8s/s3-controller/blob/main/pkg/resource/bucket/descriptor.go
- finalizers:
  - ingress.k8s.aws/resources
  - group.ingress.k8s.aws/*
  - service.k8s.aws/resources
  - gateway.k8s.aws/alb
  - gateway.k8s.aws/nlb
  project: AWS Load Balancer Controller
  controller: the AWS Load Balancer Controller
  workloads: ["*aws-load-balancer-controller*"]
  waitsFor: the load balancer, or its rules on a shared one, to be deleted
  leaks: the load balancer or its rules, its target groups and its security groups stay in AWS
  ids: [status.loadBalancer.ingress.hostname, status.addresses.value]
  source: https://github.com/kubernetes-sigs/aws-load-balancer-controller/blob/main/pkg/shared_constants/finalizers.go
- finalizers: [service.eks.amazonaws.com/resources]
  project: EKS Auto Mode
  controller: the load balancer controller that EKS runs
  waitsFor: the load balancer to be deleted
  leaks: the load balancer stays in AWS
  ids: *balancer
  source: Services of the class eks.amazonaws.com/nlb in public reports; the controller's source is closed
- finalizers: [elbv2.k8s.aws/resources]
  project: AWS Load Balancer Controller
  controller: the AWS Load Balancer Controller
  workloads: ["*aws-load-balancer-controller*"]
  waitsFor: its targets to be deregistered
  leaks: its targets stay in the target group, and its rules in the security groups
  ids: [spec.targetGroupARN]
  source: https://github.com/kubernetes-sigs/aws-load-balancer-controller/blob/main/controllers/elbv2/targetgroupbinding_controller.go
- finalizers: [acme.cert-manager.io/finalizer, finalizer.acme.cert-manager.io]
  project: cert-manager
  controller: cert-manager's controller
  workloads: ["*cert-manager", "*/cert-manager-controller"]
  waitsFor: the ACME challenge to be withdrawn
  leaks: the challenge's TXT record, if it has one, stays in DNS
  ids: [spec.dnsName]
  source: https://github.com/cert-manager/cert-manager/blob/master/pkg/controller/acmechallenges/sync.go
- finalizers: [machine.cluster.x-k8s.io]
  project: Cluster API
  controller: Cluster API's controller
  workloads: &capi [capi-controller-manager, "*/cluster-api-controller"]
  waitsFor: its Node to be drained, and its machine to be deleted
  leaks: the Node is not drained, and the machine may keep running
  ids: [spec.providerID, status.nodeRef.name]
  source: https://github.com/kubernetes-sigs/cluster-api/blob/main/api/core/v1beta2/machine_types.go
- finalizers: [cluster.cluster.x-k8s.io]
  project: Cluster API
  controller: Cluster API's controller
  workloads: *capi
  waitsFor: its Machines and its infrastructure to be deleted
  leaks: the cluster's networks and load balancers may stay at the provider
  ids: [spec.infrastructureRef.kind, spec.infrastructureRef.name]
  usedBy:
  - {kinds: [Machine.cluster.x-k8s.io], fields: [spec.clusterName]}
  source: https://github.com/kubernetes-sigs/cluster-api/blob/main/api/core/v1beta2/cluster_types.go
- finalizers: [kubeadm.controlplane.cluster.x-k8s.io]
  project: Cluster API
  controller: Cluster API's kubeadm control plane controller
  workloads: ["*kubeadm-control-plane-controller*"]
  waitsFor: the cluster's other Machines, and then its own, to be deleted
  leaks: the control plane's Machines may go before the workers have been drained
  source: https://github.com/kubernetes-sigs/cluster-api/blob/main/api/controlplane/kubeadm/v1beta2/kubeadm_control_plane_types.go
- finalizers: [cluster.x-k8s.io/machinedeployment, cluster.x-k8s.io/machineset]
  project: Cluster API
  controller: Cluster API's controller
  workloads: *capi
  waitsFor: its MachineSets or Machines to be deleted
  leaks: it goes before its Machines, which are then deleted in the background
  source: https://github.com/kubernetes-sigs/cluster-api/blob/main/api/core/v1beta2/machinedeployment_types.go
- finalizers: [cnrm.cloud.google.com/finalizer]
  project: Config Connector
  controller: Config Connector's controller
  workloads: [cnrm-controller-manager*]
  waitsFor: the Google Cloud resource to be deleted
  leaks: the resource stays in Google Cloud
  ids: [status.selfLink, spec.resourceID, "metadata.annotations[cnrm.cloud.google.com/project-id]"]
  source: https://github.com/GoogleCloudPlatform/k8s-config-connector/blob/master/pkg/k8s/constants.go
- finalizers: [cnrm.cloud.google.com/deletion-defender]
  project: Config Connector
  controller: Config Connector's deletion defender
  workloads: [cnrm-deletiondefender*]
  waitsFor: a check that Config Connector is not being uninstalled
  leaks: that check is skipped, so the controller may go on to delete the Google Cloud resource
  ids: [status.selfLink, spec.resourceID]
  source: https://github.com/GoogleCloudPlatform/k8s-config-connector/blob/master/pkg/k8s/constants.go
- finalizers: [finalizer.managedresource.crossplane.io]
  project: Crossplane
  controller: its Crossplane provider
  workloads: &providers ["provider-*", "*-provider-*", "*/provider-*", "!*cloud-controller-manager*"]
  chosenBy: [apiVersion]
  waitsFor: the external resource to be deleted
  leaks: the external resource stays
  ids: ["metadata.annotations[crossplane.io/external-name]", status.atProvider.arn, status.atProvider.id]
  source: https://github.com/crossplane/crossplane-runtime/blob/main/pkg/reconciler/managed/reconciler.go
- finalizers: [in-use.crossplane.io]
  kinds: ["*ProviderConfig.*"]
  project: Crossplane
  controller: its Crossplane provider
  workloads: *providers
  chosenBy: [apiVersion]
  waitsFor: the managed resources that use it
  usedBy:
  - kinds: ["ProviderConfigUsage.{group}"]
    fields: [providerConfigRef.name]
    kindField: providerConfigRef.kind
    standsForOwner: true
  - kinds: ["*.{group}"]  # Someone may have deleted a usage whose resource is still there.
    fields: [spec.providerConfigRef.name]
    kindField: spec.providerConfigRef.kind
  source: https://github.com/crossplane/crossplane-runtime/blob/main/pkg/reconciler/providerconfig/reconciler.go
- finalizers: [pushsecret.externalsecrets.io/finalizer]
  project: External Secrets Operator
  controller: the External Secrets Operator
  workloads: &secrets ["*external-secrets", "!*-webhook", "!*-cert-controller"]
  waitsFor: the pushed secrets to be deleted
  leaks: the pushed secrets stay in their stores
  ids: [spec.secretStoreRefs.name, spec.data.match.remoteRef.remoteKey]
  source: https://github.com/external-secrets/external-secrets/blob/main/pkg/controllers/pushsecret/pushsecret_controller.go
- finalizers: [secretstore.externalsecrets.io/finalizer]
  project: External Secrets Operator
  controller: the External Secrets Operator
  workloads: *secrets
  waitsFor: the PushSecrets that need it to delete what they pushed
  usedBy:
  - kinds: [PushSecret.external-secrets.io]
    fields: [spec.secretStoreRefs.name]
    kindField: spec.secretStoreRefs.kind
    where: {spec.deletionPolicy: [Delete]}
  - kinds: [PushSecret.external-secrets.io]
    fields: [status.syncedPushSecrets]
    where: {spec.deletionPolicy: [Delete]}
  source: https://github.com/external-secrets/external-secrets/blob/main/pkg/controllers/secretstore/common.go
- finalizers: [externalsecrets.external-secrets.io/externalsecret-cleanup]
  project: External Secrets Operator
  controller: the External Secrets Operator
  workloads: *secrets
  waitsFor: its target to be deleted, if its deletionPolicy is Delete
  leaks: a target that is no Secret may stay
  ids: [spec.target.name]
  source: https://github.com/external-secrets/external-secrets/blob/main/pkg/controllers/externalsecret/externalsecret_controller.go
- &flux
  finalizers: [finalizers.fluxcd.io]
  kinds: [Kustomization.kustomize.toolkit.fluxcd.io]
  project: Flux
  controller: Flux's kustomize controller
  workloads: ["*kustomize-controller"]
  ignoresPause: true
  waitsFor: what it applied to be deleted, if it prunes and is not suspended
  leaks: what it applied stays
  ids: [status.inventory.entries.id]
  source: https://github.com/fluxcd/kustomize-controller/blob/main/internal/controller/kustomization_controller.go
- <<: *flux
  kinds: [HelmRelease.helm.toolkit.fluxcd.io]
  controller: Flux's helm controller
  workloads: [helm-controller, "*fluxcd/helm-controller"]
  waitsFor: its release to be uninstalled, unless it is suspended
  leaks: the release stays installed, and its HelmChart stays
  ids: [status.history.name, status.storageNamespace, status.helmChart]
  source: https://github.com/fluxcd/helm-controller/blob/main/internal/controller/helmrelease_controller.go
- &flux-cache
  <<: *flux
  kinds: ["*.source.toolkit.fluxcd.io"]
  controller: Flux's source controller
  workloads: [source-controller, "*/source-controller"]
  waitsFor: its controller to forget it
  leaks: at most a cached copy stays, in the controller's storage
  ids: []
  source: https://github.com/fluxcd/source-controller/blob/main/internal/controller/gitrepository_controller.go
- <<: *flux-cache
  kinds: [ImageRepository.image.toolkit.fluxcd.io, ImagePolicy.image.toolkit.fluxcd.io]
  controller: Flux's image reflector controller
  workloads: ["*image-reflector-controller"]
  source: https://github.com/fluxcd/image-reflector-controller/blob/main/internal/controller/imagerepository_controller.go
- <<: *flux-cache
  kinds: [ImageUpdateAutomation.image.toolkit.fluxcd.io]
  controller: Flux's image automation controller
  workloads: ["*image-automation-controller"]
  leaks: ""
  source: https://github.com/fluxcd/image-automation-controller/blob/main/internal/controller/imageupdateautomation_controller.go
- <<: *flux-cache
  kinds: ["*.notification.toolkit.fluxcd.io"]
  controller: Flux's notification controller
  workloads: [notification-controller, "*fluxcd/notification-controller"]
  leaks: ""
  source: https://github.com/fluxcd/notification-controller/blob/main/internal/controller/provider_controller.go
- finalizers: [gateway-exists-finalizer.gateway.networking.k8s.io]
  project: Gateway API
  controller: the controller in its spec.controllerName
  workloads: ["*gateway*", "*controller*", "*operator*", "!*envoyproxy/envoy"]
  chosenBy: [spec.controllerName]
  waitsFor: the Gateways of this class
  usedBy:
  - {kinds: [Gateway.gateway.networking.k8s.io], fields: [spec.gatewayClassName]}
  source: https://github.com/kubernetes-sigs/gateway-api/blob/main/apis/v1/gatewayclass_types.go
- finalizers: [networking.gke.io/ingress-finalizer*, gke.networking.io/l4-*]
  project: GKE Ingress
  controller: GKE's load balancer controller
  waitsFor: the load balancer to be deleted
  leaks: the load balancer stays in Google Cloud
  ids: *balancer
  source: https://github.com/kubernetes/ingress-gce/blob/master/pkg/utils/common/finalizer.go
- finalizers: [networking.gke.io/neg-finalizer]
  project: GKE Ingress
  controller: GKE's load balancer controller
  waitsFor: its network endpoint groups to be deleted
  leaks: its network endpoint groups stay in Google Cloud
  ids: [status.networkEndpointGroups.selfLink]
  source: https://github.com/kubernetes/ingress-gce/blob/master/pkg/utils/common/finalizer.go
- finalizers: [istio-finalizer.install.istio.io]
  project: Istio
  controller: Istio's operator, which Istio 1.24 and later no longer have
  workloads: [istio-operator*]
  waitsFor: the mesh to be uninstalled
  leaks: the control plane, gateways and webhooks that it installed stay
  ids: [spec.revision]
  source: https://github.com/istio/istio/blob/1.23.0/operator/pkg/controller/istiocontrolplane/istiocontrolplane_controller.go
- finalizers: [karpenter.sh/termination]
  project: Karpenter
  controller: Karpenter
  workloads: ["*karpenter*"]
  hosted: true
  waitsFor: the Node to be drained, and its machine to be terminated
  leaks: the machine may keep running
  ids: [spec.providerID, status.providerID]
  source: https://github.com/kubernetes-sigs/karpenter/blob/main/pkg/apis/v1/labels.go
- finalizers: [karpenter.k8s.aws/termination]
  project: Karpenter
  controller: Karpenter
  workloads: ["*karpenter*"]
  hosted: true
  waitsFor: the NodeClaims of this class
  leaks: its instance profile and launch templates stay in AWS
  ids: [status.instanceProfile]
  usedBy:
  - {kinds: [NodeClaim.karpenter.sh], fields: [spec.nodeClassRef.name]}
  source: https://github.com/aws/karpenter-provider-aws/blob/main/pkg/controllers/nodeclass/controller.go
- &keda
  finalizers: [finalizer.keda.sh]
  kinds: [ScaledObject.keda.sh]
  project: KEDA
  controller: KEDA's operator
  workloads: ["*keda-operator"]
  ignoresPause: true
  waitsFor: the scaling to be stopped
  leaks: its target keeps its replicas, even with restoreToOriginalReplicaCount
  ids: [spec.scaleTargetRef.name, status.originalReplicaCount]
  source: https://github.com/kedacore/keda/blob/main/controllers/keda/scaledobject_finalizer.go
- <<: *keda
  kinds: ["*.keda.sh"]
  waitsFor: KEDA to stop working on it
  leaks: ""
  ids: []
  source: https://github.com/kedacore/keda/tree/main/controllers
- finalizers: [domainmappings.serving.knative.dev]
  project: Knative
  controller: Knative Serving's controller
  workloads: ["*knative.dev/serving/cmd/controller"]
  waitsFor: its domain to be given up
  leaks: the ClusterDomainClaim of its domain stays, even if Knative made it
  ids: [metadata.name]
  source: https://github.com/knative/serving/blob/main/pkg/reconciler/domainmapping/reconciler.go
- finalizers: [kopf.zalando.org/KopfFinalizerMarker]
  project: kopf
  controller: an operator built on kopf
  workloads: ["*"]
  waitsFor: its delete handlers
  leaks: its delete handlers never run
  source: https://github.com/nolar/kopf/blob/main/kopf/_cogs/configs/configuration.py
- &kueue
  finalizers: [kueue.x-k8s.io/resource-in-use]
  kinds: [ResourceFlavor.kueue.x-k8s.io]
  project: Kueue
  controller: Kueue's controller
  workloads: ["*kueue-controller-manager"]
  waitsFor: the ClusterQueues that use it
  usedBy:
  - {kinds: [ClusterQueue.kueue.x-k8s.io], fields: [spec.resourceGroups.flavors.name]}
  source: https://github.com/kubernetes-sigs/kueue/tree/main/pkg/controller/core
- <<: *kueue
  kinds: [AdmissionCheck.kueue.x-k8s.io]
  usedBy:
  - kinds: [ClusterQueue.kueue.x-k8s.io]
    fields: [spec.admissionChecks, spec.admissionChecksStrategy.admissionChecks.name]
- <<: *kueue
  kinds: [ClusterQueue.kueue.x-k8s.io]
  waitsFor: the Workloads that it has admitted
  usedBy:
  - kinds: [Workload.kueue.x-k8s.io]
    fields: [status.admission.clusterQueue]
    unless: {"status.conditions[type=Finished].status": ["True"]}
- <<: *kueue
  kinds: [Topology.kueue.x-k8s.io]
  waitsFor: the ResourceFlavors that use it
  usedBy:
  - {kinds: [ResourceFlavor.kueue.x-k8s.io], fields: [spec.topologyName]}
  source: https://github.com/kubernetes-sigs/kueue/blob/main/pkg/controller/tas/topology_controller.go
- <<: *kueue
  kinds: [Workload.kueue.x-k8s.io]
  ignoresPause: true
  waitsFor: its job to be stopped
  leaks: its job may keep running, while its quota is given to others
  ids: [metadata.ownerReferences.name]
  usedBy: []
  source: https://github.com/kubernetes-sigs/kueue/blob/main/pkg/controller/jobframework/reconciler.go
- <<: *kueue
  finalizers: [kueue.x-k8s.io/managed]
  kinds: [Pod]
  waitsFor: Kueue to account for it in its Workload
  usedBy: []
  source: https://github.com/kubernetes-sigs/kueue/blob/main/pkg/controller/jobs/pod/pod_controller.go
- finalizers: [longhorn.io]
  project: Longhorn
  controller: Longhorn's manager
  workloads: [longhorn-manager]
  waitsFor: its data and processes to be removed from the Nodes
  leaks: its data may stay on the Nodes' disks, or in the backup store
  ids: [spec.nodeID, spec.diskPath, spec.dataDirectoryName, status.url]
  source: https://github.com/longhorn/longhorn-manager/blob/master/webhook/common/common.go
- finalizers: [objectbucket.io/finalizer]
  project: lib-bucket-provisioner
  controller: the bucket provisioner, which is part of Rook's or NooBaa's operator
  workloads: ["*rook-ceph-operator", "*noobaa-operator"]
  waitsFor: the bucket to be deleted
  leaks: the bucket and its user stay in the object store
  ids: [spec.bucketName, spec.endpoint.bucketName]
  source: https://github.com/kube-object-storage/lib-bucket-provisioner/blob/master/pkg/provisioner/resourcehandlers.go
- finalizers: [percona.com/delete-backup]
  project: Percona Operators
  controller: Percona's operator
  workloads: &percona ["*percona*operator*", "*pxc-operator*"]
  waitsFor: the backup to be deleted
  leaks: the backup stays in its storage
  ids: [status.destination]
  source: https://github.com/percona/percona-xtradb-cluster-operator/blob/main/pkg/naming/naming.go
- finalizers: [percona.com/delete-backups, percona.com/delete-pitr-chunks]
  project: Percona Operators
  controller: Percona's operator
  workloads: *percona
  ignoresPause: true
  waitsFor: the cluster's backups to be deleted
  leaks: its backups stay in their storage
  source: https://github.com/percona/percona-postgresql-operator/blob/main/percona/naming/finalizers.go
- finalizers: [percona.com/delete-*]
  project: Percona Operators
  controller: Percona's operator
  workloads: *percona
  ignoresPause: true
  waitsFor: the Pods, claims or certificates in its name to be deleted
  leaks: its claims or certificates stay, or its Pods stop in no order
  source: https://github.com/percona/percona-xtradb-cluster-operator/blob/main/pkg/naming/naming.go
- finalizers: [deletion.finalizers.rabbitmqclusters.rabbitmq.com]
  project: RabbitMQ
  controller: RabbitMQ's cluster operator
  workloads: ["*rabbitmq-cluster-operator"]
  ignoresPause: true
  waitsFor: its Pods to be marked for deletion
  leaks: its Pods are not told that the whole cluster is going, and may be slow to stop
  source: https://github.com/rabbitmq/cluster-operator/blob/main/internal/controller/reconcile_finalizer.go
- finalizers: [deletion.finalizers.*.rabbitmq.com]
  project: RabbitMQ
  controller: RabbitMQ's messaging topology operator
  workloads: ["*messaging-topology-operator"]
  waitsFor: it to be deleted in the broker
  leaks: the queue, exchange, user or policy stays in the broker
  ids: [spec.rabbitmqClusterReference.name, spec.vhost, spec.name]
  source: https://github.com/rabbitmq/messaging-topology-operator/blob/main/internal/controller/utils.go
- finalizers: [wrangler.cattle.io/managed-etcd-controller]
  project: k3s and RKE2
  controller: the server process of k3s or RKE2
  waitsFor: the Node's etcd member to be removed
  leaks: the Node's etcd member, if it has one, stays and counts against quorum
  ids: ["metadata.annotations[etcd.k3s.cattle.io/node-name]", "metadata.annotations[etcd.rke2.cattle.io/node-name]"]
  source: https://github.com/k3s-io/k3s/blob/master/pkg/etcd/member_controller.go
- finalizers: [wrangler.cattle.io/node]
  kinds: [Node]
  project: k3s and RKE2
  controller: the server process of k3s or RKE2
  waitsFor: the server to forget the Node
  leaks: its password Secret in kube-system, and its line in CoreDNS's hosts, may stay
  source: https://github.com/k3s-io/k3s/blob/master/pkg/node/controller.go
- finalizers: [wrangler.cattle.io/on-helm-chart-remove]
  project: k3s and RKE2
  controller: the Helm controller, which is usually part of the server process
  workloads: ["*rancher/helm-controller"]
  hosted: true
  waitsFor: a Job to uninstall the chart
  leaks: the release stays installed
  ids: [spec.chart, spec.targetNamespace]
  source: https://github.com/k3s-io/helm-controller/blob/master/pkg/controllers/chart/chart.go
- &rancher
  finalizers: [controller.cattle.io/*, clusterscoped.controller.cattle.io/*, wrangler.cattle.io/auth-prov-v2-*]
  project: Rancher
  controller: Rancher or its agent
  workloads: [rancher, cattle-cluster-agent]
  waitsFor: Rancher to remove what it made for it
  leaks: what Rancher made for it, such as role bindings or machines, stays
  source: https://github.com/rancher/rancher/tree/main/pkg/controllers
- <<: *rancher
  finalizers: [wrangler.cattle.io/*]
  kinds: ["*.management.cattle.io", "*.provisioning.cattle.io", "*.rke.cattle.io"]
- finalizers: [wrangler.cattle.io/*]
  project: wrangler
  controller: a controller built on this library, as Rancher's and k3s's are
  workloads: ["*"]
  waitsFor: its remove handler
  leaks: its remove handler never runs
  source: https://github.com/rancher/wrangler/blob/master/pkg/generic/remove.go
- finalizers: [cephcluster.ceph.rook.io]
  project: Rook
  controller: Rook's operator
  workloads: ["*rook-ceph-operator"]
  waitsFor: its pools, file systems and stores to be deleted
  leaks: its cleanupPolicy is not carried out, so its data stays on the hosts and their disks
  ids: [spec.dataDirHostPath, status.ceph.fsid]
  usedBy:
  - kinds:
    - CephBlockPool.ceph.rook.io
    - CephBlockPoolRadosNamespace.ceph.rook.io
    - CephBucketNotification.ceph.rook.io
    - CephBucketTopic.ceph.rook.io
    - CephClient.ceph.rook.io
    - CephFilesystem.ceph.rook.io
    - CephFilesystemMirror.ceph.rook.io
    - CephFilesystemSubVolumeGroup.ceph.rook.io
    - CephNFS.ceph.rook.io
    - CephObjectRealm.ceph.rook.io
    - CephObjectStore.ceph.rook.io
    - CephObjectStoreUser.ceph.rook.io
    - CephObjectZone.ceph.rook.io
    - CephObjectZoneGroup.ceph.rook.io
    - CephRBDMirror.ceph.rook.io
  source: https://github.com/rook/rook/blob/master/pkg/operator/ceph/cluster/dependents.go
- &ceph
  finalizers: [cephblockpool.ceph.rook.io]
  project: Rook
  controller: Rook's operator
  workloads: ["*rook-ceph-operator"]
  waitsFor: what depends on it to go, and then its deletion in Ceph
  leaks: it stays in Ceph, with its data
  ids: [metadata.name, spec.name]
  usedBy: [{kinds: [CephBlockPoolRadosNamespace.ceph.rook.io], fields: [spec.blockPoolName]}]
  source: https://github.com/rook/rook/blob/master/pkg/operator/ceph/pool/dependents.go
- <<: *ceph
  finalizers: [cephfilesystem.ceph.rook.io]
  usedBy: [{kinds: [CephFilesystemSubVolumeGroup.ceph.rook.io], fields: [spec.filesystemName]}]
  source: https://github.com/rook/rook/blob/master/pkg/operator/ceph/file/dependent.go
- <<: *ceph
  finalizers: [cephobjectstore.ceph.rook.io]
  usedBy: [{kinds: [CephObjectStoreUser.ceph.rook.io], fields: [spec.store]}]
  source: https://github.com/rook/rook/blob/master/pkg/operator/ceph/object/dependents.go
- <<: *ceph
  finalizers: [cephobjectzone.ceph.rook.io]
  usedBy: [{kinds: [CephObjectStore.ceph.rook.io], fields: [spec.zone.name]}]
  source: https://github.com/rook/rook/blob/master/pkg/operator/ceph/object/zone/dependents.go
- finalizers: ["*.ceph.rook.io"]
  project: Rook
  controller: Rook's operator
  workloads: ["*rook-ceph-operator"]
  waitsFor: it to be deleted in Ceph
  leaks: what Rook made for it stays in Ceph
  ids: [metadata.name, spec.name]
  source: https://github.com/rook/rook/blob/master/pkg/operator/ceph/controller/finalizer.go
- finalizers: [ceph.rook.io/disaster-protection]
  project: Rook
  controller: Rook's operator
  workloads: ["*rook-ceph-operator"]
  waitsFor: its CephCluster to be deleted
  usedBy:
  - kinds: [CephCluster.ceph.rook.io]
  source: https://github.com/rook/rook/blob/master/Documentation/Storage-Configuration/ceph-teardown.md
- finalizers: [strimzi.io/topic-operator]
  project: Strimzi
  controller: Strimzi's topic operator
  workloads: ["*-entity-operator", "*topic-operator"]
  chosenBy: ["metadata.labels[strimzi.io/cluster]"]
  ignoresPause: true
  waitsFor: the topic to be deleted
  leaks: the topic stays in Kafka
  ids: [spec.topicName, status.topicName, status.topicId, "metadata.labels[strimzi.io/cluster]"]
  source: https://github.com/strimzi/strimzi-kafka-operator/blob/main/topic-operator/src/main/java/io/strimzi/operator/topic/BatchingTopicController.java
- finalizers: [chains.tekton.dev*]
  project: Tekton
  controller: Tekton Chains
  workloads: [tekton-chains-controller]
  waitsFor: the run to be signed
  leaks: the run may never be signed
  source: https://github.com/tektoncd/chains/blob/main/pkg/reconciler/pipelinerun/controller.go
