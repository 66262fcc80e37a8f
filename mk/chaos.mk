# See docs/testing.md.

SEED := 1
LIFETIMES := 1000

.PHONY: chaos
chaos: $(INSTALLED) ## Run objects' lives under faults and judge the backends (SEED=1 LIFETIMES=1000)
	PYTHONPATH=tests/e2e $(BIN)/python tests/chaos/chaos_run.py \
	  --seed '$(SEED)' --lifetimes '$(LIFETIMES)' --logs 'build/chaos/$(SEED)'
