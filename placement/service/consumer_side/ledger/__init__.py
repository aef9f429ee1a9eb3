"""The only writer of consumers, allocations, reservations and quotas. It never searches.

Read in this order:

- `commit`: the one path by which a ChangeSet is stored. It calls the others.
- `locking`: the locks on reservations and consumers.
- `consumers`: their rows and allocations, with `leases`, `moves` and their `gangs`' requests.
- `capacity`: the checks of room and unit rules, and the conditional UPDATE that repeats them.
- `cpu_ids`, `bookings`, `holds`, `history` and `events`: the other rows that a change writes.
- `quotas`: setting them, and having db/closing.py charge them. None refuses `nova_moves`.
- `expiry`: ending the leases, reservations and holds that have run out.
"""
