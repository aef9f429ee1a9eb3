"""What agents have reported, hardware that is missing, and the short names of pools' hosts."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0002"
down_revision = "0001"


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def _create(name: str, *parts: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("provider_id", sa.Integer, sa.ForeignKey("providers.id"), nullable=False),
        *parts,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_nopad_bin",
        if_not_exists=True,
    )


def _add(table: str, column: sa.Column[str] | sa.Column[bool]) -> None:
    present = sa.inspect(op.get_bind()).get_columns(table)
    if column.name not in (each["name"] for each in present):
        op.add_column(table, column)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default="0")


def _index(table: str, column: str) -> None:
    name, present = f"ix_{table}_{column}", sa.inspect(op.get_bind()).get_indexes(table)
    if name not in (each["name"] for each in present):
        op.create_index(name, table, [column])


def _short_name(host: str) -> str:
    first = host.partition(".")[0]
    return (host if first.isdecimal() else first).lower()[:200]


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    _add("providers", sa.Column("reported_name", _text(200)))
    _add("cpus", _flag("missing"))
    _add("provider_states", _flag("missing"))
    _add("provider_states", _flag("has_older_agent"))
    states = sa.table("provider_states", sa.column("reporter"), sa.column("has_older_agent"))
    of_agents = states.c.reporter.like("machine-%")
    op.execute(sa.update(states).where(of_agents).values(has_older_agent=sa.true()))
    _create(
        "reports",
        sa.Column("record", sa.Text().with_variant(mysql.LONGTEXT(), "mysql"), nullable=False),
        sa.PrimaryKeyConstraint("provider_id"),
    )
    _create(
        "export_names",
        sa.Column("name", _text(200), nullable=False),
        sa.Column("file_system", _text(255), nullable=False),
        sa.PrimaryKeyConstraint("provider_id", "name"),
    )
    _index("export_names", "name")

    _add("pool_hosts", sa.Column("short_name", _text(200)))
    _index("pool_hosts", "short_name")
    connection = op.get_bind()
    hosts = sa.table("pool_hosts", sa.column("host"), sa.column("short_name"))
    names = connection.scalars(sa.select(hosts.c.host))
    if rows := [{"listed": name, "short_name": _short_name(name)} for name in names]:
        connection.execute(sa.update(hosts).where(hosts.c.host == sa.bindparam("listed")), rows)
