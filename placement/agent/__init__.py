"""The agent, which reports a host to the service over HTTP.

It keeps no files: the service merges each report with what it has. Read it in this order:

- `command` parses the options of `placement agent`.
- `loop` repeats the report, and backs off while the service is unavailable.
- `reporter` runs one round.
- `hardware` and `storage` discover what the host has.
- `describe` turns that into a tree of providers.
- `kubelet` reads what the kubelet has given to pods, and how it differs from the pool.
- `printing` shows the tree for `--dry-run`.
"""
