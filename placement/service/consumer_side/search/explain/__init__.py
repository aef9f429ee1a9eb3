"""Why a request fits no host.

`explanations` puts that together from the `filter_counts`, the `nearest` hosts, and the
reservations that are its `obstacles`.
"""
