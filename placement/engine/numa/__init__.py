"""Fitting groups onto one host, where amounts may be split and NUMA nodes count."""
