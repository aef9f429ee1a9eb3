"""Firm ends, notice, the history of bookings, maintenance, and quotas that count peaks."""

import itertools
from collections import Counter, defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0010"
down_revision = "0009"

_LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
_BOOKED = """
    SELECT project_id, resource_class, provider_id, starts_at, reservations.ends_at, amount
    FROM reservations JOIN bookings ON bookings.reservation = reservations.uuid
    WHERE project_id IN (SELECT project_id FROM quotas)
"""
_RECOUNT = """
    UPDATE quotas SET used = :booked + COALESCE((
        SELECT SUM(amount) FROM consumers JOIN allocations ON consumer_id = consumers.id
        WHERE consumers.project_id = :project AND reservation IS NULL
        AND allocations.resource_class = :name
    ), 0) WHERE project_id = :project AND resource_class = :name
"""


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _create(
    name: str, indexes: dict[str, list[str]], *parts: sa.Column[Any], clustered: bool = False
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
    for index, columns in indexes.items():
        if not sa.inspect(op.get_bind()).has_index(name, index):
            op.create_index(index, name, columns)


def _count_peaks() -> None:
    """Have quotas count the peak of a project's bookings on each inventory, and not their sum."""
    changes: dict[tuple[str, str, int], list[tuple[int, int]]] = defaultdict(list)
    for project, name, provider, start, end, amount in op.get_bind().execute(sa.text(_BOOKED)):
        changes[project, name, provider] += (start, amount), (end, -amount)
    booked = Counter[tuple[str, str]]()
    for key, own in changes.items():
        booked[key[:2]] += max(itertools.accumulate(amount for _, amount in sorted(own)))
    for (project, name), amount in booked.items():
        values = {"project": project, "name": name, "booked": amount}
        op.get_bind().execute(sa.text(_RECOUNT), values)


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    for table, column in (
        ("consumers", sa.Column("notice", _text(255))),
        ("reservations", sa.Column("is_firm", sa.Boolean, nullable=False, server_default="0")),
        ("reservations", sa.Column("cancelled", sa.Boolean, nullable=False, server_default="0")),
        ("copies", sa.Column("changed_at", sa.BigInteger)),
        ("bookings", sa.Column("ends_at", sa.BigInteger)),
    ):
        if column.name not in (e["name"] for e in sa.inspect(op.get_bind()).get_columns(table)):
            op.add_column(table, column)
    _create(
        "past_copies",
        {"ix_past_copies_host": ["host"]},
        sa.Column("reservation", _text(36), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        _required("host", _text(200)),
        _required("placement", _LONG_TEXT),
        clustered=True,
    )
    _create(
        "past_bookings",
        {
            "ix_past_bookings_end": ["ended_at", "id", "started_at", "usage_key"],
            "ix_past_bookings_project": ["project_id", "ended_at", "id"],
        },
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        _required("started_at", sa.BigInteger),
        _required("ended_at", sa.BigInteger),
        _required("usage_key", sa.BigInteger),
        _required("project_id", _text(255)),
        _required("user_id", _text(255)),
        _required("host", _text(200)),
        _required("resources", _LONG_TEXT),
    )
    _create(
        "maintenance",
        {"ix_maintenance_ends_at": ["ends_at"]},
        sa.Column("name", _text(255), primary_key=True),
        _required("hosts", _LONG_TEXT),
        _required("starts_at", sa.BigInteger),
        _required("ends_at", sa.BigInteger),
        sa.Column("reason", _text(255)),
    )
    of_window = sa.ForeignKey("maintenance.name", name="fk_maintenance_hosts_maintenance")
    _create(
        "maintenance_hosts",
        {"ix_maintenance_hosts_host": ["host"]},
        sa.Column("maintenance", _text(255), of_window, primary_key=True),
        sa.Column("host", _text(200), primary_key=True),
        clustered=True,
    )
    _count_peaks()
