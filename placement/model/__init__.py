"""Plain values and domain errors, shared by every layer. Nothing here imports another layer.

docs/concepts.md defines the words. Read in this order:

1. What the fleet has: `providers`, `names`, `states`, `trait_changes`, `cpus`, `pools` and
   `hostlists`. `cpus.pick` chooses the CPU ids of a claim.
2. Who uses it: `claims`.
3. Asking where something fits: `queries`, `scheduling`, `explanations` and `wording`. `trees` is
   the form in which the engine reads providers, and `totals` and `host_table` that in which it
   compares hosts without reading them.
4. The fleet as a whole: `fleet` for reading it, and `applying` for describing it in a file.
5. What all of these rest on: `errors`, `settings`, `identity`, `clock` and `local`.
"""
