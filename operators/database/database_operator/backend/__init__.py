"""The client for PostgreSQL, its probe, and what can stand in its way."""
