"""The search of a candidates query, which lists the ways to serve it within one tree.

It is a constraint satisfaction problem: the demands are the variables, and providers their values.
Read in this order:

1. `search`: `Search` yields the choices of one tree, and `RoundRobin` takes from many in turn.
2. `eligibility`: the query's demands, and the providers that could serve each one alone.
3. `constraints`: the conditions that tie several demands together.
4. `pruned_search`: backtracking with forward checking, for trees where those conditions bite.
5. `lookalikes`: the search of a large answer, which solves one of all trees that look alike.
6. `preferences`: the search for the choices that meet the most preferred traits.
"""
