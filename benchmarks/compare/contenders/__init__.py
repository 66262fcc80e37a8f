"""The same operator in several ways. Each module runs as its own process."""
