"""The `finalizers` command. Only `finalizer_tools.testing` is for importing."""
