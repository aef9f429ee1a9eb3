"""Leaving to a host's agent what it reports, so that a file and an agent never undo each other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import provider_states, providers, reports
from placement.model.descriptions.applying import Contents, ProviderSpec
from placement.model.descriptions.pools import EXPORT_PREFIX
from placement.model.descriptions.reports import (
    ClassRecord,
    Record,
    Stage,
    allowed_settings,
    is_export_aggregate,
)
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.hardware import MEMORY_MB, SWITCH_INFIX, is_switch
from placement.model.fleet.providers import Inventory
from placement.service.provider_side import records
from placement.service.provider_side.applying.present import Present

_RECORDS = (
    sa.select(*providers.c["name", "reported_name"], reports.c.record, provider_states.c.reporter)
    .join_from(providers, reports)
    .outerjoin(provider_states, provider_states.c.provider_id == providers.c.root_id)
    .where(providers.c.name.in_(KEYS))
)
_parent = providers.alias("parent")
_SWITCHES = (
    sa.select(*providers.c["name", "reported_name"], _parent.c.name)
    .join_from(providers, _parent, _parent.c.id == providers.c.parent_id)
    .where(providers.c.root_id.in_(KEYS), providers.c.reported_name.contains(SWITCH_INFIX))
)


def records_of(connection: sa.Connection, names: Iterable[str]) -> dict[str, Record]:
    """Return the records of those of the named providers that an agent looks after.

    A host has an agent for as long as it has a heartbeat, even one that has run out.
    """
    return {
        name: records.parse(text)
        for name, reported_name, text, reporter in rows_for(connection, _RECORDS, names)
        if reporter or (reported_name or "").startswith(EXPORT_PREFIX)
    }


def with_agents_switches(
    connection: sa.Connection,
    described: Sequence[ProviderSpec],
    found: Mapping[str, Present],
    by_agents: Mapping[str, Record],
) -> list[ProviderSpec]:
    """Return the descriptions with the stored parent, where only reported PCIe switches differ."""
    moved = {e.name for e in described if e.name in by_agents and e.parent != found[e.name].parent}
    rows = rows_for(connection, _SWITCHES, {found[name].root_id for name in moved})
    above = {name: parent for name, reported_name, parent in rows if is_switch(reported_name)}

    def past_switches(name: str | None) -> str | None:
        return past_switches(above[name]) if name in above else name

    return [
        replace(each, parent=found[each.name].parent)
        if each.name in moved
        and past_switches(each.parent) == past_switches(found[each.name].parent)
        else each
        for each in described
    ]


def with_agents_parts(wanted: Contents, now: Contents, record: Record) -> Contents:
    """Return `wanted` with the agent's traits, totals, CPU ids and exports as they are now."""
    if wanted.traits is not None:
        wanted = replace(wanted, traits=wanted.traits | (record.traits & (now.traits or set())))
    if wanted.aggregates is not None:
        own = {each for each in wanted.aggregates if not is_export_aggregate(each)}
        mounted = frozenset(filter(is_export_aggregate, now.aggregates or ()))
        wanted = replace(wanted, aggregates=mounted | own)
    if wanted.inventories is not None:
        inventories = dict(wanted.inventories)
        for name, stored in now.inventories or ():
            if last := record.classes.get(name):
                unlisted = stored if record.withdraws(name) else Inventory(stored.total)
                given = inventories.setdefault(name, unlisted)
                if last.stage is not Stage.UNREPORTED:
                    inventories[name] = _with_agents_amounts(name, given, stored, last)
        wanted = replace(wanted, inventories=frozenset(inventories.items()))
    return replace(wanted, cpus=None) if PCPU in record.classes else wanted


def _with_agents_amounts(
    name: str, given: Inventory, stored: Inventory, last: ClassRecord
) -> Inventory:
    """Return a file's inventory with the stored total, and with what the agent reserves.

    A file's `reserved` includes the agent's part, as an export writes it. But huge pages come and
    go, so for memory an amount that cannot include them, or is the one from before, adds to them.
    """
    is_extra = given.reserved < last.reserved or given.reserved == last.settings.reserved
    extra = given.reserved if name == MEMORY_MB and is_extra else given.reserved - last.reserved
    settings = allowed_settings(name, replace(given, reserved=max(extra, 0)))
    return (
        replace(last, total=stored.total, settings=settings).inventory
        if given != stored
        else stored
    )


def overruled(wanted: Contents, now: Contents, record: Record) -> Iterator[str]:
    """Yield a line for each thing that the file says and the agent's report contradicts."""
    stored = dict(now.inventories or ())
    for name, given in sorted(wanted.inventories or (), key=lambda item: item[0]):
        if record.withdraws(name):
            yield f"{name}: not offered, since the agent finds none"
        elif name in record.classes and given.total != stored.get(name, given).total:
            yield f"{name} total: stays {stored[name].total}, and is not {given.total}"
    if PCPU in record.classes and wanted.cpus not in (None, now.cpus):
        yield "cpus: stay as the agent reports them"
