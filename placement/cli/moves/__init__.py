"""Planning moves, and carrying them out with a command of the user's. Read it in this order:

- `plans` has `placement plan room` and `drain`, and `survival` answers `drain --each`.
- `consumers` has `placement consumer move` and `resize`, and `sizes` reads their new size.
- `following` carries out a plan, and plans again when it has gone stale.
- `mover` makes one move: it claims, runs the command, and finishes or cancels.
- `adviser` does that for a consumer whose owner writes the allocations, as Nova does.
- `shell` runs the command, and holds back signals until the records are right.
- `programs` finds the processes that the command has started.
- `protections` has the options that keep consumers out of a plan.
- `words` has the sentences that sum up a plan.
"""
