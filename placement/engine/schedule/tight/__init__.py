"""The strategy `tight`: the host and providers on which a request strands the least capacity.

It is fragmentation gradient descent (Weng et al., USENIX ATC 2023) for any classes, with the
workload learnt from the fleet's own consumers. A host's *value* is how much of its free room the
workload could use. A placement's *loss* is how far it lowers that value, and the least loss wins.

Hosts are judged many at a time, in arrays whose last axis runs over the hosts. The loss is an
estimate that only orders them: `engine.numa` still decides what fits. Read in this order:

1. `rooms`: the free room of hosts as arrays, and a request's shape as needs of that room.
2. `value`: the value of hosts for a workload.
3. `trials`: the ways to put a request on each host, and what they leave.
4. `judge`: the losses of those ways, which it keeps for later requests.
5. `strategy`: which hosts are judged, and how their losses become costs.
"""
