"""Choosing hosts for POST /schedule.

A call, which `service.consumer_side.operations.schedule` starts, makes three decisions:

- **The host.** The totals of each host give a bound on its rank (`RankBound`). `Ranking` loads and
  plans hosts in the order of those bounds, until none can beat the best plan. The best host awaits
  no maintenance and has most to reuse, then meets the most preferences, then has the least width
  (unless the topology policy is `none`), then the lowest cost under the strategy, and lowest id.
- **Its NUMA nodes and providers.** They are those of the host's plan, which `engine.numa` makes.
- **The CPU ids.** The engine only counts CPUs. The commit chooses the ids on each provider
  (`consumer_side/effects/cpu_choice.py`), and `Placement.with_cpus` deals them out to the groups.

Read in this order:

1. `gangs`: the entry points, `best_hosts` for a dry run and `place` for one or more consumers.
2. `ranking`: the order of hosts, and the best-first search that yields them.
3. `bounds`: the best rank that each host's totals allow, for the whole fleet at once.
4. `strategies`: `spread` and `pack`, and how to add another. `tight` is the third.
5. `state`: what the request has taken so far, and the calls into `engine.numa`.
6. `packing`: planning consumers together, where one at a time they do not all fit.
7. `sharing`: the same across hosts that compete for sharing providers, with the bound in `flow`.
8. `counting`: how many consumers would fit.
9. `reuse` and `earliest`: for a booking, its project's spare units and the starts that may fit.
10. `domains`: on a fleet with a topology, the racks and blocks whose hosts a gang is placed on.
"""
