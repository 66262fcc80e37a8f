# Other versions and other servers: see docs/contributing.md.

COMPAT_PARTS := kubernetes postgres s3 dns

# Every version that the sandbox has, oldest first. KUBERNETES=1.32 picks one, and KUBERNETES=FOLDER
# the programs in that folder.
KUBERNETES = $(shell $(BIN)/python -c 'from finalizer_tools.sandbox.programs import KUBERNETES; print(*KUBERNETES)')
# What depends most on the API server. The first list is short enough for every CI run.
KUBERNETES_QUICK := tests/servers/test_kubernetes.py tests/e2e/test_e2e_finalizer.py
KUBERNETES_SUITES := $(KUBERNETES_QUICK) tests/e2e/test_e2e_deletion.py \
  $(foreach each,spec load_balancer,operators/wormhole/tests/test_wormhole_$(each).py)

# With CI set, a program that cannot be installed fails its tests and does not skip them.
on_kubernetes = CI=true FINALIZERS_KUBERNETES=$1 $(BIN)/pytest -q

.PHONY: test-compat test-oldest-kubernetes $(COMPAT_PARTS:%=test-compat-%)

test-compat: $(COMPAT_PARTS:%=test-compat-%) ## Run every test-compat-* target below

test-compat-kubernetes: $(INSTALLED) ## Test on each Kubernetes version (KUBERNETES=1.32 or a folder picks one)
	set -e; for version in $(or $(KUBERNETES),$(error KUBERNETES names no version)); do \
	  echo "Kubernetes $$version"; $(call on_kubernetes,$$version) $(KUBERNETES_SUITES); \
	done

test-oldest-kubernetes: $(INSTALLED) ## The quickest of those tests, on the oldest version
	$(call on_kubernetes,$(firstword $(KUBERNETES))) $(KUBERNETES_QUICK)

# Each of these picks some of the servers, as in `make test-compat-s3 STORES=ceph`.
POSTGRES_VERSIONS := 15 16 17 18
STORES := minio seaweedfs ceph
NAME_SERVERS := bind bind-signing knot powerdns

# The tests that depend most on the store. The probe must refuse a bucket with versioning on Ceph 16.
S3_TESTS := test_backup_purge or leaves_nothing or cut_off or taken_once or layout_1_folder
S3_TESTS_WITH_VERSIONING := versioned or behind_a_delete_marker or command_in_holds
S3_SUITES := $(foreach each,probe purge lifecycle,operators/backup/tests/test_backup_$(each).py)

test-compat-postgres: $(INSTALLED) ## Test on PostgreSQL 15 to 18, across a pg_upgrade, and behind PgBouncer
	set -e; for version in $(POSTGRES_VERSIONS); do \
	  echo "PostgreSQL $$version"; \
	  CI=true TEST_POSTGRES_VERSION=$$version $(BIN)/pytest -q operators/database; \
	done
	CI=true $(BIN)/pytest -q tests/servers/test_postgres_*.py

test-compat-s3: $(INSTALLED) ## Test on MinIO, SeaweedFS and Ceph, and see Garage refused
	set -e; for store in $(STORES); do \
	  echo "S3: $$store"; \
	  [ $$store = ceph ] && also='and not' || also=or; \
	  CI=true TEST_S3=$$store $(BIN)/pytest -q $(S3_SUITES) \
	    -k "($(S3_TESTS)) $$also ($(S3_TESTS_WITH_VERSIONING))"; \
	done
	CI=true $(BIN)/pytest -q tests/servers/test_s3_*.py

test-compat-dns: $(INSTALLED) ## Test on BIND with and without inline signing, Knot and PowerDNS
	set -e; for server in $(NAME_SERVERS); do \
	  echo "DNS: $$server"; \
	  CI=true TEST_DNS=$$server $(BIN)/pytest -q operators/wormhole -k $$server; \
	done
	CI=true $(BIN)/pytest -q tests/servers/test_dns_*.py
