"""Plain values and domain errors, shared by every layer."""
