"""Choosing whom to preempt: the fewest consumers, and then the newest.

Each host's victims are an opening of `engine.moves`, so the engine judges what fits. Read in this
order:

1. `lenders`: victims, their price, and the hosts that have been loaded with theirs.
2. `bounds`: what every host would cost at least, from sums.
3. `hosts`: the cheapest hosts, for a request that lies on one.
4. `gangs`: hosts for a gang, under its rules.
5. `sharing`: the further victims that sharing providers need.
"""
