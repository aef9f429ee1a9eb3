"""Copying a whole database between the schema of OpenStack Placement and ours.

The database that is read is the source, and the one that is filled is the target.

- `importing/` copies theirs into ours, and `exporting/` ours into theirs.
- `source` reads either on one snapshot, and tells whether it has changed since.
- `bulk` fills either.
- `openstack_tables` is their schema, and `problems` is why a copy stops.
"""
