"""The service's operations: one function for each transaction.

A route passes a use case of the consumer side to `call.commit`, and a search to `call.search`. The
other functions take a connection first, and go to `call.write` or `call.db.read`.

- `consumer_side/`: finding room, claiming it and releasing it. It cannot import `provider_side/`.
- `provider_side/`: writing what the fleet has, within the caller's `scope`.
- `reads/`: reading providers, trees, pools, usage, consumers and reservations.
- `events/`: keeping the log of events current, and waiting for it to grow.
- `tokens`: access tokens.
- `old_maintenance`: deleting the windows that ended long ago.
- `verify/`: checking and repairing derived data.
- `moving/`: importing a database of OpenStack Placement, and exporting to one.
"""
