"""A resource inventory and placement service."""
