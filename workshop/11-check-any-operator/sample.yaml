apiVersion: workshop.example.com/v1
kind: Ledger
metadata:
  name: sales
spec:
  table: ledger_${NAME}  # `finalizers check` puts in a new name for each trial.
