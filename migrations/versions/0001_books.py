"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


UUID, NAME = _text(36), _text(255)
LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
BIG_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _create(name: str, *parts: sa.schema.SchemaItem, clustered: bool = False) -> None:
    op.create_table(
        name,
        *parts,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_nopad_bin",
        sqlite_with_rowid=not clustered,
    )


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _optional(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in kinds.items()]


def _timestamps() -> list[sa.Column[Any]]:
    return [*_required(created_at=sa.DateTime), sa.Column("updated_at", sa.DateTime)]


def upgrade() -> None:
    for vocabulary in ("resource_classes", "traits"):
        _create(
            vocabulary,
            *_required(id=sa.Integer, name=NAME),
            *_timestamps(),
            sa.PrimaryKeyConstraint("id"),
            sa.UniqueConstraint("name"),
        )
    _create(
        "providers",
        *_required(id=sa.Integer, uuid=UUID, name=_text(200), generation=sa.BigInteger),
        sa.Column("parent_id", sa.Integer),
        *_required(root_id=sa.Integer),
        *_timestamps(),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("uuid"),
        sa.UniqueConstraint("name"),
        sa.ForeignKeyConstraint(["parent_id"], ["providers.id"]),
        sa.Index(None, "parent_id"),
        sa.Index(None, "root_id"),
    )
    _create(
        "trees",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        *_required(revision=sa.BigInteger),
        sa.ForeignKeyConstraint(["id"], ["providers.id"]),
    )
    _create(
        "inventories",
        *_required(
            provider_id=sa.Integer,
            resource_class=NAME,
            root_id=sa.Integer,
            sharing=sa.Boolean,
            total=sa.Integer,
            reserved=sa.Integer,
            min_unit=sa.Integer,
            max_unit=sa.Integer,
            step_size=sa.Integer,
            allocation_ratio=sa.Double,
            capacity=sa.BigInteger,
            used=sa.BigInteger,
        ),
        *_timestamps(),
        sa.PrimaryKeyConstraint("provider_id", "resource_class"),
        sa.ForeignKeyConstraint(["provider_id"], ["providers.id"]),
        sa.ForeignKeyConstraint(["resource_class"], ["resource_classes.name"], onupdate="CASCADE"),
        sa.Index(None, "root_id", "resource_class"),
        sa.Index(None, "resource_class", "sharing"),
        clustered=True,
    )
    _create(
        "provider_traits",
        *_required(provider_id=sa.Integer, trait=NAME, root_id=sa.Integer),
        sa.PrimaryKeyConstraint("provider_id", "trait"),
        sa.ForeignKeyConstraint(["provider_id"], ["providers.id"]),
        sa.ForeignKeyConstraint(["trait"], ["traits.name"]),
        sa.Index(None, "trait", "root_id"),
        clustered=True,
    )
    _create(
        "provider_aggregates",
        *_required(provider_id=sa.Integer, aggregate=UUID, root_id=sa.Integer, sharing=sa.Boolean),
        sa.PrimaryKeyConstraint("provider_id", "aggregate"),
        sa.ForeignKeyConstraint(["provider_id"], ["providers.id"]),
        sa.Index(None, "root_id", "aggregate"),
        sa.Index(None, "aggregate", "sharing"),
        clustered=True,
    )
    _create(
        "provider_states",
        sa.Column("provider_id", sa.Integer, primary_key=True, autoincrement=False),
        *_required(is_root=sa.Boolean, enabled=sa.Boolean),
        *_optional(reason=NAME, reporter=NAME, last_seen=sa.BigInteger, alive_until=sa.BigInteger),
        *_optional(waiting=NAME),
        sa.ForeignKeyConstraint(["provider_id"], ["providers.id"]),
        sa.Index(None, "is_root"),
    )
    _create(
        "trait_history",
        *_required(
            provider_id=sa.Integer, generation=sa.BigInteger, changed_at=sa.BigInteger, user_id=NAME
        ),
        *_optional(project_id=NAME),
        *_required(request_id=NAME, added=LONG_TEXT, removed=LONG_TEXT),
        sa.PrimaryKeyConstraint("provider_id", "generation"),
        sa.ForeignKeyConstraint(["provider_id"], ["providers.id"]),
    )
    _create(
        "consumers",
        *_required(id=BIG_ID, uuid=UUID, project_id=NAME, user_id=NAME),
        sa.Column("consumer_type", NAME),
        *_required(generation=sa.BigInteger),
        *_timestamps(),
        *_optional(
            ttl=sa.Integer, expires_at=sa.BigInteger, request_digest=_text(64), placement=LONG_TEXT
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("uuid"),
        sa.Index(None, "expires_at"),
        sa.Index(None, "project_id", "user_id"),
    )
    _create(
        "allocations",
        *_required(
            consumer_id=BIG_ID,
            provider_id=sa.Integer,
            resource_class=NAME,
            amount=sa.Integer,
            created_at=sa.DateTime,
        ),
        sa.PrimaryKeyConstraint("consumer_id", "provider_id", "resource_class"),
        sa.ForeignKeyConstraint(["consumer_id"], ["consumers.id"]),
        sa.ForeignKeyConstraint(
            ["provider_id", "resource_class"],
            ["inventories.provider_id", "inventories.resource_class"],
            onupdate="CASCADE",
        ),
        sa.Index(None, "provider_id", "resource_class"),
        clustered=True,
    )
    _create(
        "cpus",
        *_required(provider_id=sa.Integer, cpu=sa.Integer, core=sa.Integer, reserved=sa.Boolean),
        *_optional(consumer_id=BIG_ID),
        sa.PrimaryKeyConstraint("provider_id", "cpu"),
        sa.ForeignKeyConstraint(["provider_id"], ["providers.id"]),
        sa.ForeignKeyConstraint(["consumer_id"], ["consumers.id"]),
        sa.CheckConstraint("consumer_id IS NULL OR NOT reserved", name="ck_cpus_reserved_is_free"),
        sa.Index(None, "consumer_id"),
        clustered=True,
    )
    _create(
        "pools",
        *_required(
            name=NAME,
            aggregate=UUID,
            hosts=LONG_TEXT,
            host_count=sa.Integer,
            cpu_manager_policy=NAME,
        ),
        *_optional(
            kube_reserved_cpu=NAME,
            system_reserved_cpu=NAME,
            reserved_cpus=NAME,
            topology_policy=NAME,
        ),
        sa.PrimaryKeyConstraint("name"),
        sa.UniqueConstraint("aggregate"),
    )
    _create(
        "pool_hosts",
        *_required(host=_text(200), pool=NAME),
        sa.PrimaryKeyConstraint("host"),
        sa.ForeignKeyConstraint(["pool"], ["pools.name"]),
        sa.Index(None, "pool"),
        clustered=True,
    )
    _create(
        "named_locks",
        *_required(name=NAME, revision=sa.BigInteger),
        sa.PrimaryKeyConstraint("name"),
    )
    _create(
        "tokens",
        *_required(id=sa.Integer, digest=_text(64), name=NAME, roles=NAME),
        sa.Column("project_id", NAME),
        *_required(created_at=sa.DateTime),
        *_optional(revoked_at=sa.DateTime, hosts=LONG_TEXT),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
