# Benchmarks: see docs/performance.md.

.PHONY: bench bench-check bench-100k bench-operators bench-backup bench-scan

COMPARE = PYTHONPATH=tests $(BIN)/python -m benchmarks.compare

bench: $(INSTALLED) ## Measure the helper beside kopf, and the operators beside a release (ARGS=--help)
	$(COMPARE) $(ARGS)

bench-check: $(INSTALLED) ## The same, and fail if a target is missed
	$(COMPARE) --check $(ARGS)

bench-100k: $(INSTALLED) ## Run 100,000 objects through one process, and 10,000 for comparison
	$(COMPARE) --check --only large huge --rounds 1 --json build/bench-100k.json $(ARGS)

bench-operators: $(INSTALLED) ## Measure only the three operators
	$(COMPARE) --only backup database wormhole $(ARGS)

bench-backup: $(INSTALLED) ## Measure the memory that a 500 MB Backup adds to the operator
	$(BIN)/python -m benchmarks.backup_memory $(ARGS)

bench-scan: $(INSTALLED) ## Time `finalizers stuck -A` on 10,000 objects, beside a loop of kubectl get
	$(BIN)/python benchmarks/scan.py
