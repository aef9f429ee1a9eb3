"""Picking the trees of a candidates query by SQL, with no index of the fleet in the worker.

Read in this order:

- `statements`: the statement that gives the ids and revisions of the trees that can serve.
- `ranges`: the stretches of ids that it is asked about.
- `picker`: runs it for one query, and loads those trees through the worker's cache.
- `paging`: which trees to ask about next, and how many, until the query has enough.
- `leads`: skipping to the few trees that meet one condition, where most trees fail.
"""
