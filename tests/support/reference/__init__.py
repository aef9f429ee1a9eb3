"""Checking answers against the API reference, and recording its examples."""
