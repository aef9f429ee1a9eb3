"""Writing a provider's traits, and their history."""

import dataclasses
from collections.abc import Set

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, run_for
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import provider_traits
from placement.db.tables import trait_history as history
from placement.model.fleet.providers import CatalogEntry, NameList, Provider
from placement.model.fleet.trait_changes import Author
from placement.model.names import MAX_NAME_LENGTH, SHARES_VIA_AGGREGATE
from placement.model.settings import TraitSettings
from placement.service import scope
from placement.service.provider_side import custom_names, generations, sharing, trait_rules
from placement.service.reads import catalog
from placement.service.reads.providers import newest_trait_changes, traits_of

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
    author: Author,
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
        _record(connection, provider, added, removed, author)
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


def _record(
    connection: sa.Connection, provider: Provider, added: Set[str], removed: Set[str], by: Author
) -> None:
    who = {key: text and text[:MAX_NAME_LENGTH] for key, text in dataclasses.asdict(by).items()}
    what = {"added": " ".join(sorted(added)), "removed": " ".join(sorted(removed))}
    connection.execute(
        sa.insert(history).values(changed_at=NOW_MS),
        {"provider_id": provider.id, "generation": provider.generation, **who, **what},
    )


def _trim_history(connection: sa.Connection, provider: Provider, kept: int) -> None:
    """Delete all but the `kept` newest changes, and those still needed to count flips."""
    newest_first = newest_trait_changes(provider.id)
    ages = newest_first.with_only_columns(history.c.generation, trait_rules.IN_THE_LAST_HOUR)
    old = [
        generation
        for position, (generation, is_recent) in enumerate(connection.execute(ages))
        if position >= kept and not (is_recent and position < _MOST_KEPT_FOR_COUNTING)
    ]
    own = history.c.provider_id == provider.id
    run_for(connection, sa.delete(history).where(own, history.c.generation.in_(KEYS)), old)
