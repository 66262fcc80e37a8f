.PHONY: bench-backup
bench-backup: $(INSTALLED) ## Measure the memory that a 500 MB Backup adds to the operator
	$(BIN)/python -m benchmarks.backup_memory $(ARGS)
