"""Asking where something fits, by `queries` or by `scheduling`, and the answers."""
