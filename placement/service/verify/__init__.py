"""Checking all that is stored twice (denormalised) against what it follows from, and repairing it.

The checks run in an order in which each repair relies only on those before it: what follows from
the links between providers; the copies of reservations; each provider's derived columns and CPU
ids; the consumers and the quotas; what follows from the host lists of pools, domains and
maintenance windows; the records of fleet files; the log of events; and what is stored of each tree
as a whole.
"""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from placement.db import locks
from placement.db.sql.batches import batches
from placement.service.provider_side.pools import lock_membership
from placement.service.verify.descriptions import (
    check_fleet_records,
    check_maintenance,
    check_pools,
    check_topology,
)
from placement.service.verify.differences import Difference
from placement.service.verify.events import check_events
from placement.service.verify.holdings import (
    check_consumers,
    check_copies,
    check_copy_counts,
    check_gangs,
    check_leftovers,
    check_moves,
    check_own_ends,
    check_quotas,
)
from placement.service.verify.holds import check_awaited, check_leftovers_of_holds, check_victims
from placement.service.verify.providers import (
    Provider,
    check_checksums,
    check_cpu_ids,
    check_derived_columns,
    check_exports,
    check_roots,
    check_totals,
    read_providers,
)


def find_differences(connection: sa.Connection) -> list[Difference]:
    """Return every difference. It only reads, so on one snapshot it can run beside the service."""
    return [each for found in _rounds(connection) for each in found]


def repair(connection: sa.Connection) -> list[Difference]:
    """Fix every difference that can be fixed, and return all that were found."""
    lock_membership(connection)
    # This also makes every worker forget what it has cached of the damage.
    locks.lock_every_tree(connection)
    differences = []
    for found in _rounds(connection):
        for each in found:
            if each.fix:
                each.fix(connection)
        differences += found
    return differences


def _rounds(connection: sa.Connection) -> Iterator[list[Difference]]:
    """Yield the differences round by round. A round is read only after the last one is handled."""
    fleet = read_providers(connection)
    is_sound = True
    for found in _rounds_within_trees(connection, fleet):
        is_sound &= not found
        yield found
    # Totals are judged by all of the above, and a repair of any of it stores them anew.
    if is_sound:
        yield list(check_totals(connection))


def _rounds_within_trees(
    connection: sa.Connection, fleet: Sequence[Provider]
) -> Iterator[list[Difference]]:
    yield list(check_checksums(connection))
    yield list(check_roots(connection, fleet))
    yield [*check_copies(connection), *check_copy_counts(connection)]
    yield [*check_leftovers(connection), *check_own_ends(connection)]
    yield [*check_leftovers_of_holds(connection), *check_victims(connection)]
    yield list(check_awaited(connection))
    yield list(check_exports(connection, fleet))
    for some in batches(fleet):
        batch = {provider.id: provider for provider in some}
        yield [*check_derived_columns(connection, batch), *check_cpu_ids(connection, batch)]
    yield list(check_consumers(connection))
    yield [*check_gangs(connection), *check_moves(connection)]
    yield list(check_quotas(connection))
    yield list(check_pools(connection, fleet))
    yield list(check_topology(connection))
    yield list(check_maintenance(connection))
    yield list(check_fleet_records(connection))
    yield list(check_events(connection))
