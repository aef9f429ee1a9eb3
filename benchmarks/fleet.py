"""Writes a synthetic fleet in the tables of OpenStack Placement, for `db import` to read."""

import random
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import orjson
import os_resource_classes
import os_traits
import sqlalchemy as sa

from placement.db.connection import engines
from placement.db.connection.database import Database
from placement.db.tables import consumers
from placement.service.moving import bulk
from tests.support.storage.openstack_database import metadata

# In an order that satisfies the foreign keys.
_COLUMNS = {
    "resource_classes": "id name",
    "traits": "id name",
    "projects": "id external_id",
    "users": "id external_id",
    "placement_aggregates": "id uuid",
    "resource_providers": "id uuid name generation root_provider_id parent_provider_id",
    "inventories": "resource_provider_id resource_class_id total reserved min_unit max_unit "
    "step_size allocation_ratio",
    "resource_provider_traits": "resource_provider_id trait_id",
    "resource_provider_aggregates": "resource_provider_id aggregate_id",
    "consumers": "id uuid project_id user_id generation",
    "allocations": "consumer_id resource_provider_id resource_class_id used",
}
_NUMBERED = [table for table, columns in _COLUMNS.items() if columns.startswith("id ")]
# Stand-ins for the indexes of the real schema.
_INDEXES = [
    *((table, "id") for table in _NUMBERED),
    ("consumers", "uuid"),
    ("allocations", "consumer_id"),
    ("allocations", "resource_provider_id, resource_class_id"),
    ("inventories", "resource_provider_id, resource_class_id"),
]
_CREATED = "2026-01-01 00:00:00"
_FIRST_CUSTOM_CLASS = 10_000
_ROWS_PER_FLUSH = 20_000
_ROWS_PER_UPDATE = 900


@dataclass(frozen=True, slots=True)
class Inventory:
    total: int
    reserved: int = 0
    min_unit: int = 1
    max_unit: int = 2**31 - 1
    step_size: int = 1
    allocation_ratio: float = 1.0


@dataclass(frozen=True, slots=True)
class Provider:
    id: int
    uuid: str
    root_id: int


class Fleet:
    """Rows go to the database as they are made. A shape and a size always give the same fleet."""

    def __init__(self, connection: sa.Connection) -> None:
        self.random = random.Random(0)
        self.hosts: list[str] = []  # uuids
        self.pools: list[str] = []
        self.rows: Counter[str] = Counter()  # by table
        self.requests: dict[str, list[int]] = defaultdict(list)  # consumers' ids, by their JSON
        self._connection = connection
        self._pending: dict[str, list[bulk.Row]] = {table: [] for table in _COLUMNS}
        self._ids: dict[tuple[str, str], int] = {}
        for number, name in enumerate(os_resource_classes.STANDARDS):
            self._name("resource_classes", name, number)
        for name in sorted(os_traits.get_traits()):
            self._id_of("traits", name)

    def host(self, name: str, **parts: Any) -> Provider:
        """A root provider. `parts` are as for `provider`."""
        host = self.provider(name, None, **parts)
        self.hosts.append(host.uuid)
        return host

    def sharing_provider(
        self, name: str, aggregate: str, **inventories: int | Inventory
    ) -> Provider:
        """A provider that shares with the hosts in `aggregate`."""
        traits = [os_traits.MISC_SHARES_VIA_AGGREGATE]
        shared = self.provider(name, None, traits, [aggregate], **inventories)
        self.pools.append(shared.uuid)
        return shared

    def provider(
        self,
        name: str,
        parent: Provider | None,
        traits: Iterable[str] = (),
        aggregates: Iterable[str] = (),
        **inventories: int | Inventory,
    ) -> Provider:
        own = self.rows["resource_providers"] + 1
        made = Provider(own, self.uuid(), parent.root_id if parent else own)
        self._add("resource_providers", own, made.uuid, name, 1, made.root_id, parent and parent.id)
        for resource_class, each in inventories.items():
            s = each if isinstance(each, Inventory) else Inventory(each)
            fields = s.total, s.reserved, s.min_unit, s.max_unit, s.step_size, s.allocation_ratio
            self._add("inventories", own, self._id_of("resource_classes", resource_class), *fields)
        for trait in traits:
            self._add("resource_provider_traits", own, self._id_of("traits", trait))
        for aggregate in aggregates:
            aggregate_id = self._id_of("placement_aggregates", aggregate)
            self._add("resource_provider_aggregates", own, aggregate_id)
        return made

    def consumer(self, provider: Provider, **amounts: int) -> None:
        self.claim({provider: amounts})

    def claim(
        self, held: Mapping[Provider, Mapping[str, int]], request: Mapping[str, Any] | None = None
    ) -> None:
        """A consumer of several providers. `request` is for `store_requests`."""
        consumer = self.uuid()
        owner = self._id_of("projects", "project"), self._id_of("users", "user")
        self._add("consumers", self.rows["consumers"] + 1, consumer, *owner, 1)
        for provider, amounts in held.items():
            for resource_class, amount in amounts.items():
                class_id = self._id_of("resource_classes", resource_class)
                self._add("allocations", consumer, provider.id, class_id, amount)
        if request:
            self.requests[orjson.dumps(request).decode()].append(self.rows["consumers"])

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def flush(self) -> None:
        for table, rows in self._pending.items():
            if rows:
                columns = [*_COLUMNS[table].split(), "created_at"]
                bulk.insert(self._connection, metadata.tables[table], columns, rows)
                rows.clear()

    def _id_of(self, table: str, name: str) -> int:
        if (table, name) not in self._ids:
            first = _FIRST_CUSTOM_CLASS if table == "resource_classes" else 1
            self._name(table, name, first + self.rows[table])
        return self._ids[table, name]

    def _name(self, table: str, name: str, number: int) -> None:
        self._ids[table, name] = number
        self._add(table, number, name)

    def _add(self, table: str, *values: Any) -> None:
        self.rows[table] += 1
        self._pending[table].append((*values, _CREATED))
        if len(self._pending[table]) >= _ROWS_PER_FLUSH:
            self.flush()


Shape = Callable[[Fleet, int], None]  # adds that many hosts


def write(url: str, shape: Shape, hosts: int) -> Fleet:
    """Fill a database that OpenStack Placement has synced, or one that has no tables yet."""
    engine = sa.create_engine(engines.parse_url(url), poolclass=sa.NullPool)
    bare = not sa.inspect(engine).get_table_names()
    with engine.begin() as connection:
        if bare:
            metadata.create_all(connection)
        if engine.name == "mysql":
            connection.exec_driver_sql("SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'")  # VCPU's id is 0
        fleet = Fleet(connection)
        shape(fleet, hosts)
        fleet.flush()
        if bare:
            for number, (table, columns) in enumerate(_INDEXES):
                connection.exec_driver_sql(f"CREATE INDEX ix_{number} ON {table} ({columns})")
        elif engine.name == "postgresql":
            for table in _NUMBERED:
                sequence = f"pg_get_serial_sequence('{table}', 'id')"
                connection.exec_driver_sql(f"SELECT setval({sequence}, max(id)) FROM {table}")
    bulk.analyze(engine, [metadata.tables[table] for table in _COLUMNS])
    return fleet


def store_requests(database: Database, fleet: Fleet) -> None:
    """Give imported consumers their requests, which is far quicker than scheduling each."""

    def update(connection: sa.Connection) -> None:
        for request, ids in fleet.requests.items():
            for at in range(0, len(ids), _ROWS_PER_UPDATE):
                chosen = consumers.c.id.in_(ids[at : at + _ROWS_PER_UPDATE])  # an import keeps ids
                connection.execute(sa.update(consumers).where(chosen).values(request=request))

    if fleet.requests:
        database.write(update)
        bulk.analyze(database.writer, [consumers])
