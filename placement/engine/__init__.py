"""The searches over provider trees that SQL has chosen. Nothing here touches a database.

There are two searches, and they can be read in either order:

- `candidates` lists the ways to serve a candidates query. Each amount comes from one provider.
- `schedule` chooses the best hosts for POST /schedule. It asks `numa` for the best way to use one
  host, where amounts may be split over providers, or `kubelet` for the way that a pod will get.

Two more build on `schedule`: `moves` chooses whom to move, and `preemption` whom to preempt. Both,
and the victims of a pod, use the search in `covering`.

Beside them, `budget` limits their work, `backtracking` is a generic depth-first search, and
`near_misses` says what a host lacks when nothing fits.

The engine uses the words of docs/concepts.md, and these of its own:

demand
    What one provider must give in a candidates query: a suffixed group, or one class of the
    unsuffixed group. Its *options* are the providers that could serve it.
choice
    A provider for each demand. It is the engine's form of a candidate.
part
    One group of one consumer, in a /schedule request.
alignment unit
    Parts that a topology policy keeps together, with the most NUMA nodes that they may use.
split
    How much one part takes of each inventory.
layout
    A split for each of some parts, all on one host.
plan
    The layout of one consumer, with its NUMA nodes and the preferences that it meets. It is the
    engine's form of a placement.
preference
    One preferred trait of one part.
width
    The number of NUMA nodes that a part or a unit uses, and at least one. A plan's width is the
    sum over its parts.
room
    How much of a class can still be taken from an inventory or from a NUMA node.
holder
    A provider or an inventory that has the class or the trait in question.
node
    Within `numa`, always a NUMA node. A `ProviderNode`, which is any provider, is a *provider*.
"""
