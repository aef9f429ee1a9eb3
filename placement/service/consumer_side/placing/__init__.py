"""The driver, and the steps between a search and a commit that several use cases share.

- `driver`: the one loop that runs a use case, commits its change set, and tries again.
- `attempt`: the snapshot that it hands to a use case, which can also lock.
- `contention`: locking the chosen hosts, and choosing again for those that another write got.
- `results`: the placements and claims that chosen plans come to.
- `replay`: answering a request that has been claimed before.
"""
