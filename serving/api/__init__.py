"""The HTTP API, which each matcher replica serves."""
