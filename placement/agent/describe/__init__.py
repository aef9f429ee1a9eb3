"""A host as a tree of providers."""
