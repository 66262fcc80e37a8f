"""The client for a DNS zone, its probe, and the Leases by which addresses are given out."""
