"""Writing a provider's traits, and their history."""

from collections.abc import Iterable, Set

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for, run_for
from placement.db.tables import events, provider_traits
from placement.model.fleet.providers import CatalogEntry, NameList, Provider
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.settings import TraitSettings
from placement.service import scope
from placement.service.provider_side import custom_names, generations, sharing, trait_rules
from placement.service.reads import catalog, trait_history
from placement.service.reads.providers import traits_of

# The last hour's changes outlive a short history, since flips are counted from them.
_MOST_KEPT_FOR_COUNTING = 1000


def ensure(
    connection: sa.Connection, name: str, settings: TraitSettings
) -> tuple[CatalogEntry, bool]:
    """Create the trait unless it exists. Return its entry, and whether it is new.

    Only a new name is checked, so one from an import or an earlier setting stays usable.
    """
    entry, is_new = custom_names.ensure(connection, catalog.TRAITS, name)
    if is_new:
        trait_rules.require_capability_name(name, settings)
    return entry, is_new


def replace(
    connection: sa.Connection,
    uuid: str,
    wanted: Set[str],
    expected_generation: int | None,
    settings: TraitSettings,
) -> NameList:
    """Give the provider exactly these traits, and return them.

    The generation and the history change only if the traits do.
    """
    provider = generations.lock(connection, uuid, expected_generation)
    present = set(traits_of(connection, uuid).names)
    added, removed = wanted - present, present - wanted
    if added or removed:
        scope.require_export_traits(connection, provider, added, removed)
        catalog.require_known(connection, catalog.TRAITS, added)
        trait_rules.require_allowed(connection, provider, added, removed, settings)
        _store(connection, provider, added, removed)
        provider = generations.advance(connection, provider)
        _trim_history(connection, provider, settings.history_length)
    return NameList(provider.generation, sorted(wanted), provider.modified_at)


def _store(
    connection: sa.Connection, provider: Provider, added: Set[str], removed: Set[str]
) -> None:
    if added:
        owner = {"provider_id": provider.id, "root_id": provider.root_id}
        connection.execute(
            sa.insert(provider_traits), [owner | {"trait": t} for t in sorted(added)]
        )
    own = provider_traits.c.provider_id == provider.id
    dropping = sa.delete(provider_traits).where(own, provider_traits.c.trait.in_(KEYS))
    run_for(connection, dropping, removed)
    if SHARES_VIA_AGGREGATE in added | removed:
        sharing.mark(connection, provider, is_sharing=SHARES_VIA_AGGREGATE in added)


def end_history(connection: sa.Connection, provider_ids: Iterable[int]) -> None:
    """Empty the trait histories of providers that are deleted. Their events stay."""
    own = sa.select(events.c.id).where(events.c.provider_id.in_(KEYS))
    _let_go(connection, (key for (key,) in rows_for(connection, own, provider_ids)))


def _trim_history(connection: sa.Connection, provider: Provider, kept: int) -> None:
    """Keep the `kept` newest changes, this one among them, and those needed to count flips."""
    newest_first = trait_history.newest_first(provider.id)
    ages = newest_first.with_only_columns(events.c.id, trait_rules.IN_THE_LAST_HOUR)
    old = (
        key
        for newer, (key, is_recent) in enumerate(connection.execute(ages).all(), 1)
        if newer >= kept and not (is_recent and newer < _MOST_KEPT_FOR_COUNTING)
    )
    _let_go(connection, old)


def _let_go(connection: sa.Connection, event_ids: Iterable[int]) -> None:
    """Take events out of their trait history, so that they are kept as long as any other."""
    letting_go = sa.update(events).where(events.c.id.in_(KEYS))
    run_for(connection, letting_go, sorted(event_ids), provider_id=0)
