"""Databases: throw-away and stored ones, their plans, and making their transactions overlap."""
