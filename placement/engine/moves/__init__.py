"""Choosing moves for POST /plans.

This package only chooses whom to move, and where to try. Whether a consumer or a copy fits a host
is always asked of `engine.schedule`, on the host's tree with the moves laid over it.

Read the data first:

1. `sites`: a host as some moves would leave it.
2. `wants`: a request, with what the engine has said of it on each site.
3. `world`: the fleet with the moves so far, which can be undone.

Then the search, from the bottom up:

4. `openings`: the sets of consumers whose leaving makes a request fit a site.
5. `rehousing`: a new place for one consumer, if need be after others have made way.
6. `draining`: one goal, empty hosts.
7. `copies` and `tally`: how many of a request fit, on each host and under a gang's rules.
8. `opener` and `room`: the other goal, more of those.
9. `pruning` and `exhaustive`: dropping needless moves, and trying all pairs on a small fleet.

row
    A host's position in the fleet's table.
site
    A host in one state.
spot
    What one consumer takes of a site.
resident
    A consumer that a plan may move.
"""
