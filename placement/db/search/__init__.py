"""Finding and loading the trees that could serve a request.

Stored totals and SQL only narrow the fleet to likely trees. `placement.engine` then searches each
in memory. Read in this order:

- `view`: one request's view of the fleet, which is put together from the modules below.
- `stats`: what such a request reads first, partly from `facts`.
- `index`: a worker's copy of every tree's totals, which it keeps current by what has changed.
- `columns`, `labels` and `tally`: the arrays, the hosts with a label and the sums that follow it.
- `alike`: the hosts that one request cannot tell apart.
- `loader`: one request's trees and sharing providers, read through the worker's `cache`.
- `shape`: a request without its amounts and names, by which statements are cached.
- `filters`: the conditions in SQL that a tree must meet, built from `tree_conditions`.
- `preferences`: how many preferred traits each host could meet.
- `picking`: the trees of a candidates query, which SQL picks without the view and the index.
- `hints`: what a worker remembers between such queries, to spare them a round trip.
- `bookings`: a worker's calendar, through which a view shows the fleet in a window of time.
- `maintenance`: the hosts of each maintenance window.
- `workload`: the shapes of the newest consumers, for the strategy `tight`.
"""
