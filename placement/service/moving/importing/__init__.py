"""Copying a database of OpenStack Placement (the source) into ours (the target).

Read in this order:

- `importer`: the import from start to end.
- `source` and `source_tables`: reading the source.
- `providers`, then `claims`: converting its rows, with the help of `values`.
- `transfer` and `bulk`: writing rows to the target.
- `checks`: what must hold before and after the copy.
- `report` and `problems`: what the import did, or why it stopped.
"""
