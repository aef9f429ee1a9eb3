"""Consumers keep their request, gang and name, and reservations their request."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0008"
down_revision = "0007"

_LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def _has(table: str, column: str) -> bool:
    return column in (each["name"] for each in sa.inspect(op.get_bind()).get_columns(table))


def _drop_older_agents() -> None:
    """Leave the reporter as the one sign that an agent of the first release wrote a host last."""
    if _has("provider_states", "has_older_agent"):
        op.execute(
            "UPDATE provider_states SET reporter = 'machine-' "
            "WHERE has_older_agent AND reporter IS NULL"
        )
        with op.batch_alter_table("provider_states") as batch:  # SQLite 3.34 cannot drop a column
            batch.drop_column("has_older_agent")


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    _drop_older_agents()
    for table, name, kind in (
        ("consumers", "name", _text(255)),
        ("consumers", "gang", _text(36)),
        ("consumers", "request", _LONG_TEXT),
        ("consumers", "gang_request", _text(36)),
        ("reservations", "request", _LONG_TEXT),
        ("reservations", "gang", _text(36)),
    ):
        if not _has(table, name):
            op.add_column(table, sa.Column(name, kind))
    for table, name in ("consumers", "name"), ("consumers", "gang"), ("reservations", "gang"):
        index, is_set = f"ix_{table}_{name}", sa.text(f"{name} IS NOT NULL")
        if not sa.inspect(op.get_bind()).has_index(table, index):
            op.create_index(index, table, [name], postgresql_where=is_set, sqlite_where=is_set)
    op.create_table(
        "gang_requests",
        sa.Column("uuid", _text(36), nullable=False),
        sa.Column("gang", _text(36), nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("rules", _LONG_TEXT, nullable=False),
        sa.Column("request", _LONG_TEXT, nullable=False),
        sa.PrimaryKeyConstraint("uuid"),
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_nopad_bin",
        if_not_exists=True,
    )
