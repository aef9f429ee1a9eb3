"""The parts from which statements are built.

Read in this order:

- `conditions`: whether a provider has the room, traits and aggregates that a group asks for.
- `sets`: how those conditions judge a range of trees at once.
- `availability`: whether a provider is offered or withheld.
- `lease_times`: when a lease ends.
- `text_search`: whether a name has some text in it, in any case.
- `batches`: running a statement over a list of keys of any length.
- `id_lists`: reading many ids as one text.
- `dialects`: the expressions that each database spells differently, among them the time.
- `own_clock`: the time that this process expects, which those expressions check against.
"""
