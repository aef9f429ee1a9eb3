"""Preemptible claims, the holds of claims that wait for them, and what a project may borrow."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0014"
down_revision = "0013"

_LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    _add_tables()
    stored = sa.inspect(op.get_bind())
    for table, column in (
        ("consumers", sa.Column("preemptible", sa.Boolean)),
        ("consumers", sa.Column("hold", _text(36))),
        ("past_claims", sa.Column("preemptible", sa.Boolean)),
        ("quotas", sa.Column("borrow", sa.BigInteger)),
        ("quotas", sa.Column("preemptible", sa.BigInteger, nullable=False, server_default="0")),
    ):
        if column.name not in (each["name"] for each in stored.get_columns(table)):
            op.add_column(table, column)
    with op.batch_alter_table("quotas", table_kwargs={"sqlite_with_rowid": False}) as batch:
        batch.alter_column("most", existing_type=sa.BigInteger, nullable=True)
    is_set = sa.text("preemptible IS NOT NULL")
    for table, columns, where in (
        ("consumers", ["preemptible", "hold"], is_set),
        ("holds", ["expires_at"], None),
        ("waiters", ["hold"], None),
        ("waiters", ["gang"], None),
        ("hold_amounts", ["provider_id", "resource_class"], None),
    ):
        if not stored.has_index(table, name := "_".join(["ix", table, *columns])):
            op.create_index(name, table, columns, postgresql_where=where, sqlite_where=where)


def _add_tables() -> None:
    tables: list[tuple[Any, ...]] = [
        (
            "holds",
            sa.Column("uuid", _text(36), primary_key=True),
            sa.Column("ready_at", sa.BigInteger, nullable=False),
            sa.Column("expires_at", sa.BigInteger, nullable=False),
            sa.Column("cancelled", sa.Boolean, nullable=False, server_default="0"),
            sa.Column("victims", _LONG_TEXT, nullable=False),
            sa.Column("charges", _LONG_TEXT, nullable=False),
        ),
        (
            "waiters",
            sa.Column("consumer", _text(36), primary_key=True),
            sa.Column("hold", _text(36), nullable=False),
            sa.Column("project_id", _text(255), nullable=False),
            sa.Column("user_id", _text(255), nullable=False),
            sa.Column("request_digest", _text(64), nullable=False),
            sa.Column("host_id", sa.Integer, nullable=False),
            sa.Column("gang", _text(36)),
        ),
        (
            "hold_amounts",
            sa.Column("hold", _text(36), primary_key=True),
            sa.Column("provider_id", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("resource_class", _text(255), primary_key=True),
            sa.Column("amount", sa.BigInteger, nullable=False),
            sa.Column("awaited", sa.BigInteger, nullable=False),
            sa.Column("tree_kind", sa.BigInteger, nullable=False),
            sa.ForeignKeyConstraint(
                ["provider_id", "resource_class"],
                ["inventories.provider_id", "inventories.resource_class"],
                name="fk_hold_amounts_inventories",
            ),
        ),
    ]
    for name, *parts in tables:
        op.create_table(
            name,
            *parts,
            mysql_engine="InnoDB",
            mysql_charset="utf8mb4",
            mysql_collate="utf8mb4_nopad_bin",
            sqlite_with_rowid=False,
            if_not_exists=True,
        )
