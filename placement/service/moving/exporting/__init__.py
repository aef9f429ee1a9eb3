"""Copying our database (the source) into one of OpenStack Placement (the target).

Read in this order:

- `exporter`: the export from start to end.
- `rows`: converting the rows.
- `losses`: what the target cannot hold, and what becomes of it.
"""
