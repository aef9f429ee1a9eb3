"""The use cases. Each takes an `Attempt` and returns a ChangeSet, or raises its refusal.

None imports another, writes or retries. One that finds its request done already returns that
`Committed`. A use case's dry run lies beside it, and is a plain search.

- `allocate`: writing allocations as they are given, releasing them, and renewing a lease.
- `schedule`: choosing hosts and claiming them, and its dry run.
- `preempt`: the same, if need be after victims have had notice and left.
- `move`: claiming a second place, and then freeing either. `resize` changes a claim on its host.
- `reserve`: booking, healing, moving the end, and cancelling. `claim_copies` claims the copies.
- `adopt`: claiming for a pod that is on its host already. `correct` gives pods their true CPUs.
"""
