# Images, charts and real clusters: see docs/deploy.md.

KIND_CLUSTER := finalizers
# The sandbox's default version, as built for kind 0.31.0, whose own default is newer.
KIND_NODE ?= kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48
# Only `make deploy CONTEXT=name` changes this. The environment and the current context do not.
CONTEXT := kind-$(KIND_CLUSTER)
REGISTRY := localhost
BUILD ?= docker build --tag
PUSH ?= docker push
base_image = $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE))

OPERATORS := backup database wormhole
OPERATOR_CHARTS := $(OPERATORS:%=%-operator)
IMAGE_TAG = $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)

pinned = $(shell $(BIN)/python -c 'from finalizer_tools.sandbox.programs import find; print(find(*"$1".split()))')
HELM ?= $(call pinned,helm)
KUBECTL ?= $(call pinned,kubectl)
KIND ?= $(call pinned,kind kubernetes-kind=0.31.0)

# To kubectl and Helm, an empty context means the current one.
context = '$(or $(strip $(CONTEXT)),$(error CONTEXT is empty: name a context, or leave it out for kind))'
helm = $(HELM) --kube-context $(context)
kubectl = $(KUBECTL) --context $(context)
# An operator's namespace has its name. But its records cannot follow it, so one that Helm has once
# installed in another namespace, as its CRD shows even after an uninstall, stays there.
namespace_of = $(or $(shell $(kubectl) get crd $1s.$1.example.com --ignore-not-found \
  --output 'jsonpath={.metadata.annotations.meta\.helm\.sh/release-namespace}'),$1-operator)
demo_release = demo-backends --namespace $(call namespace_of,database)

.PHONY: charts images kind-up kind-down deploy e2e-cluster undeploy

charts: $(INSTALLED) ## Generate the operators' charts from their code, and give all the version in pyproject.toml
	for each in $(OPERATORS); do \
	  $(BIN)/python -m finalizer_tools.charts $${each}_operator.main:controller \
	    charts/$$each-operator --version $(IMAGE_TAG) || exit; \
	done
	sed -i -E 's,^(version: |appVersion: |.*/demo-backends:)[0-9.]+,\1$(IMAGE_TAG),' \
	  charts/operator-library/Chart.yaml charts/demo-backends/Chart.yaml gitops/workloads/shop/web.yaml

images: ## Build the operators' images and the demo backends' (needs Docker); BASE_IMAGE=name builds on another base
	for each in $(OPERATORS); do \
	  $(BUILD) $(REGISTRY)/$$each-operator:$(IMAGE_TAG) $(base_image) --build-arg OPERATOR=$$each . || exit; \
	done
	$(BUILD) $(REGISTRY)/demo-backends:$(IMAGE_TAG) $(base_image) --file charts/demo-backends/image/Dockerfile .

.PHONY: push package-charts

push: images ## Build those images and push them to REGISTRY=host/path
	$(if $(filter localhost,$(REGISTRY)),$(error name your registry: make push REGISTRY=host/path))
	for each in $(OPERATOR_CHARTS) demo-backends; do $(PUSH) $(REGISTRY)/$$each:$(IMAGE_TAG) || exit; done

package-charts: $(INSTALLED) ## Package the charts into dist/, each with the library inside
	for chart in $(OPERATOR_CHARTS); do $(HELM) dependency update --skip-refresh charts/$$chart || exit; done
	$(HELM) package --destination dist $(OPERATOR_CHARTS:%=charts/%) charts/demo-backends

kind-up: $(INSTALLED) images ## Create a kind cluster and load the images into it
	$(KIND) get clusters | grep -qx $(KIND_CLUSTER) || \
	  $(KIND) create cluster --name $(KIND_CLUSTER) --image $(KIND_NODE) --wait 2m
	$(KIND) load docker-image --name $(KIND_CLUSTER) $(patsubst %,$(REGISTRY)/%:$(IMAGE_TAG),$(OPERATOR_CHARTS) demo-backends)

kind-down: $(INSTALLED) ## Delete that kind cluster
	$(KIND) delete cluster --name $(KIND_CLUSTER)

deploy: $(INSTALLED) ## Install the operators and demo backends on kind, or on CONTEXT=name
	$(kubectl) apply --kustomize charts/namespaces
	set -e; $(foreach each,$(OPERATORS), \
	  $(HELM) dependency update --skip-refresh charts/$(each)-operator >/dev/null; \
	  $(helm) upgrade --install $(each)-operator charts/$(each)-operator --namespace $(call namespace_of,$(each)) \
	    --hide-notes --values charts/demo-values.yaml --set image.registry=$(REGISTRY);)
	$(kubectl) wait --for condition=Established crd --selector 'app.kubernetes.io/name in (backup-operator,database-operator,wormhole-operator)'
	$(helm) upgrade --install $(demo_release) charts/demo-backends --set image.registry=$(REGISTRY) \
	  --set-string namespaces.s3=$(call namespace_of,backup),namespaces.postgres=$(call namespace_of,database),namespaces.dns=$(call namespace_of,wormhole)
	set -e; $(foreach each,$(OPERATORS), \
	  $(kubectl) rollout status --timeout 5m deployment/$(each)-operator --namespace $(call namespace_of,$(each));)
	$(kubectl) wait --timeout 5m --for condition=Ready backuplocation.backup.example.com/default \
	  databaseserver.database.example.com/default wormholepool.wormhole.example.com/default

e2e-cluster: $(INSTALLED) ## Run tests/e2e against what `make deploy` installed
	$(BIN)/python tests/support/forwarding.py $(context) $(BIN)/pytest tests/e2e --context $(context)

# The demo servers go before the operators' own check can run, so this asks first.
undeploy: $(INSTALLED) ## Uninstall all that, unless something still needs it
	@objects=$$($(kubectl) get --all-namespaces --ignore-not-found \
	    backups.backup.example.com,databases.database.example.com,wormholes.wormhole.example.com) || exit; \
	if cleanups=$$($(BIN)/finalizers leftovers --pending --context $(context)); then \
	  [ -z "$$objects" ] && exit; cleanups=; \
	fi; \
	printf 'These still need the operators and backends:\n%s\n%s\n' "$$objects" "$$cleanups" >&2; exit 1
	$(helm) uninstall --ignore-not-found --wait $(demo_release)
	set -e; $(foreach each,$(OPERATORS), \
	  $(helm) uninstall --ignore-not-found --wait $(each)-operator --namespace $(call namespace_of,$(each));)
