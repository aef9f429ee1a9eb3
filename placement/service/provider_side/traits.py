"""Writing what a provider can do."""

from collections.abc import Set

import sqlalchemy as sa

from placement.db.batches import KEYS, run_for
from placement.db.tables import provider_traits
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.providers import Labels
from placement.service import catalog, vocabulary
from placement.service.provider_side import generations, sharing


def replace(
    connection: sa.Connection, uuid: str, wanted: Set[str], expected_generation: int | None
) -> Labels:
    provider = generations.lock(connection, uuid, expected_generation)
    present = set(catalog.traits_of(connection, uuid).names)
    added, removed = wanted - present, present - wanted
    vocabulary.require_known(connection, vocabulary.TRAITS, added)
    if added:
        owner = {"provider_id": provider.id, "root_id": provider.root_id}
        connection.execute(
            sa.insert(provider_traits), [owner | {"trait": t} for t in sorted(added)]
        )
    own = provider_traits.c.provider_id == provider.id
    dropping = sa.delete(provider_traits).where(own, provider_traits.c.trait.in_(KEYS))
    run_for(connection, dropping, removed)
    if SHARES_VIA_AGGREGATE in added | removed:
        sharing.mark(connection, provider, shares=SHARES_VIA_AGGREGATE in added)
    if added or removed:
        provider = generations.advance(connection, provider)
    return Labels(provider.generation, sorted(wanted), provider.modified_at)
