"""Writing which aggregates a provider is in."""

from collections.abc import Sequence

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, run_for
from placement.db.tables import provider_aggregates as members
from placement.model.fleet.providers import NameList
from placement.service.provider_side import export_states, generations, pools, sharing
from placement.service.reads.providers import aggregates_of


def replace(
    connection: sa.Connection, uuid: str, wanted: Sequence[str], expected_generation: int | None
) -> NameList:
    """Put the provider in exactly these aggregates and its pool's, and return them.

    A client that gives no generation knows of none, so none is bumped.
    """
    changed = set(wanted).symmetric_difference(aggregates_of(connection, uuid).names)
    exports = export_states.exports_in(connection, changed)
    provider = generations.lock(connection, uuid, expected_generation, exports)
    wanted = pools.with_pool_aggregate(connection, provider, wanted)
    present = set(aggregates_of(connection, uuid).names)
    if added := set(wanted) - present:
        derived = sharing.derived_columns(connection, provider)
        connection.execute(sa.insert(members), [derived | {"aggregate": a} for a in sorted(added)])
    own = members.c.provider_id == provider.id
    deletion = sa.delete(members).where(own, members.c.aggregate.in_(KEYS))
    run_for(connection, deletion, present - set(wanted))
    export_states.follow_aggregates(connection, present ^ set(wanted))
    if expected_generation is not None:
        provider = generations.advance(connection, provider)
    return NameList(provider.generation, list(wanted), provider.modified_at)
