# A JSON Patch that says "the audit is done". It was copied from a forum.
- op: remove
  path: /metadata/finalizers
