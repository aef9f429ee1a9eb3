"""The events of one transaction. Only its net change to a subject is one."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson
import sqlalchemy as sa

from placement.db import closing
from placement.db.connection.transaction import Transaction
from placement.db.events import provider_changes
from placement.db.sql.batches import batches
from placement.db.sql.dialects import NOW_MS
from placement.db.tables import events
from placement.model.events.records import OF_THE_CLOCK, Event, Kind, State, Subject
from placement.model.identity import Author

SEVERAL_HOSTS = ""  # in `events.host`. No provider has that name.
_MOST_ROWS, _MOST_CHARACTERS = 1000, 2**20  # of one statement, well below MariaDB's largest
_INSERT, _NOW = sa.insert(events), sa.select(NOW_MS)


@dataclass(slots=True)
class _Journal:
    events: dict[tuple[Kind, Subject], Event] = field(default_factory=dict)
    # Each provider that may change, as it was before. It is None for a new one.
    watched: dict[int, provider_changes.Described | None] = field(default_factory=dict)

    def __call__(self, connection: sa.Connection) -> None:
        """Insert the events, those of providers first."""
        recorded = (each for each in self.events.values() if each.before != each.after)
        found = itertools.chain(provider_changes.since(connection, self.watched), recorded)
        if first := next(found, None):
            author, now = Transaction.of(connection).author, connection.execute(_NOW).scalar_one()
            for some in _in_statements(
                _row(e, now, author) for e in itertools.chain([first], found)
            ):
                connection.execute(_INSERT, some)


def record(connection: sa.Connection, event: Event) -> None:
    """Have an event stored with the transaction, merged with any like it on the same subject."""
    recorded, key = _journal(connection).events, (event.kind, event.subject)
    if first := recorded.get(key):
        event = event._replace(before=first.before, hosts={*first.hosts, *event.hosts})
    recorded[key] = event


def watch(connection: sa.Connection, provider_ids: Iterable[int]) -> None:
    """Have all that the transaction goes on to change of these locked providers recorded."""
    watched = _journal(connection).watched
    for some in batches(each for each in provider_ids if each not in watched):
        watched |= provider_changes.read(connection, some)


def watch_new(connection: sa.Connection, provider_ids: Iterable[int]) -> None:
    """Have providers that were just inserted recorded, with all that they go on to get."""
    watched = _journal(connection).watched
    for each in provider_ids:
        watched.setdefault(each, None)  # SQLite may have given it the id of one that was deleted


def among_hosts(names: Collection[str]) -> str:
    """Return the names as `events.hosts` has them. The text for one is part of that for all."""
    return f",{orjson.dumps(sorted(names)).decode()[1:-1]},"


def _journal(connection: sa.Connection) -> _Journal:
    state = Transaction.of(connection)
    if not isinstance(state.journal, _Journal):
        state.journal, state.close = _Journal(), closing.close
    return state.journal


def _in_statements(rows: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    some, size = list[dict[str, Any]](), 0
    for row in rows:
        if len(some) == _MOST_ROWS or size > _MOST_CHARACTERS:
            yield some
            some, size = [], 0
        some.append(row)
        size += sum(len(row[key] or "") for key in ("hosts", "state_before", "state_after"))
    yield some


def _row(event: Event, now: int, author: Author | None) -> dict[str, Any]:
    hosts, author = set(event.hosts), None if event.kind in OF_THE_CLOCK else author
    is_of_several = len(hosts) > 1
    provider_id, generation = event.trait_key or (0, None)
    return {
        "happened_at": now,
        "kind": str(event.kind),
        "subject_name": event.subject.name,
        "subject_uuid": event.subject.uuid,
        "host": SEVERAL_HOSTS if is_of_several else next(iter(hosts), None),
        "hosts": among_hosts(hosts) if is_of_several else None,
        **event.owner._asdict(),
        "caller": author and author.user_id,
        "caller_project": author and author.project_id,
        "request_id": author and author.request_id,
        "state_before": _text(event.before),
        "state_after": _text(event.after),
        "provider_id": provider_id,
        "generation": generation,
    }


def _text(state: State) -> str | None:
    return None if state is None else orjson.dumps(state).decode()
