"""All that knows how to talk to the server."""
