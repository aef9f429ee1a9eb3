"""Reading providers: their inventories, traits, aggregates and status."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.long_lists import LongList
from placement.db.sql import availability, conditions
from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.conditions import modified_at
from placement.db.tables import inventories, provider_states, providers
from placement.db.tree_rows import load_trees
from placement.model import clock
from placement.model.errors import ProviderNotFound, UnknownName
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.providers import (
    INVENTORY_FIELDS,
    Inventories,
    Inventory,
    NameList,
    Provider,
)
from placement.model.fleet.states import Liveness, MaintenanceStatus, Status, Switch
from placement.model.names import COMPUTE_STATUS_DISABLED, canonical_uuid
from placement.model.requests.queries import Group, ProviderQuery
from placement.model.search.trees import ProviderNode
from placement.service.reads import catalog, maintenance

T = TypeVar("T")


def _uuid_of(provider_id: sa.ColumnElement[int]) -> sa.ScalarSelect[str]:
    relative = providers.alias()
    return sa.select(relative.c.uuid).where(relative.c.id == provider_id).scalar_subquery()


def _with_provider(table: sa.Table, *columns: Any) -> sa.Executable:
    """Return a statement for the generation and `columns` of the provider named by `uuid`.

    It is an outer join to `table`, so it gives at least one row if the provider exists.
    """
    return (
        sa.select(providers.c.generation, *columns)
        .select_from(providers.outerjoin(table, table.c.provider_id == providers.c.id))
        .where(providers.c.uuid == sa.bindparam("uuid"))
    )


_PROVIDERS = sa.select(
    *providers.c["id", "uuid", "name", "generation"],
    _uuid_of(providers.c.parent_id),
    providers.c.root_id,
    _uuid_of(providers.c.root_id),
    modified_at(providers),
)
_PROVIDER = _PROVIDERS.where(providers.c.uuid == sa.bindparam("uuid"))
_MATCHES = {
    "name": providers.c.name == sa.bindparam("name"),
    "uuid": providers.c.uuid == sa.bindparam("uuid"),
    "in_tree": providers.c.root_id == conditions.root_of(sa.bindparam("in_tree")),
}
_INVENTORIES = _with_provider(
    inventories,
    *inventories.c["resource_class", "used"],
    modified_at(inventories),
    *inventories.c[INVENTORY_FIELDS],
)
_TRAITS, _AGGREGATES = (
    _with_provider(name.table, modified_at(providers), name)
    for name in (tables.provider_traits.c.trait, tables.provider_aggregates.c.aggregate)
)
WITH_STATE = sa.select(
    *providers.c["id", "uuid", "parent_id"],
    *provider_states.c["enabled", "reasons", "reporter", "last_seen", "waiting_for", "missing"],
    availability.is_down(provider_states).label("is_down"),
    conditions.TRAITS.on_provider(providers.c.id, [COMPUTE_STATUS_DISABLED]).label("is_marked"),
).outerjoin_from(providers, provider_states)
_ROOT_IDS = sa.select(*providers.c["uuid", "root_id"]).where(providers.c.uuid.in_(KEYS))
_STATES = WITH_STATE.where(providers.c.id.in_(KEYS))
_OF_TREE = WITH_STATE.where(providers.c.root_id == sa.bindparam("root"))
_ANY_FULL_CORE_POOL = sa.select(
    conditions.probe(tables.pools, tables.pools.c.full_cores_only == sa.true())
)


def get_provider(connection: sa.Connection, uuid: str) -> Provider:
    return Provider(*provider_rows(connection, _PROVIDER, uuid)[0])


def find_provider(connection: sa.Connection, uuid: str) -> Provider | None:
    row: Any = connection.execute(_PROVIDER, {"uuid": uuid}).first()
    return Provider(*row) if row else None


def find_by_word(connection: sa.Connection, key: str, word: str) -> Any:
    """Return the id and root id of the provider whose uuid, or else whose name, is `word`."""
    for named in (providers.c.uuid == (canonical_uuid(word) or ""), providers.c.name == word):
        if row := connection.execute(sa.select(*providers.c["id", "root_id"]).where(named)).first():
            return row
    raise UnknownName("resource provider", [word], key)


def root_ids_of(connection: sa.Connection, uuids: Iterable[str]) -> dict[str, int]:
    """Return the root id of the tree in which each of these providers lies, by its uuid."""
    return dict(map(tuple, rows_for(connection, _ROOT_IDS, uuids)))


def list_providers(
    connection: sa.Connection, query: ProviderQuery, take: Callable[[Iterable[list[Provider]]], T]
) -> T:
    """Return what `take` makes of the matching providers, in batches and the oldest first."""
    catalog.require_known(connection, catalog.TRAITS, query.group.traits.names)
    catalog.require_known(connection, catalog.CLASSES, query.group.classes)
    given = {"name": query.name, "uuid": query.uuid, "in_tree": query.group.in_tree}
    keys = {key: value for key, value in given.items() if value is not None}
    amount = dict(query.group.resources).get(PCPU, 0)
    needs_trees = amount and connection.scalar(_ANY_FULL_CORE_POOL)

    def providers_of(rows: Sequence[Any]) -> list[Provider]:
        found = [Provider(*row) for row in sorted(rows, key=operator.itemgetter(0))]
        return _with_whole_cores(connection, found, amount) if needs_trees else found

    matching = _matching(query.group._replace(in_tree=None), *keys)
    return matching.read(connection, keys, providers_of, take)


def inventories_of(connection: sa.Connection, uuid: str) -> Inventories:
    rows = provider_rows(connection, _INVENTORIES, uuid)
    found = Inventories(rows[0].generation, {}, {}, {})
    for _, resource_class, used, modified, *fields in rows:
        if resource_class is not None:
            found.by_class[resource_class] = Inventory(*fields)
            found.used[resource_class] = used
            found.modified_at[resource_class] = modified
    return found


def traits_of(connection: sa.Connection, uuid: str) -> NameList:
    return _labels(provider_rows(connection, _TRAITS, uuid))


def aggregates_of(connection: sa.Connection, uuid: str) -> NameList:
    return _labels(provider_rows(connection, _AGGREGATES, uuid))


def status_of(connection: sa.Connection, uuid: str) -> Status:
    """Return a provider's status, which takes account of the providers above it."""
    provider = get_provider(connection, uuid)
    rows = connection.execute(_OF_TREE, {"root": provider.root_id}).all()
    windows = maintenance.of_roots(connection, [provider.root_id])
    return _inherited_status({row.id: row for row in rows}, provider.id, windows)


def own_statuses(connection: sa.Connection, provider_ids: Iterable[int]) -> dict[int, Status]:
    """Return, by id, each provider's status whatever lies above it, and without maintenance."""
    return {row.id: _own_status(row) for row in rows_for(connection, _STATES, provider_ids)}


def why_unschedulable(connection: sa.Connection, whole: Sequence[ProviderNode]) -> dict[int, str]:
    """Return words such as "host1 is down", by id, for each provider that /schedule may not use.

    `whole` has the providers of whole trees, parents first. The words name the highest cause.
    """
    own = why_withheld(connection, (each.id for each in whole)) | why_marked(whole)
    found: dict[int, str] = {}
    for each in whole:
        if each.parent and each.parent.id in found:
            found[each.id] = found[each.parent.id]
        elif each.id in own:
            found[each.id] = f"{each.name} is {own[each.id]}"
    return found


def why_withheld(connection: sa.Connection, provider_ids: Iterable[int]) -> dict[int, str]:
    """Return the outage, by id, of each provider that is itself kept from candidates queries."""
    return {
        provider_id: outage
        for provider_id, own in own_statuses(connection, provider_ids).items()
        if own.withheld_by and (outage := dataclasses.replace(own, is_marked=False).own_outage)
    }


def why_marked(some: Iterable[ProviderNode]) -> dict[int, str]:
    """Return words, by id, for each of the providers that /schedule alone takes as disabled."""
    marked = (each for each in some if COMPUTE_STATUS_DISABLED in each.traits)
    return {each.id: f"marked {COMPUTE_STATUS_DISABLED}" for each in marked}


def provider_rows(connection: sa.Connection, statement: sa.Executable, uuid: str) -> list[Any]:
    """Return the rows of a statement about one provider. No rows raises ProviderNotFound."""
    rows = connection.execute(statement, {"uuid": uuid}).all()
    if not rows:
        raise ProviderNotFound(uuid)
    return list(rows)


def status_beneath(
    row: Any, parent: Status | None, windows: Mapping[int, MaintenanceStatus]
) -> Status:
    """Return the status of a row of WITH_STATE, given its parent's and the windows by root id."""
    own = _own_status(row)
    if parent is not None:
        return own.beneath(parent)
    return own.of_root(row.uuid, windows[row.id]) if row.id in windows else own


@functools.lru_cache(maxsize=64)
def _matching(group: Group, *keys: str) -> LongList:
    clauses = conditions.serves(providers.c.id, providers.c.root_id, group)
    whole = _PROVIDERS.where(*clauses, *(_MATCHES[key] for key in keys))
    return LongList(whole, providers.c.id, _PROVIDERS)


def _with_whole_cores(
    connection: sa.Connection, found: list[Provider], amount: int
) -> list[Provider]:
    """Return those that can give so many PCPU. SQL knows nothing of whole cores, but trees do."""
    trees = load_trees(connection, {each.root_id for each in found})
    holders = (each for tree in trees for each in tree.holders.get(PCPU, ()))
    able = {each.id for each in holders if amount in each.inventories[PCPU].sizes}
    return [each for each in found if each.id in able]


def _labels(rows: list[Any]) -> NameList:
    generation, modified, _ = rows[0]
    return NameList(generation, sorted(name for _, _, name in rows if name is not None), modified)


def _inherited_status(
    rows: Mapping[int, Any], provider_id: int, windows: Mapping[int, MaintenanceStatus]
) -> Status:
    """Return the provider's status, given rows of WITH_STATE by id for it and its ancestors."""
    row = rows[provider_id]
    parent = None if row.parent_id is None else _inherited_status(rows, row.parent_id, windows)
    return status_beneath(row, parent, windows)


def _own_status(row: Any) -> Status:
    """Return the status that a row of WITH_STATE gives, whatever lies above the provider."""
    if row.enabled is None:
        return Status(is_marked=bool(row.is_marked))
    is_monitored = row.last_seen is not None
    return Status(
        Switch.from_stored(row.enabled, row.reasons),
        (Liveness.DOWN if row.is_down else Liveness.UP) if is_monitored else Liveness.UNMONITORED,
        clock.from_ms(row.last_seen) if is_monitored else None,
        row.reporter if is_monitored else None,
        row.uuid if row.is_down or row.missing or not row.enabled else None,
        row.waiting_for,
        row.missing,
        bool(row.is_marked),
    )
