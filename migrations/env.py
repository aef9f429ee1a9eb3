"""Runs migrations on the connection that placement.db.schema hands over."""

from alembic import context

from placement.db import schema, tables

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=tables.metadata,
    version_table=schema.VERSION_TABLE,
)
with context.begin_transaction():
    context.run_migrations()
