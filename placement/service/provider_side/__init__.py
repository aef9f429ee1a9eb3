"""Transactions that record what the fleet has and can do.

Read in this order:

- `generations`: the lock and the generation check with which a write to a provider starts.
- `providers`: creating, moving and deleting providers. `retiring` deletes a whole tree.
- `inventories`, `cpus`, `aggregates`, `traits` (with `trait_rules`) and `states`: one part of a
  provider each.
- `records`, `export_states`: what agents have reported, and what is missing because of it.
- `sharing`: the derived columns of inventory and aggregate rows.
- `custom_names`: custom resource classes and traits.
- `pools`: host pools and their aggregates.
- `maintenance`: windows of time in which hosts are withheld.
- `reshaper`: moving inventories together with their allocations.
- `applying/`: writing a whole description of the fleet through the modules above.
"""
