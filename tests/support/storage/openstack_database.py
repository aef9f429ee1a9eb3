"""The tables of OpenStack Placement, and a small cloud in them."""

import uuid
from datetime import datetime

import sqlalchemy as sa

from placement.db.connection import engines

CREATED = datetime(2021, 3, 4, 5, 6, 7)
UPDATED = datetime(2022, 8, 9, 10, 11, 12)
VCPU, DISK_GB, GOLD = 0, 2, 10000
NUMA, HOST, POOL, CARD = 1, 2, 3, 7  # a child is older than its parent, as after a move
SHARES, FAST = 1, 2


def uuid_of(number):
    return str(uuid.UUID(f"abcdef{number:026d}"))


RACK, GUEST, UNTYPED = uuid_of(100), uuid_of(201), uuid_of(202)

metadata = sa.MetaData()  # without keys, so that the cloud can be damaged
_TEXT = {"uuid", "name", "external_id", "consumer_id"}
for _name, _columns in {
    "resource_classes": "id name",
    "traits": "id name",
    "placement_aggregates": "id uuid",
    "projects": "id external_id",
    "users": "id external_id",
    "consumer_types": "id name",
    "resource_providers": "id uuid name generation root_provider_id parent_provider_id",
    "resource_provider_traits": "resource_provider_id trait_id",
    "resource_provider_aggregates": "resource_provider_id aggregate_id",
    "inventories": "resource_provider_id resource_class_id total reserved min_unit max_unit "
    "step_size",
    "consumers": "id uuid project_id user_id generation consumer_type_id",
    "allocations": "consumer_id resource_provider_id resource_class_id used",
}.items():
    sa.Table(
        _name,
        metadata,
        *(sa.Column(c, sa.String(255) if c in _TEXT else sa.Integer) for c in _columns.split()),
        sa.Column("created_at", sa.DateTime, default=CREATED),
        sa.Column("updated_at", sa.DateTime),
        mysql_charset="utf8mb4",
    )
metadata.tables["inventories"].append_column(sa.Column("allocation_ratio", sa.Float))

CLOUD = {
    "resource_classes": [(VCPU, "VCPU"), (DISK_GB, "DISK_GB"), (GOLD, "CUSTOM_GOLD")],
    "traits": [(SHARES, "MISC_SHARES_VIA_AGGREGATE"), (FAST, "CUSTOM_FAST"), (3, "HW_FROM_LATER")],
    "placement_aggregates": [(1, RACK)],
    "projects": [(1, "project")],
    "users": [(1, "user")],
    "consumer_types": [(1, "INSTANCE")],
    "resource_providers": [
        (NUMA, uuid_of(NUMA), "numa", 4, None, HOST),
        (HOST, uuid_of(HOST), "hôte\t\\N 100% 🙂", 9, None, None, CREATED, UPDATED),
        (POOL, uuid_of(POOL), "pool", 2, POOL, None),
        (CARD, uuid_of(CARD), "card", 0, HOST, NUMA),
    ],
    "resource_provider_traits": [(POOL, SHARES), (CARD, FAST)],
    "resource_provider_aggregates": [(NUMA, 1), (POOL, 1)],
    "inventories": [
        (NUMA, VCPU, 12, 2, 1, 8, 1, CREATED, UPDATED, 0.7),
        (POOL, DISK_GB, 100, 0, 5, 90, 5, CREATED, None, 1.0),
        (CARD, GOLD, 1, 0, 1, 1, 1, CREATED, None, 1.5),
    ],
    "consumers": [(5, GUEST, 1, 1, 3, 1, CREATED, UPDATED), (6, UNTYPED, 1, 1, 1, None)],
    "allocations": [(GUEST, NUMA, VCPU, 6), (UNTYPED, NUMA, VCPU, 4), (GUEST, POOL, DISK_GB, 20)],
}


_FOREIGN_KEYS = {
    "resource_providers.root_provider_id": "resource_providers.id",
    "resource_providers.parent_provider_id": "resource_providers.id",
    "resource_provider_traits.resource_provider_id": "resource_providers.id",
    "resource_provider_traits.trait_id": "traits.id",
    "consumers.consumer_type_id": "consumer_types.id",
}


def _with_keys():
    keyed = sa.MetaData()
    sa.Table("alembic_version", keyed, sa.Column("version_num", sa.String(32), primary_key=True))
    for name, table in metadata.tables.items():
        columns = [
            sa.Column(
                c.name,
                c.type,
                *([sa.ForeignKey(key)] if (key := _FOREIGN_KEYS.get(str(c))) else []),
                unique=c.name in ("uuid", "name", "external_id"),
            )
            for c in table.c
            if c.name != "id"
        ]
        if not name.startswith("resource_provider_"):
            columns.append(sa.Column("id", sa.Integer, primary_key=True))
        sa.Table(name, keyed, *columns, mysql_charset="utf8mb4")
    return keyed


class OpenStackDatabase:
    def __init__(self, url, keys=False):
        """With `keys` it is as OpenStack Placement's `db sync` leaves it, ready for an export."""
        self.url = url
        self.engine = sa.create_engine(engines.parse_url(url), poolclass=sa.NullPool)
        (_with_keys() if keys else metadata).create_all(self.engine)
        if keys:
            self.run("INSERT INTO alembic_version VALUES ('a082b8bb98d0')")

    def select(self, query):
        with self.engine.connect() as connection:
            return sorted(connection.exec_driver_sql(query))

    def fill(self):
        """Hold CLOUD and nothing else."""
        with self.engine.begin() as connection:
            for table in metadata.tables.values():
                connection.execute(sa.delete(table))
        self.add(**CLOUD)
        return self

    def add(self, **rows_by_table):
        """Rows are tuples in the order of the columns, and may stop early."""
        with self.engine.begin() as connection:
            for name, rows in rows_by_table.items():
                table = metadata.tables[name]
                for row in rows:
                    connection.execute(
                        sa.insert(table), dict(zip(table.c.keys(), row, strict=False))
                    )

    def run(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)
