"""The HTTP API: the only layer that knows of microversions."""
