"""The forms in which searches read the fleet.

`trees` has whole hosts. By `totals`, `host_table` and `calendar`, hosts are compared without being
loaded. `workload` is what the strategy `tight` learns from.
"""
