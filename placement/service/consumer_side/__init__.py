"""Transactions that look for capacity, take it and give it back."""
