"""Workers catch up by trees' times and shards' checksums, and searches get more indexes."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_INDEXES = {
    "ix_trees_written_at": ("trees", ["written_at"]),
    "ix_provider_states_outage": (
        "provider_states",
        ["is_root", "enabled", "missing", "alive_until", "provider_id"],
    ),
    "ix_inventories_resource_class_root_id": ("inventories", ["resource_class", "root_id"]),
    "ix_provider_aggregates_aggregate_root_id": ("provider_aggregates", ["aggregate", "root_id"]),
}
_PARTIAL_ON_POSTGRESQL = {"inventories": "resource_class", "provider_aggregates": "aggregate"}
_DROPPED_INDEXES = {"ix_provider_states_is_root": "provider_states"}


def _has_index(table: str, name: str) -> bool:
    return sa.inspect(op.get_bind()).has_index(table, name)


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    if "written_at" not in (e["name"] for e in sa.inspect(op.get_bind()).get_columns("trees")):
        written_at = sa.Column("written_at", sa.BigInteger, nullable=False, server_default="0")
        op.add_column("trees", written_at)
    for name, (table, columns) in _INDEXES.items():
        if not _has_index(table, name):
            op.create_index(name, table, columns)
    for name, table in _DROPPED_INDEXES.items():
        if _has_index(table, name):
            op.drop_index(name, table)
    if op.get_bind().dialect.name == "postgresql":
        for table, column in _PARTIAL_ON_POSTGRESQL.items():
            op.drop_index(name := f"ix_{table}_{column}_sharing", table)
            op.create_index(name, table, [column, "sharing"], postgresql_where=sa.text("sharing"))
    # `db sync` then stores every tree anew, which fills the shards.
    op.execute("UPDATE trees SET tree_revision = 0, totals = NULL, fingerprint = NULL")
    op.drop_table("shards", if_exists=True)
    op.create_table(
        "shards",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("checksum", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_nopad_bin",
    )
