"""The driver, and the steps between a search and a commit that several use cases share.

- `driver`: the one loop that runs a use case, commits its change set, and tries again.
- `attempt`: the snapshot that it hands to a use case, which can also lock.
- `contention`: locking the chosen hosts, and choosing again for those that another write got.
- `group_commit`: gathering a caller's concurrent claims, so that one use case places them all.
- `healing`: new places for the copies of a reservation that are at risk.
- `results`: the placements and claims that chosen plans come to.
- `claiming`: locking an outcome's hosts and making those claims.
- `holding`: locking victims, and making their notice and the hold.
- `replay`: answering a request that has been claimed before.
"""
