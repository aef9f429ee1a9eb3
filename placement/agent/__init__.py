"""The agent, which reports a host to the service over HTTP.

Read it in this order:

- `command` parses the options of `placement agent`.
- `loop` repeats the report, and backs off while the service is unavailable.
- `hardware` and `storage` discover what the host has.
- `describe` turns that into a tree of providers, the desired state.
- `reconcile` compares it with the state that the service has recorded, and writes the difference.
- `printing` shows the tree for `--dry-run`.
"""
