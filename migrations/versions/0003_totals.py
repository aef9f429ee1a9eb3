"""Each tree's totals, fingerprint and shard. `db sync` then works the first two out."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    inspector = sa.inspect(op.get_bind())
    present = {each["name"] for each in inspector.get_columns("trees")}
    for column in (
        sa.Column("shard", sa.Integer, nullable=False, server_default="0"),
        sa.Column("totals", sa.Text().with_variant(mysql.LONGTEXT(), "mysql")),
        sa.Column("fingerprint", sa.BigInteger),
    ):
        if column.name not in present:
            op.add_column("trees", column)
    trees = sa.table("trees", sa.column("id", sa.Integer), sa.column("shard"))
    op.execute(sa.update(trees).values(shard=trees.c.id % 251))
    if "ix_trees_shard" not in (each["name"] for each in inspector.get_indexes("trees")):
        op.create_index("ix_trees_shard", "trees", ["shard"])
    op.create_table(
        "shards",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_nopad_bin",
        if_not_exists=True,
    )
