.PHONY: test-postgres-versions
test-postgres-versions: $(INSTALLED) ## Run the Database operator's tests on PostgreSQL 15, 16 and 17
	set -e; for version in 15 16 17; do \
		TEST_POSTGRES_VERSION=$$version $(BIN)/pytest -q operators/database; \
	done
