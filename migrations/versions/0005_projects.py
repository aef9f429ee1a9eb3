"""Quotas, the history of claims, and tokens that expire."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0005"
down_revision = "0004"


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def _create(name: str, *parts: sa.schema.SchemaItem, clustered: bool = False) -> None:
    op.create_table(
        name,
        *parts,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_nopad_bin",
        sqlite_with_rowid=not clustered,
        if_not_exists=True,
    )


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    inspector = sa.inspect(op.get_bind())
    for table, column in (
        ("consumers", sa.Column("held_since", sa.BigInteger)),
        ("consumers", sa.Column("claimed_by", _text(255))),
        ("tokens", sa.Column("expires_at", sa.DateTime)),
    ):
        if column.name not in (each["name"] for each in inspector.get_columns(table)):
            op.add_column(table, column)
    of_class = sa.ForeignKey(
        "resource_classes.name", name="fk_quotas_resource_classes", onupdate="CASCADE"
    )
    _create(
        "quotas",
        sa.Column("project_id", _text(255), primary_key=True),
        sa.Column("resource_class", _text(255), of_class, primary_key=True),
        sa.Column("most", sa.BigInteger, nullable=False),
        sa.Column("used", sa.BigInteger, nullable=False),
        clustered=True,
    )
    _create(
        "claim_history",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("started_at", sa.BigInteger, nullable=False),
        sa.Column("ended_at", sa.BigInteger, nullable=False),
        sa.Column("usage_key", sa.BigInteger, nullable=False),
        sa.Column("consumer", _text(36), nullable=False),
        sa.Column("project_id", _text(255), nullable=False),
        sa.Column("user_id", _text(255), nullable=False),
        sa.Column("consumer_type", _text(255)),
        sa.Column("host", _text(200), nullable=False),
        sa.Column("resources", sa.Text().with_variant(mysql.LONGTEXT(), "mysql"), nullable=False),
        sa.Column("ended_by", _text(16), nullable=False),
        sa.Column("claimed_by", _text(255)),
        sa.Column("caller", _text(255)),
    )
    present = {each["name"] for each in inspector.get_indexes("claim_history")}
    for name, columns in (
        ("ix_claim_history_end", ["ended_at", "id", "started_at", "usage_key"]),
        ("ix_claim_history_project", ["project_id", "ended_at", "id"]),
        ("ix_claim_history_host", ["host", "ended_at", "id"]),
    ):
        if name not in present:
            op.create_index(name, "claim_history", columns)
