"""Choosing victims on a snapshot: `records` serves `engine.preemption`, and `finding` runs it."""
