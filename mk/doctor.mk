.PHONY: bench-scan
bench-scan: $(INSTALLED) ## Time `finalizers stuck -A` on 10,000 objects, beside a loop of kubectl get
	$(BIN)/python benchmarks/scan.py
