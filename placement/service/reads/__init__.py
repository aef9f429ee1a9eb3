"""Reads of the records, for the API and for both sides' transactions.

Read in this order:

- `providers`: a provider with its inventories, traits, aggregates and status.
- `catalog`: the names of resource classes and traits.
- `pools`: host pools.
- `maintenance`: maintenance windows, and whom they affect.
- `trees`: pages of trees, whole or summarised.
- `usage`: capacity and usage by pool and class.
- `consumers`, `cpus`, `reservations`, `quotas` and `history`: who holds what, or has held it.
- `past_usage`, with `timesheet`: the hours that were claimed and booked.
- `events`, with `trait_history`: what has changed.
- `risks`: which copies of reservations could not be claimed as they are.
"""
