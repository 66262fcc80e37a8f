# Copies repository.yaml into every Application and into the AppProject.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [repository.yaml]
replacements:
  - source: {kind: ConfigMap, name: repository, fieldPath: data.url}
    targets:
      - select: {kind: Application}
        fieldPaths: [spec.source.repoURL]
        options: {create: true}
      - select: {kind: AppProject}
        fieldPaths: [spec.sourceRepos.0]
  - source: {kind: ConfigMap, name: repository, fieldPath: data.revision}
    targets:
      - select: {kind: Application}
        fieldPaths: [spec.source.targetRevision]
        options: {create: true}
