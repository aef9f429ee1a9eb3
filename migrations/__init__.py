"""Alembic migrations, installed as placement.migrations."""
