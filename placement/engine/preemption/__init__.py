"""Choosing whom to preempt: the fewest consumers, and then the newest.

Each host's victims are an opening of `engine.moves`, so the engine judges what fits. Read in this
order:

1. `lenders`: victims, their price, and the hosts that have been loaded with theirs.
2. `bounds`: what every host would cost at least, from sums.
3. `sharing`: the further victims that sharing providers need.
4. `hosts`: the cheapest hosts, for a request that lies on one.
5. `gangs`: hosts for a gang, under its rules.

loan
    What a preemptible claim has of one class.
lender
    A host, with the preemptible claims that it has.
"""
