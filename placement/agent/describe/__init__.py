"""The desired state: a discovered host as a tree of providers. It makes no requests.

Start with `tree`, which builds the providers. `names` has the classes and traits that stand for
hardware, and `reserved_cpus` chooses the CPUs that the static policy keeps for the system.
"""
