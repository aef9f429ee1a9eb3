"""The log of events, which takes over the rows of the trait history."""

import itertools
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0015"
down_revision = "0014"

_LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
_ROWS_AT_ONCE = 256
_OPTIONS: dict[str, Any] = {
    "mysql_engine": "InnoDB",
    "mysql_charset": "utf8mb4",
    "mysql_collate": "utf8mb4_nopad_bin",
    "if_not_exists": True,
}
_PENDING = (
    "UPDATE reservations SET unlogged_start = starts_at"
    " WHERE NOT (ended OR is_firm) AND starts_at > :now"
)
_HISTORY = """
SELECT history.*, providers.name, providers.uuid, root.name AS host
FROM trait_history AS history
JOIN providers ON providers.id = history.provider_id
JOIN providers AS root ON root.id = providers.root_id
ORDER BY history.provider_id, history.generation DESC
"""


def _text(length: int) -> sa.String:
    return sa.String(length).with_variant(sa.String(length, collation="C"), "postgresql")


def upgrade() -> None:
    # MariaDB and MySQL commit each of these steps, so each can be run again after an interruption.
    events = _add_tables()
    stored = sa.inspect(op.get_bind())
    for table, column in (
        (
            "provider_states",
            sa.Column("logged_down", sa.Boolean, nullable=False, server_default="0"),
        ),
        ("reservations", sa.Column("unlogged_start", sa.BigInteger)),
    ):
        if column.name not in (each["name"] for each in stored.get_columns(table)):
            op.add_column(table, column)
    op.get_bind().execute(sa.text(_PENDING), {"now": time.time_ns() // 10**6})
    if stored.has_table("trait_history"):
        op.execute(sa.delete(events))
        rows = _trait_events(op.get_bind())
        while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            op.get_bind().execute(sa.insert(events), some)
        op.drop_table("trait_history")
    for table, columns, condition in (
        ("provider_states", ["logged_down", "alive_until"], None),
        ("reservations", ["unlogged_start"], "unlogged_start IS NOT NULL"),
        ("events", ["position", "id"], None),
        ("events", ["provider_id", "happened_at"], None),
        ("events", ["happened_at", "position"], "position > 0"),
        ("events", ["kind", "position"], "position > 0"),
        ("events", ["host", "position"], "position > 0"),
        ("events", ["project_id", "position"], "position > 0 AND project_id IS NOT NULL"),
    ):
        if not stored.has_index(table, name := "_".join(["ix", table, *columns])):
            where = condition and sa.text(condition)
            op.create_index(name, table, columns, postgresql_where=where, sqlite_where=where)


def _add_tables() -> sa.Table:
    op.create_table(
        "event_log",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("last_position", sa.BigInteger, nullable=False),
        sa.Column("trimmed_position", sa.BigInteger, nullable=False),
        **_OPTIONS,
    )
    return op.create_table(
        "events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("happened_at", sa.BigInteger, nullable=False),
        sa.Column("kind", _text(32), nullable=False),
        sa.Column("subject_name", _text(255), nullable=False),
        sa.Column("subject_uuid", _text(36)),
        sa.Column("host", _text(200)),
        sa.Column("hosts", _LONG_TEXT),
        *(
            sa.Column(name, _text(255))
            for name in ("project_id", "user_id", "caller", "caller_project", "request_id")
        ),
        sa.Column("state_before", _LONG_TEXT),
        sa.Column("state_after", _LONG_TEXT),
        sa.Column("provider_id", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger),
        **_OPTIONS,
    )


def _trait_events(connection: sa.Connection) -> Iterator[dict[str, Any]]:
    """Yield a row for each change, oldest first. The traits are worked back from the present."""
    present, shared = defaultdict(set), dict[frozenset[str], str]()
    for key, trait in connection.execute(sa.text("SELECT provider_id, trait FROM provider_traits")):
        present[key].add(trait)

    def state(traits: set[str]) -> str:
        if (key := frozenset(traits)) not in shared:
            shared[key] = json.dumps({"traits": sorted(traits)}, separators=(",", ":"))
        return shared[key]

    changes = []
    for row in connection.execute(sa.text(_HISTORY)).all():
        added, removed = set(row.added.split()), set(row.removed.split())
        after = (present[row.provider_id] | added) - removed
        present[row.provider_id] = before = (after - added) | removed
        changes.append((row, state(before), state(after)))
    changes.sort(key=lambda each: (each[0].changed_at, each[0].provider_id, each[0].generation))
    for row, state_before, state_after in changes:
        yield {
            "happened_at": row.changed_at,
            "kind": "traits.changed",
            "subject_name": row.name,
            "subject_uuid": row.uuid,
            "host": row.host,
            "caller": row.user_id,
            "caller_project": row.project_id,
            "request_id": row.request_id,
            "state_before": state_before,
            "state_after": state_after,
            "provider_id": row.provider_id,
            "generation": row.generation,
        }
