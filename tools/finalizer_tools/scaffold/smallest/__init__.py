"""The Smallest operator."""
