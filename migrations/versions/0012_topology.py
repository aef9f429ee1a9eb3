"""The topology, and maintenance windows of a domain."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0012"
down_revision = "0011"

_LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    for name, *columns in (
        (
            "topology",
            sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("revision", sa.BigInteger, nullable=False),
            sa.Column("levels", _LONG_TEXT, nullable=False),
        ),
        (
            "domains",
            sa.Column("name", _text(255), primary_key=True),
            sa.Column("number", sa.Integer, nullable=False),
            sa.Column("hosts", _LONG_TEXT, nullable=False),
        ),
        (
            "domain_hosts",
            sa.Column("host", _text(200), primary_key=True),
            sa.Column("domain", _text(255), nullable=False),
        ),
    ):
        op.create_table(
            name,
            *columns,
            mysql_engine="InnoDB",
            mysql_charset="utf8mb4",
            mysql_collate="utf8mb4_nopad_bin",
            sqlite_with_rowid=name != "domain_hosts",
            if_not_exists=True,
        )
    stored = sa.inspect(op.get_bind())
    if not stored.has_index("domain_hosts", "ix_domain_hosts_domain"):
        op.create_index("ix_domain_hosts_domain", "domain_hosts", ["domain"])
    if "domain" not in (each["name"] for each in stored.get_columns("maintenance")):
        op.add_column("maintenance", sa.Column("domain", _text(255)))
