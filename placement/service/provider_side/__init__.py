"""Transactions that describe what the fleet has and can do."""
