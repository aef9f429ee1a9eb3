"""Choosing the domains that a gang is placed in, on a fleet with a topology.

Domains are chosen by numbers alone: how many consumers each host holds, summed up the tree. The
ranking then places the consumers on the hosts of those domains. Where it falls short, the numbers
were too hopeful, so they are corrected and the choice is made again (lazy constraint generation).

Read in this order:

1. `placing`: that loop, and the count of consumers that the rules allow.
2. `capacities`: what each host holds, as a bound until it has been planned.
3. `limits`: what each domain holds, given its hosts, the rules and the shared `supplies`.
4. `allotments`: which hosts a gang gets, after all that counts before the strategy.
5. `fewest`: the fewest domains that hold a number, by a `knapsack` at each level.
6. `nearness`: the order of hosts for a claim that goes to only one.
"""
