"""Consumers can be moving, and can be scheduled so that they never move."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0013"
down_revision = "0012"

_NAME = sa.String(255).with_variant(sa.String(255, collation="C"), "postgresql")


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    stored = sa.inspect(op.get_bind())
    present = {each["name"] for each in stored.get_columns("consumers")}
    for column in (
        sa.Column("movable", sa.Boolean),
        sa.Column("move", sa.Text().with_variant(mysql.LONGTEXT(), "mysql")),
        sa.Column("moved_at", sa.BigInteger),
        sa.Column("move_attempt", _NAME),
    ):
        if column.name not in present:
            op.add_column("consumers", column)
    if not stored.has_index("consumers", "ix_consumers_moved_at"):
        is_set = sa.text("moved_at IS NOT NULL")
        op.create_index(
            "ix_consumers_moved_at",
            "consumers",
            ["moved_at"],
            postgresql_where=is_set,
            sqlite_where=is_set,
        )
