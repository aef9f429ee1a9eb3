"""A discovered host as a tree of providers. It makes no requests.

Start with `tree`, which builds the providers. `reserved_cpus` chooses the CPUs that the static
policy keeps for the system.
"""
