"""Every check, in an order in which each repair stands on those before it."""

from collections.abc import Iterator

import sqlalchemy as sa

from placement.db import locks
from placement.db.sql.batches import batches
from placement.service.provider_side import pools
from placement.service.verifying import belongings, holders, lineage, membership
from placement.service.verifying.differences import Difference


def verify(connection: sa.Connection) -> list[Difference]:
    """On one snapshot, it can run beside the service."""
    return [each for found in _rounds(connection) for each in found]


def repair(connection: sa.Connection) -> list[Difference]:
    """All that was found. Those that have a `mend` are mended."""
    pools.lock_membership(connection)
    # This also makes every worker forget what it has cached of the damage.
    locks.lock_every_tree(connection)
    differences = []
    for found in _rounds(connection):
        for each in found:
            if each.mend:
                each.mend(connection)
        differences += found
    return differences


def _rounds(connection: sa.Connection) -> Iterator[list[Difference]]:
    fleet = lineage.members(connection)
    yield list(lineage.check(connection, fleet))
    for batch in batches(fleet):
        some = {member.id: member for member in batch}
        yield [*belongings.check(connection, some), *holders.check_cpu_ids(connection, some)]
    yield list(holders.check_consumers(connection))
    yield list(membership.check(connection, fleet))
