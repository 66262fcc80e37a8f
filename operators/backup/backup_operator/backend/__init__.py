"""The client for S3, its probe, and the layout of what is stored there."""
