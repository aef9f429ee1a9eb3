"""Fitting consumers onto one host, where amounts may be split and NUMA nodes count.

The topology policy turns the parts of a request into alignment units. The search chooses as few
NUMA nodes for each unit as it can, and then the inventories on those nodes. Among equally good
nodes, the strategy decides whether the emptiest or the fullest is tried first.

Read the data first:

1. `host`: a host as inventories, each on one NUMA node or on none.
2. `layout`: parts, and what they take of a host.
3. `policies`: the five topology policies, and alignment units. `group_traits` and `parents` have
   the other rules that a layout obeys: when a group has a trait, and `same_parent`.

Then the search, from the top down:

4. `plan`: the entry point, and the search for preferred traits.
5. `alignment`: applies the policy, and hands over to one of the next three.
6. `node_assignment`: the nodes for several units, by first-fit decreasing and then backtracking.
7. `node_sets`: the nodes for one unit, by greedy set cover and branch and bound.
8. `fit`: the inventories for parts whose nodes are chosen or do not matter, under those rules.
9. `splits`: the amounts of one class over those inventories, by maximum flow.

Last, the choice among layouts of the same rank:

10. `arrangement`: which parts are laid out again, and in what order.
11. `local_search`: the best NUMA nodes for some of them, while the rest stays.
12. `devices`, `subtrees`: how close together devices lie, and the choice of the closest.
13. `locality`: CPUs beside devices, memory beside CPUs, whole cores and few caches.

Beside these, `bounds` counts how many copies of a request could fit, to spare hopeless searches.
"""
