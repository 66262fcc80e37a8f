"""A real control plane and the three backends, as local processes on loopback."""
