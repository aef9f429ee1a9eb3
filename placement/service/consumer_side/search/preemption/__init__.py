"""Choosing victims: `finding` runs a `search`, whose `records` serve `engine.preemption`."""
