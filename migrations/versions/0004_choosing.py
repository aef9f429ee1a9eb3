"""NUMA distances, L3 caches, full_cores_only and consumers' shapes. Trees get new totals."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    inspector = sa.inspect(op.get_bind())
    long_text = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
    for table, column in (
        ("providers", sa.Column("distances", long_text)),
        ("cpus", sa.Column("cache", sa.Integer)),
        ("pools", sa.Column("full_cores_only", sa.Boolean, nullable=False, server_default="0")),
        ("consumers", sa.Column("shape", long_text)),
    ):
        if column.name not in (each["name"] for each in inspector.get_columns(table)):
            op.add_column(table, column)
    index = "ix_pools_full_cores_only"
    if index not in (each["name"] for each in inspector.get_indexes("pools")):
        op.create_index(index, "pools", ["full_cores_only"])
    # `db sync` works them out again, with the most that one provider has.
    op.execute(sa.update(sa.table("trees", sa.column("totals"))).values(totals=None))
