.PHONY: bench bench-check bench-operators

bench: $(INSTALLED) ## Measure the helper beside kopf and the bare writes (ARGS=--help)
	$(BIN)/python -m benchmarks.compare $(ARGS)

bench-check: $(INSTALLED) ## The same, and fail if a target is missed
	$(BIN)/python -m benchmarks.compare --check $(ARGS)

bench-operators: $(INSTALLED) ## Measure the three operators at 100 and 1,000 objects
	$(BIN)/python -m benchmarks.operators $(ARGS)
