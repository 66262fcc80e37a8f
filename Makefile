PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
# Tests mostly wait, so more workers than cores pays. Each worker has a sandbox of its own.
JOBS ?= 4
# With several sandboxes at once, their Go servers use a fifth less CPU on one thread each.
test test-slow test-oldest-kubernetes workshop-verify: export GOMAXPROCS = 1
# Unless told not to, xdist sorts the files again by their number of tests.
ORDER = --no-loadscope-reorder $(if $(SHUFFLE),-p support.shuffle --shuffle '$(SHUFFLE)')
# For `make chaos`: see docs/contributing.md.
SEED := 1
LIFETIMES := 1000
S3 := moto
DNS := builtin
VERSIONING := on

.DEFAULT_GOAL := help
.PHONY: help install demo test test-slow check-proofs chaos lint format picture api-page constraints clean

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-24s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Install everything into .venv

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --group dev --editable '.[all]'
	@touch $@

demo: $(INSTALLED) ## Run the three operators on a local control plane and watch them clean up
	@$(BIN)/finalizers demo

test: $(INSTALLED) ## Run the tests, on real servers (SHUFFLE=1 for a random order)
	$(BIN)/pytest -q -n $(JOBS) --dist loadfile -m 'not slow' $(ORDER)

test-slow: $(INSTALLED) ## Run the tests that install packages or take minutes
	$(BIN)/pytest -q -n 3 --dist loadfile -m slow $(ORDER)

check-proofs: $(INSTALLED) ## Try `finalizers check` on flawed and sound operators, for hours (K=name picks some)
	$(BIN)/pytest -v tests/check -k '$(K)'

chaos: $(INSTALLED) ## Run objects' lives under faults and judge the backends (SEED=1 LIFETIMES=1000 S3=minio DNS=bind)
	PYTHONPATH=tests $(BIN)/python -m support.chaos.run \
	  --seed '$(SEED)' --lifetimes '$(LIFETIMES)' --s3 '$(S3)' --dns '$(DNS)' \
	  --versioning '$(VERSIONING)' --logs 'build/chaos/$(SEED)'

lint: $(INSTALLED) ## Run ruff, mypy --strict and the import contracts
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	MYPYPATH=workshop $(BIN)/mypy workshop/lab
	$(BIN)/lint-imports --no-cache

format: $(INSTALLED) ## Format the code
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format .

picture: $(INSTALLED) ## Run the README's deletion and save it as docs/demo.svg
	$(BIN)/python -m finalizer_tools.demo.picture docs/demo.svg

api-page: $(INSTALLED) ## Write the signatures in docs/api.md again, after a change to the helper's API
	PYTHONPATH=tests $(BIN)/python -m support.signatures

constraints: ## Pin the newest versions that pyproject.toml allows
	$(PYTHON) -m venv --clear --upgrade-deps build/pins
	build/pins/bin/pip install --quiet --group dev --editable '.[all]'
	echo '# The versions that the tests ran with. Regenerate with `make constraints`.' >constraints.txt
	build/pins/bin/pip freeze --exclude-editable >>constraints.txt

clean: ## Remove .venv and build products
	rm -rf $(VENV) build dist .mypy_cache .ruff_cache .pytest_cache .hypothesis

include $(wildcard mk/*.mk)
