"""The events of providers, found by comparing each one before and after a transaction.

So a route, a report and a fleet file all give the same events, and none if nothing differs.
"""

import functools
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.driver import Prepared
from placement.db.sql.batches import KEYS, batches
from placement.db.sql.conditions import ONE, ZERO
from placement.db.tables import cpus, inventories, provider_states, providers
from placement.db.tree_rows import concatenated
from placement.model.events.records import Event, Kind, State, Subject
from placement.model.fleet.cpus import format_cpu_list
from placement.model.fleet.providers import INVENTORY_FIELDS
from placement.model.fleet.states import Switch

_FIELDS = (*INVENTORY_FIELDS, "capacity")


def _name_of(provider_id: sa.ColumnElement[int]) -> sa.ScalarSelect[str]:
    relative = providers.alias()
    return sa.select(relative.c.name).where(relative.c.id == provider_id).scalar_subquery()


_members = tables.provider_aggregates
_pool = (
    sa.select(tables.pools.c.name)
    .join_from(_members, tables.pools, tables.pools.c.aggregate == _members.c.aggregate)
    .where(_members.c.provider_id == providers.c.id)
)
_flags = (sa.case((each, ONE), else_=ZERO) for each in cpus.c["reserved", "missing"])
_PROVIDERS = Prepared(
    sa.select(
        *providers.c["id", "uuid", "name", "generation"],
        *map(_name_of, providers.c["root_id", "parent_id"]),
        concatenated(cpus, "cpu", "core", *_flags),
        concatenated(tables.provider_traits, "trait"),
        concatenated(tables.provider_aggregates, "aggregate"),
        _pool.limit(1).scalar_subquery(),
        *provider_states.c["enabled", "reasons", "missing"],
    )
    .outerjoin_from(providers, provider_states)
    .where(providers.c.id.in_(KEYS))
)
_INVENTORIES = Prepared(
    sa.select(*inventories.c["provider_id", "resource_class", *_FIELDS]).where(
        inventories.c.provider_id.in_(KEYS)
    )
)


class Described(NamedTuple):
    subject: Subject
    host: str
    generation: int
    states: Mapping[Kind, Mapping[str, Any]]  # by the kind of event that a change of each is


def read(connection: sa.Connection, ids: Sequence[int]) -> dict[int, Described]:
    """Return those of the providers that exist, in the order of their ids."""
    rows = sorted(_INVENTORIES.rows_for(connection, ids))
    by_provider = {
        key: {name: dict(zip(_FIELDS, values, strict=True)) for _, name, *values in own}
        for key, own in itertools.groupby(rows, operator.itemgetter(0))
    }
    found = {}
    for row in sorted(_PROVIDERS.rows_for(connection, ids)):
        key, uuid, name, generation, host, parent, cpu_text, *rest = row
        own = {"name": name, "parent": parent, "cpus": cpu_text and _cpus(cpu_text)}
        states = _states(own, by_provider.get(key, {}), *rest)
        found[key] = Described(Subject(name, uuid), host, generation, states)
    return found


def since(connection: sa.Connection, before: Mapping[int, Described | None]) -> Iterator[Event]:
    """Yield the events that lead from these providers to the present ones."""
    for some in batches(before):
        present = read(connection, some)
        for key in some:
            old, new = before[key], present.get(key)
            if old and not (new and new.subject.uuid == old.subject.uuid):
                yield Event(Kind.PROVIDER_DELETED, old.subject, _whole(old), None, [old.host])
                old = None
            if new:
                yield from _changes(key, old, new)


def _changes(key: int, old: Described | None, new: Described) -> Iterator[Event]:
    if old is None:
        own = new.states[Kind.PROVIDER_CHANGED]
        yield Event(Kind.PROVIDER_CREATED, new.subject, None, own, [new.host])
        old = new._replace(states=_states(own, {}))
    for kind, after in new.states.items():
        if (before := old.states[kind]) != after:
            trait_key = (key, new.generation) if kind is Kind.TRAITS_CHANGED else None
            yield Event(kind, new.subject, before, after, {old.host, new.host}, trait_key=trait_key)


def _states(
    own: Mapping[str, Any],
    by_class: Mapping[str, Any],
    traits: str | None = None,
    aggregates: str | None = None,
    pool: str | None = None,
    *status: Any,
) -> dict[Kind, Mapping[str, Any]]:
    return {
        Kind.PROVIDER_CHANGED: own,
        Kind.INVENTORY_CHANGED: by_class,
        Kind.TRAITS_CHANGED: {"traits": _names(traits)},
        Kind.AGGREGATES_CHANGED: {"aggregates": _names(aggregates), "pool": pool},
        Kind.STATUS_CHANGED: _status(*status),
    }


def _whole(old: Described) -> State:
    own, by_class, traits, aggregates, status = old.states.values()
    return {**own, "inventories": by_class, **traits, **aggregates, "status": status}


# Fleets are uniform, so most providers can share these parsed values with many others.
@functools.lru_cache(maxsize=512)
def _names(text: str | None) -> Sequence[str]:
    return sorted(text.split(",")) if text else []


@functools.lru_cache(maxsize=512)
def _cpus(text: str) -> Mapping[str, Any]:
    rows = [tuple(map(int, row.split())) for row in text.split(",")]
    by_core = itertools.groupby(sorted(rows, key=operator.itemgetter(1)), operator.itemgetter(1))
    return {
        "cores": [format_cpu_list(row[0] for row in own) for _, own in by_core],
        "reserved": format_cpu_list(cpu for cpu, _, is_reserved, _ in rows if is_reserved),
        "offline": format_cpu_list(cpu for cpu, *_, is_offline in rows if is_offline),
    }


@functools.lru_cache(maxsize=64)
def _status(
    enabled: bool | None = None, reasons: str | None = None, missing: bool | None = None
) -> Mapping[str, Any]:
    switch = Switch() if enabled is None else Switch.from_stored(bool(enabled), reasons)
    said = list(filter(None, switch.reasons))
    return {"enabled": switch.enabled, "reasons": said, "missing": bool(missing)}
