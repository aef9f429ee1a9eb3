"""Pools' memory policy and topology scope, and groups of NUMA nodes. Some trees get new totals."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0011"
down_revision = "0010"

_NAME = sa.String(255).with_variant(sa.String(255, collation="C"), "postgresql")
_RESET_TOTALS = """
    UPDATE trees SET totals = NULL, fingerprint = NULL
    WHERE id IN (SELECT root_id FROM providers JOIN cpus ON cpus.provider_id = providers.id)
"""


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    for table, column in (
        ("pools", sa.Column("memory_manager_policy", _NAME, nullable=False, server_default="none")),
        ("pools", sa.Column("reserved_memory", sa.Text().with_variant(mysql.LONGTEXT(), "mysql"))),
        ("pools", sa.Column("topology_scope", _NAME, nullable=False, server_default="container")),
        ("providers", sa.Column("memory_group", sa.Integer)),
    ):
        if column.name not in (e["name"] for e in sa.inspect(op.get_bind()).get_columns(table)):
            op.add_column(table, column)
    # `db sync` works them out again.
    op.execute(_RESET_TOTALS)
