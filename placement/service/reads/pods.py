"""Reading what consumers hold of one host, down to CPU ids, and how a kubelet names its GPUs."""

from collections.abc import Collection
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import allocations, consumers, cpus, inventories, past_claims, reports
from placement.model.requests.containers import CLUSTER_PREFIX, POD
from placement.model.search.trees import ProviderNode, Tree

_LATELY_MS = 120_000  # a kubelet's files name an ended pod for up to ten seconds
_HELD = (
    sa.select(*consumers.c["id", "uuid", "project_id", "preemptible"])
    .add_columns(*allocations.c["provider_id", "resource_class", "amount"], inventories.c.root_id)
    .select_from(consumers.join(allocations).join(inventories))
    .where(inventories.c.root_id.in_(KEYS), consumers.c.reservation.is_(None))
)
_PODS = (
    sa.select(*consumers.c["id", "uuid", "project_id", "user_id", "placement", "request"])
    .select_from(consumers.join(allocations).join(inventories))
    .where(inventories.c.root_id == sa.bindparam("root"))
    .where(consumers.c.consumer_type == POD, consumers.c.reservation.is_(None))
)
_ONLINE_CPUS = sa.select(
    *cpus.c["provider_id", "cpu", "core", "cache", "reserved", "consumer_id"]
).where(cpus.c.provider_id.in_(KEYS), cpus.c.missing == sa.false())
_RECORDS = sa.select(*reports.c["provider_id", "record"]).where(reports.c.provider_id.in_(KEYS))
_ENDED = sa.select(past_claims.c.consumer).where(
    past_claims.c.host == sa.bindparam("host"), past_claims.c.ended_at > NOW_MS - _LATELY_MS
)


def pods_on(connection: sa.Connection, tree: Tree) -> list[Any]:
    """Return the rows of the pods that have a claim on the host, the oldest first."""
    rows = set(connection.execute(_PODS, {"root": tree.root.id}))
    return sorted(each for each in rows if each.user_id.startswith(CLUSTER_PREFIX))


def holdings_on(connection: sa.Connection, root_ids: Collection[int]) -> list[Any]:
    """Return a row for each allocation of these trees, but for those of reservations' copies."""
    return rows_for(connection, _HELD, sorted(root_ids))


def online_cpus(connection: sa.Connection, trees: Collection[Tree]) -> list[Any]:
    recorded = (each.id for tree in trees for each in tree.providers if each.cores)
    return rows_for(connection, _ONLINE_CPUS, sorted(recorded))


def by_device_id(connection: sa.Connection, tree: Tree) -> dict[str, ProviderNode]:
    """Return the host's devices by what device plugins call them: a UUID or a PCI address."""
    devices = {each.id: each for each in tree.providers if each.location.pci_address}
    found = {each.location.pci_address or "": each for each in devices.values()}
    for provider_id, record in rows_for(connection, _RECORDS, devices):
        uuids = (each for each in orjson.loads(record)["gpu_ids"] if not each.isdecimal())
        found |= dict.fromkeys(uuids, devices[provider_id])
    return found


def ended_lately(connection: sa.Connection, host: str) -> set[str]:
    """Return the uuids of the consumers whose claims on the host have just ended or changed."""
    return set(connection.scalars(_ENDED, {"host": host}))
