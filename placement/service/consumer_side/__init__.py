"""Transactions that look for capacity, claim it and release it. None of them writes a trait.

Read in this order:

- `claims`: the one path by which allocations are written.
- `quotas` and `history`: the limits that it obeys, and the record that it leaves.
- `nova_moves`: the migrations and evacuations that no quota refuses.
- `schedule`: POST /schedule, which chooses hosts and claims them. Its docstring follows a claim
  from the request to its CPU ids.
- `choosing`: ranking and counting for /schedule, and `learning`: the workload that `tight` needs.
- `contention`: locking the chosen hosts, and choosing again for those that another write got.
- `idempotency`: the stored answers that make a /schedule claim safe to repeat.
- `stored_placements`: the JSON of those answers, and of reservations' copies.
- `leases`: renewing claims that have a time to live, and releasing those that have run out.
- `bookings`: the one path by which reservations are written.
- `reserving`: choosing providers for a reservation, the earliest start, and moving its end.
- `booked_claims`: claiming a reservation's copies, and `reservations`: reading them.
- `verdicts`: whether a request fits each of some hosts.
- `adoption` of a pod that is on its host already, and `correction` of pods' CPUs.
- `candidates`: GET /allocation_candidates.
- `explain`: why a request fits no host, from `filter_counts`, the `nearest` hosts, and the
  reservations that are its `obstacles`.
- `views`: the steps that those two and `choosing` share.
- `listing`: reading consumers and their allocations.
"""
