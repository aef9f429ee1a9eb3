"""Reading what fits where. Nothing here locks or writes.

- `snapshot`: the records as one request sees them, or as a change set would leave them.
- `candidates`: GET /allocation_candidates.
- `choosing`: ranking hosts for a schedule request, with the workload from `learning`.
- `counts`: how many of its consumers would fit.
- `gangs`: what a gang's members ask of those that join it.
- `windows`: choosing for a booking, within its quota. `earliest` finds the first start that fits.
- `verdicts`: whether a request fits each of some hosts.
- `victims`: whose leaving would make a pod fit each of some hosts.
- `preemption/`: whose leaving would make a schedule request fit anywhere.
- `relocating`: what a consumer that has a place asks of its next one, less what is `staying`.
- `plans/`: which consumers should move.
- `explain/`: why a request fits no host.
"""
