"""Plain values and domain errors, shared by every layer. Nothing here imports another layer.

docs/concepts.md defines the words. Read `fleet/`, `requests/`, `holdings/`, `search/` and
`descriptions/` in that order. `changes` is a proposed change to the holdings, and `maintenance`
withholds hosts for a time. `events/` tell what has changed. All of them rest on `errors`, `names`,
`settings`, `identity`, `clock`, `checkpoints` and `local`.
"""
