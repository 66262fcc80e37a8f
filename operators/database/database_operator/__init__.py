"""The Database operator."""
