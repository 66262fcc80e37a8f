apiVersion: acme.example.com/v1
kind: Ledger
metadata: {name: orders}
