"""The same operator four ways. Each module runs as its own process."""
