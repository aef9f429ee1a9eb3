"""Copying a database of OpenStack Placement (the source) into ours (the target).

Read in this order:

- `importer`: the import from start to end.
- `transfer`: what one import has in hand, and its report.
- `providers`, then `claims`: converting the rows.
- `checks`: what must hold before and after the copy.
- `rehearsal`: the mark on a copy that is not final.
"""
