# Checks workshop/mine/11/ledger_operator.py. Any arguments go to `finalizers check`.
cd "$(dirname "$0")" || exit 2
exec finalizers check "$@" \
  --apply ../crd.yaml \
  --sample sample.yaml \
  --exists "psql -Atc \"SELECT tablename FROM pg_tables WHERE tablename ~ '^ledger_'\"" \
  --foreign 'psql -c "CREATE TABLE ledger_${NAME} ()"' \
  --backend "${PGHOST:?run: source workshop/mine/env}:$PGPORT" \
  -- sh -c 'PGPORT=$CHECK_BACKEND_PORT exec kopf run -A --standalone ../mine/11/ledger_operator.py'
