"""Writing the log of events.

A transaction inserts its events with no *position*, so writers share no row. Positions are given
afterwards, in turn and only to what is committed. A reader that has passed a position can therefore
never be owed an earlier one.

- `recording`: the events of one transaction.
- `provider_changes`: the events that tell two states of a provider apart.
- `positions`: giving positions, and deleting the events that are kept no longer.
"""
