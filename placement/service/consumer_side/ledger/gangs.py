"""Storing the requests that a gang's members share, and deleting those that none has any more.

A release never looks at them. A call that joins a gang raises its generation, and a row is deleted
only at the generation at which it was found unused.
"""

from collections.abc import Iterator

import sqlalchemy as sa

from placement.db.connection.combining import run_together
from placement.db.connection.database import Database
from placement.db.connection.transaction import Write
from placement.db.sql.batches import BATCH_SIZE
from placement.db.sql.conditions import probe
from placement.db.tables import consumers, gang_requests
from placement.model.changes import ChangeSet, GangRequest

_own = gang_requests.c
_INSERT = sa.insert(gang_requests)
_DELETE = sa.delete(gang_requests).where(
    _own.uuid == sa.bindparam("key"), _own.generation == sa.bindparam("seen")
)
_is_needed = (_own.uuid == _own.gang) | (consumers.c.gang_request == _own.uuid)
_UNUSED = sa.select(_own.uuid.label("key"), _own.generation.label("seen")).where(
    ~probe(consumers, consumers.c.gang == _own.gang, _is_needed)
)


def writes(changes: ChangeSet) -> Iterator[Write]:
    requests = (each.origin.request for each in changes.claims if each.origin)
    for each in {e.uuid: e for e in requests if isinstance(e, GangRequest)}.values():
        row = {"uuid": each.uuid, "gang": each.gang, "generation": 0, "request": each.fields}
        yield Write(_INSERT, [row | {"rules": each.rules.stored_form()}])


def forget_unused(database: Database) -> bool:
    """Delete a batch of the requests that no consumer needs, and return if more may be left."""
    found = database.read_autocommit(lambda each: each.execute(_UNUSED.limit(BATCH_SIZE)).all())
    if found:
        database.write_as_consumer(
            run_together, Write(_DELETE, [e._asdict() for e in sorted(found)])
        )
    return len(found) == BATCH_SIZE
