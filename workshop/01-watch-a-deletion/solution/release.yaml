# If the test fails, the API server refuses the whole patch.
- op: test
  path: /metadata/finalizers/0
  value: workshop.example.com/audit
- op: remove
  path: /metadata/finalizers/0
