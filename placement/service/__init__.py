"""The service's operations: one function for each transaction.

Most take a connection first, and their caller runs them with `Database.read` or `Database.write`.
Those that need several transactions take the `Database` itself. Read in this order:

- `consumer_side/`: finding room, claiming it and releasing it. It cannot import `provider_side/`.
- `provider_side/`: writing what the fleet has, within the caller's `scope`.
- `reads/`: reading providers, trees, pools, usage, consumers and reservations.
- `tokens`: access tokens.
- `verify`: checking and repairing derived data.
- `moving/`: importing a database of OpenStack Placement, and exporting to one.
"""
