"""Finding and loading the trees that could serve a request.

SQL only narrows the fleet to likely trees. `placement.engine` then searches each in memory.
Read in this order:

- `shape`: a request without its amounts, by which statements are cached.
- `stats`: the facts about the fleet that decide how a shape is queried.
- `filters`: the conditions that a tree must meet, built from `tree_conditions`.
- `scan`: pages of the trees that pass the filters, for a candidates query.
- `rank_bounds`: a bound on each host's rank, which /schedule uses in place of the scan.
- `loader`: one request's trees and sharing providers, read through the worker's `cache`.
"""
