"""Reading the log of events."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db.events import positions
from placement.db.events.positions import HAS_POSITION
from placement.db.events.recording import SEVERAL_HOSTS, among_hosts
from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import events, providers
from placement.model.errors import Gone
from placement.model.events.cursors import Cursor
from placement.model.events.records import EventPage, EventQuery, Kind, LoggedEvent, Subject
from placement.model.identity import Author
from placement.model.names import canonical_uuid

_own = events.c
_root = providers.alias("root")
_ROOT_NAME = sa.select(_root.c.name).join_from(providers, _root, _root.c.id == providers.c.root_id)
_LAST_HOST = (
    sa.select(_own.host)
    .where(HAS_POSITION, _own.kind == str(Kind.PROVIDER_DELETED))
    .order_by(_own.position.desc())
    .limit(1)
)
_TIME_AT = sa.select(_own.happened_at).where(_own.position == sa.bindparam("at"))
_AT = sa.select(*(e for e in _own if e.name != "hosts")).where(_own.position.in_(KEYS))
_START_AGAIN = "Read the present state again, and then follow from a new cursor."


def page(connection: sa.Connection, query: EventQuery) -> EventPage:
    """Return the events that a query asks for, oldest first, or raise Gone. Give a snapshot."""
    last, trimmed, is_behind = positions.extent(connection)
    if query.after:
        _require_kept(connection, query.after, trimmed)
    found = _positions(connection, query) if query.size else []
    is_cut = not query.from_the_end and len(found) > query.size
    found = found[-query.size :] if query.from_the_end else found[: query.size]
    rows = sorted(rows_for(connection, _AT, found), key=lambda row: row.position)
    listed = [_logged(row, trimmed) for row in rows]
    if is_cut:
        return EventPage(listed, listed[-1].cursor, True)
    # Past all that the filters leave out too, so that a quiet reader's cursor stays young.
    return EventPage(listed, Cursor(last, _time_at(connection, last) or 0), is_behind)


def host_named(connection: sa.Connection, word: str) -> str:
    """Return the name of the host that a provider is in, or was last in, or else the word."""
    if uuid := canonical_uuid(word):
        is_present, was = providers.c.uuid == uuid, _own.subject_uuid == uuid
    else:
        is_present, was = providers.c.name == word, _own.subject_name == word
    return (
        connection.scalar(_ROOT_NAME.where(is_present))
        or connection.scalar(_LAST_HOST.where(was))
        or word
    )


def author_of(row: Any) -> Author | None:
    return None if row.caller is None else Author(row.caller, row.caller_project, row.request_id)


def _require_kept(connection: sa.Connection, cursor: Cursor, trimmed: int) -> None:
    if max(cursor.position, cursor.trimmed) < trimmed:
        raise Gone(f"after: events since this cursor are past [history] days. {_START_AGAIN}")
    if cursor.position > trimmed and _time_at(connection, cursor.position) != cursor.time:
        raise Gone(
            "after: this cursor is of another log, or of a part that a restore or a failover of "
            f"the database has lost. {_START_AGAIN}"
        )


def _time_at(connection: sa.Connection, position: int) -> int | None:
    return connection.scalar(_TIME_AT, {"at": position}) if position else None


def _positions(connection: sa.Connection, query: EventQuery) -> Sequence[int]:
    """Return, in order, positions among which are the `size` that are wanted, and one more."""
    start = query.after.position if query.after else 0
    wanted = sa.select(_own.position).where(HAS_POSITION)
    if query.since is not None:
        wanted = wanted.where(_own.happened_at >= query.since)
        if not query.after:
            # With `+ 0`, no planner walks the whole log by position to find the lowest.
            first = wanted.with_only_columns(sa.func.min(_own.position + sa.literal_column("0")))
            if not (start := connection.scalar(first) or 0):
                return []
            start -= 1
    for column, value in zip(_own["project_id", "user_id"], query.owner, strict=True):
        wanted = wanted if value is None else wanted.where(column == value)
    order = _own.position.desc() if query.from_the_end else _own.position
    wanted = wanted.where(_own.position > start).order_by(order).limit(query.size + 1)
    parts = (sa.select(wanted.where(*each).subquery()) for each in _ranges(query))
    return sorted(connection.scalars(sa.union_all(*parts))) if query.kinds else []


def _ranges(query: EventQuery) -> Iterator[Sequence[sa.ColumnElement[bool]]]:
    """Yield conditions that together make the query's, each for one range of an index."""
    kinds = sorted(map(str, query.kinds))
    of_kinds = [] if len(kinds) == len(Kind) else [_own.kind.in_(kinds)]
    if query.host is not None:
        yield [_own.host == query.host, *of_kinds]
        is_named = sa.func.replace(_own.hosts, among_hosts([query.host]), "") != _own.hosts
        yield [_own.host == SEVERAL_HOSTS, is_named, *of_kinds]
    elif query.owner.project_id is not None or not of_kinds:
        yield of_kinds
    else:
        yield from ([_own.kind == each] for each in kinds)


def _logged(row: Any, trimmed: int) -> LoggedEvent:
    before, after = (each and orjson.loads(each) for each in (row.state_before, row.state_after))
    return LoggedEvent(
        Cursor(row.position, row.happened_at, trimmed * (trimmed > row.position)),
        row.happened_at,
        Kind(row.kind),
        Subject(row.subject_name, row.subject_uuid),
        author_of(row),
        before,
        after,
    )
