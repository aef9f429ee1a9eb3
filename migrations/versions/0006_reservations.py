"""Reservations."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0006"
down_revision = "0005"


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def _required(name: str, kind: Any, *references: sa.ForeignKey) -> sa.Column[Any]:
    return sa.Column(name, kind, *references, nullable=False)


def _create(
    name: str, indexes: list[list[str]], *parts: sa.schema.SchemaItem, clustered: bool = False
) -> None:
    op.create_table(
        name,
        *parts,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_nopad_bin",
        sqlite_with_rowid=not clustered,
        if_not_exists=True,
    )
    present = {each["name"] for each in sa.inspect(op.get_bind()).get_indexes(name)}
    for columns in indexes:
        if (index := "_".join(["ix", name, *columns])) not in present:
            op.create_index(index, name, columns)


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    inspector = sa.inspect(op.get_bind())
    for table, column in (
        ("inventories", sa.Column("held", sa.BigInteger, nullable=False, server_default="0")),
        ("consumers", sa.Column("reservation", _text(36))),
    ):
        if column.name not in (each["name"] for each in inspector.get_columns(table)):
            op.add_column(table, column)
    _create(
        "reservations",
        [["ended", "ends_at"], ["ended", "starts_at", "uuid"], ["project_id"]],
        sa.Column("uuid", _text(36), primary_key=True),
        _required("project_id", _text(255)),
        _required("user_id", _text(255)),
        _required("starts_at", sa.BigInteger),
        _required("ends_at", sa.BigInteger),
        sa.Column("ended", sa.Boolean, nullable=False, server_default="0"),
        _required("copy_count", sa.Integer),
        _required("request_digest", _text(64)),
        clustered=True,
    )
    of_reservation = sa.ForeignKey("reservations.uuid", name="fk_copies_reservations")
    _create(
        "copies",
        [["host_id"], ["consumer"]],
        sa.Column("reservation", _text(36), of_reservation, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        _required("host_id", sa.Integer, sa.ForeignKey("providers.id", name="fk_copies_providers")),
        _required("placement", sa.Text().with_variant(mysql.LONGTEXT(), "mysql")),
        sa.Column("consumer", _text(36)),
        clustered=True,
    )
    _create(
        "bookings",
        [["provider_id", "resource_class"]],
        sa.Column("reservation", _text(36), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("provider_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("resource_class", _text(255), primary_key=True),
        _required("amount", sa.Integer),
        sa.ForeignKeyConstraint(
            ["reservation", "number"],
            ["copies.reservation", "copies.number"],
            name="fk_bookings_copies",
        ),
        sa.ForeignKeyConstraint(
            ["provider_id", "resource_class"],
            ["inventories.provider_id", "inventories.resource_class"],
            name="fk_bookings_inventories",
        ),
        clustered=True,
    )
