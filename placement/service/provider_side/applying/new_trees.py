"""The bulk path, for trees of which no provider exists yet.

Of the providers that want the same traits (or inventories, and so on), the first gets them from
the usual writer, which applies every rule. The others get copies of its rows.
"""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from uuid import uuid4

import sqlalchemy as sa

from placement.db import tables, timestamps
from placement.db.closing import add_trees
from placement.db.events import recording
from placement.db.sql.batches import KEYS, rows_for, run_for
from placement.db.tables import providers
from placement.model.descriptions.applying import Contents, ProviderSpec, error_context, uuid_of
from placement.model.fleet.cpus import PCPU
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.service.provider_side import cpus, records
from placement.service.provider_side.applying import differences, present
from placement.service.provider_side.applying.writer import Writer

# In the order of writing: each part's table, and its copy key, which holds all that the part's
# rows and rules depend on.
_COPIED: dict[str, tuple[sa.Table, Callable[[ProviderSpec], Hashable]]] = {
    "traits": (tables.provider_traits, lambda each: each.contents.traits),
    "cpus": (tables.cpus, lambda each: each.contents.cpus),
    "inventories": (tables.inventories, lambda each: _inventory_copy_key(each.contents)),
    "aggregates": (
        tables.provider_aggregates,
        lambda each: (each.contents.aggregates, _is_sharing(each.contents), each.pool),
    ),
    "status": (tables.provider_states, lambda each: (each.contents.status, each.parent is None)),
}
_UPDATE_PROVIDERS = sa.update(providers).where(providers.c.id.in_(KEYS))


def uuids_for(connection: sa.Connection, new: Sequence[ProviderSpec]) -> dict[str, str]:
    """Return a uuid for each new provider, by name.

    It is the given one, or else the one derived from the name. If that is taken, as by a provider
    that was renamed, it is random.
    """
    derived = {each.name: uuid_of(each.name) for each in new if not each.uuid}
    given = {each.name: each.uuid for each in new if each.uuid}
    taken = _taken(connection, derived.values()).union(given.values())
    return given | {name: str(uuid4()) if uuid in taken else uuid for name, uuid in derived.items()}


def bulk_hosts(
    connection: sa.Connection, described: Sequence[ProviderSpec], existing: Set[str]
) -> set[str]:
    """Return the names of the hosts that the bulk path may create.

    The deepest host, and any with a uuid in use, are left for `providers.create` to check.
    """
    excluded = {each.host for each in described if each.name in existing}
    taken = _taken(connection, [e.uuid for e in described if e.uuid and e.host not in excluded])
    excluded |= {each.host for each in described if each.uuid in taken}
    rest = [each for each in described if each.host not in excluded]
    deepest = max(reversed(rest), key=lambda each: each.depth, default=None)
    return {each.host for each in rest if deepest and each.host != deepest.host}


def create_all(writer: Writer, new: Sequence[ProviderSpec], uuids: Mapping[str, str]) -> None:
    """Create the providers with their contents, writing each distinct part once and copying it."""
    connection = writer.connection
    ids = _insert_providers(connection, new, uuids)
    recording.watch_new(connection, ids.values())
    wanted = {each.name: differences.parts_to_write(present.NOTHING.contents, each) for each in new}
    for part, (table, copy_key) in _COPIED.items():
        alike = defaultdict(list)
        for each in new:
            if part in wanted[each.name]:
                alike[copy_key(each)].append(each)
        for first, *others in alike.values():
            writer.write(part, uuids[first.name], first)
            copies = [ids[each.name] for each in others]
            if not copies:
                continue
            run_for(connection, _copy_statement(table, ids[first.name]), copies)
            if part == "inventories":
                _set_own_amounts(connection, first, others, ids)
            if part != "status":
                advance = _UPDATE_PROVIDERS.values(generation=providers.c.generation + 1)
                run_for(connection, advance, copies)
    _require_distinct_cpus(connection, new, ids)


def _is_sharing(contents: Contents) -> bool:
    return SHARES_VIA_AGGREGATE in (contents.traits or ())


def _inventory_copy_key(contents: Contents) -> Hashable:
    """Return a key that is equal for providers whose inventory rows can be copies of each other.

    It leaves out all amounts but PCPU's. The writer checks no other, and real hosts all differ a
    little in memory.
    """
    inventories = dict(contents.inventories or ())
    return frozenset(inventories), inventories.get(PCPU), contents.cpus, _is_sharing(contents)


def _taken(connection: sa.Connection, uuids: Iterable[str]) -> set[str]:
    """Return those of the uuids that some provider has."""
    statement = sa.select(providers.c.uuid).where(providers.c.uuid.in_(KEYS))
    return {uuid for (uuid,) in rows_for(connection, statement, uuids)}


def _insert_providers(
    connection: sa.Connection, new: Sequence[ProviderSpec], uuids: Mapping[str, str]
) -> dict[str, int]:
    """Insert the providers without contents, level by level, and return their ids by name."""
    ids: dict[str, int] = {}
    numbered = sa.select(providers.c.name, providers.c.id).where(providers.c.name.in_(KEYS))
    inserting = sa.insert(providers).values(generation=0, created_at=timestamps.now(connection))
    by_depth = sorted(new, key=lambda each: each.depth)
    for _, level in itertools.groupby(by_depth, key=lambda each: each.depth):
        rows = {
            each.name: {
                "uuid": uuids[each.name],
                "name": each.name,
                "parent_id": ids[each.parent] if each.parent else None,
                "root_id": ids.get(each.host, 0),
            }
            for each in level
        }
        connection.execute(inserting, list(rows.values()))
        ids.update(map(tuple, rows_for(connection, numbered, rows)))
    if roots := [ids[each.name] for each in new if each.parent is None]:
        run_for(connection, _UPDATE_PROVIDERS.values(root_id=providers.c.id), roots)
        add_trees(connection, roots)
    return ids


def _copy_statement(table: sa.Table, source_id: int) -> sa.Executable:
    """Return an INSERT ... SELECT that copies one provider's rows to the providers in KEYS."""
    source = table.alias("source")
    own = {"provider_id": providers.c.id, "root_id": providers.c.root_id}
    rows = (
        sa.select(*(own.get(column.name, column) for column in source.c))
        .join_from(providers, source, source.c.provider_id == source_id)
        .where(providers.c.id.in_(KEYS))
    )
    return sa.insert(table).from_select(list(table.c), rows)


def _set_own_amounts(
    connection: sa.Connection,
    first: ProviderSpec,
    others: list[ProviderSpec],
    ids: Mapping[str, int],
) -> None:
    """Correct the copied inventories wherever a provider's own differ from those of `first`."""
    copied = first.contents.inventories or frozenset()
    rows = [
        dataclasses.asdict(own)
        | {"capacity": own.capacity, "provider": ids[each.name], "name": kind}
        for each in others
        for kind, own in (each.contents.inventories or frozenset()) - copied
    ]
    if rows:
        connection.execute(records.UPDATE_INVENTORY, rows)


def _require_distinct_cpus(
    connection: sa.Connection, new: Sequence[ProviderSpec], ids: Mapping[str, int]
) -> None:
    """Raise Conflict if a CPU id repeats within a tree, checking each distinct layout once.

    It is the one rule that spans a tree, so copied rows could break it.
    """
    by_host = defaultdict(list)
    for each in new:
        if each.contents.cpus:
            by_host[each.host].append(each)
    layouts = {tuple(each.contents.cpus for each in tree): tree[-1] for tree in by_host.values()}
    for last in layouts.values():
        with error_context(f"{last.place}.cpus", last.name):
            cpus.require_distinct(connection, ids[last.host])
