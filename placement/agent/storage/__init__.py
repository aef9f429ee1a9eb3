"""A host's disk and the network exports that it mounts, each counted once."""
