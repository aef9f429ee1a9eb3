"""What fleet files have set, several reasons for a status, and the stand-ins of migrations."""

import json

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0007"
down_revision = "0006"

_LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
# Servers from before this revision read no fence. Each of their writes, and their health check,
# names one of these columns, and so fails once it has another name.
_RENAMED = (
    ("trees", "revision", "tree_revision"),
    ("named_locks", "name", "lock_name"),
    ("consumers", "held_since", "claimed_at"),
    ("provider_states", "waiting", "waiting_for"),
    ("resource_classes", "updated_at", "renamed_at"),
    ("traits", "updated_at", "renamed_at"),
)


def _has(table: str, column: str) -> bool:
    return column in (each["name"] for each in sa.inspect(op.get_bind()).get_columns(table))


def _add(table: str, column: sa.Column[str]) -> None:
    if not _has(table, column.name):
        op.add_column(table, column)


def _shut_out_unfenced_servers() -> None:
    for table, old, new in _RENAMED:
        if _has(table, old):
            op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    if sa.inspect(op.get_bind()).has_table("claim_history"):  # which their workers would trim
        op.rename_table("claim_history", "past_claims")


def _list_reasons() -> None:
    if not _has("provider_states", "reason"):
        return
    _add("provider_states", sa.Column("reasons", _LONG_TEXT))
    connection = op.get_bind()
    states = sa.table("provider_states", *map(sa.column, ("provider_id", "reason", "reasons")))
    given = connection.execute(sa.select(states).where(states.c.reason.is_not(None)))
    if rows := [{"id": each.provider_id, "reasons": json.dumps([each.reason])} for each in given]:
        connection.execute(
            sa.update(states).where(states.c.provider_id == sa.bindparam("id")), rows
        )
    with op.batch_alter_table("provider_states") as batch:  # SQLite 3.34 cannot drop a column
        batch.drop_column("reason")


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    _shut_out_unfenced_servers()
    _list_reasons()
    uuid = sa.String(36).with_variant(sa.String(36, collation="C"), "postgresql")
    _add("consumers", sa.Column("stands_in_for", uuid))
    index, is_set = "ix_consumers_stands_in_for", sa.text("stands_in_for IS NOT NULL")
    if not sa.inspect(op.get_bind()).has_index("consumers", index):
        op.create_index(
            index, "consumers", ["stands_in_for"], postgresql_where=is_set, sqlite_where=is_set
        )
    _add("pools", sa.Column("fleet_record", _LONG_TEXT))
    op.create_table(
        "fleet_records",
        sa.Column("provider_id", sa.Integer, sa.ForeignKey("providers.id"), nullable=False),
        sa.Column("record", _LONG_TEXT, nullable=False),
        sa.PrimaryKeyConstraint("provider_id"),
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_nopad_bin",
        if_not_exists=True,
    )
