"""Explains stuck deletions on any cluster, and ends them safely."""
