"""A discovered host as a tree of providers. It makes no requests.

Start with `tree`, which builds the providers. `reserved_cpus` and `memory` decide what is kept
for the system, and what lies outside a container's limits. `switches` groups the devices.
"""
