"""The Wormhole operator."""
