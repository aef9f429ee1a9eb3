"""Reading CPU ids: a provider's cores, and those that consumers hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from placement.db.sql import availability
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import consumers, cpus, providers
from placement.model.fleet.cpus import CpuTopology, cores_of
from placement.service.reads.providers import get_provider

Held = dict[str, dict[str, list[Any]]]  # rows of `cpus`, by consumer uuid and then provider uuid

_WITH_HOLDER = (
    sa.select(*cpus.c["cpu", "core", "reserved", "missing"], consumers.c.uuid)
    .add_columns(availability.CPU_IS_LISTED.label("is_listed"))
    .order_by(cpus.c.cpu)
)
_OF_CONSUMERS = (
    sa.select(consumers.c.uuid, providers.c.uuid, *cpus.c["cpu", "core", "cache"])
    .select_from(consumers.join(cpus).join(providers))
    .where(consumers.c.uuid.in_(KEYS))
)


def held_by(connection: sa.Connection, consumer_uuids: Iterable[str]) -> Held:
    """Return the CPU ids that the consumers hold. Those that hold none are left out."""
    found: Held = {}
    for row in rows_for(connection, _OF_CONSUMERS, consumer_uuids):
        found.setdefault(row[0], {}).setdefault(row[1], []).append(row)
    return found


def topology(connection: sa.Connection, uuid: str) -> CpuTopology:
    """Return a provider's cores, its reserved CPUs, and the CPUs of each consumer."""
    provider = get_provider(connection, uuid)
    own = _WITH_HOLDER.outerjoin_from(cpus, consumers).where(cpus.c.provider_id == provider.id)
    rows = connection.execute(own).all()
    assigned = defaultdict(list)
    for row in rows:
        if row.uuid:
            assigned[row.uuid].append(row.cpu)
    cores, reserved, offline = layout_of(rows)
    return CpuTopology(provider.generation, cores, reserved, dict(assigned), offline)


def layout_of(rows: Sequence[Any]) -> tuple[list[list[int]], list[int], list[int]]:
    """Return the cores and the reserved ones of the CPUs that are listed, and all offline CPUs."""
    listed = [row for row in rows if row.is_listed]
    reserved = [row.cpu for row in listed if row.reserved]
    return cores_of(listed), reserved, [row.cpu for row in rows if row.missing]
