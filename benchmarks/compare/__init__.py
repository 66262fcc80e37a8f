"""Our helper beside kopf and beside the bare writes. `make bench` runs it."""
