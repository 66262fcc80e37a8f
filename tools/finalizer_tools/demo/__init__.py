"""`finalizers demo`: three deletions, each held until its cleanup is done."""
