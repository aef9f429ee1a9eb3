"""An event as it is recorded and as it is read, and a query for events."""

import enum
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from placement.model.errors import Invalid
from placement.model.events.cursors import Cursor
from placement.model.identity import ANYONE, Author, Owner

# A subject's side of an event, as JSON. It is None if the subject does not exist.
State = Mapping[str, Any] | None
MAX_WAIT_SECONDS = 60


class Kind(enum.StrEnum):
    PROVIDER_CREATED = "provider.created"
    PROVIDER_CHANGED = "provider.changed"
    PROVIDER_DELETED = "provider.deleted"
    INVENTORY_CHANGED = "inventory.changed"
    TRAITS_CHANGED = "traits.changed"
    AGGREGATES_CHANGED = "aggregates.changed"
    STATUS_CHANGED = "status.changed"
    POOL_CHANGED = "pool.changed"
    QUOTA_CHANGED = "quota.changed"
    TOPOLOGY_CHANGED = "topology.changed"
    MAINTENANCE_CHANGED = "maintenance.changed"
    TOKEN_CREATED = "token.created"
    TOKEN_REVOKED = "token.revoked"
    HOST_DOWN = "host.down"
    HOST_UP = "host.up"
    RESERVATION_CHANGED = "reservation.changed"
    RESERVATION_STARTED = "reservation.started"
    RESERVATION_ENDED = "reservation.ended"
    CONSUMER_NOTICE = "consumer.notice"
    CONSUMER_EXPIRED = "consumer.expired"

    @classmethod
    def named(cls, words: Iterable[str], key: str) -> frozenset["Kind"]:
        """Return the kinds in lists with commas, or raise Invalid. `host` stands for `host.*`."""
        found = set[Kind]()
        for word in (each.strip().lower() for text in words for each in text.split(",")):
            family = word.removesuffix(".*")
            if not (own := {each for each in cls if family in (each, each.partition(".")[0])}):
                raise Invalid(f"{key}: {word!r} is no kind of event. They are {', '.join(cls)}.")
            found |= own
        return frozenset(found)


# These come with time, so they have no author, whichever request notices them.
OF_THE_CLOCK = frozenset({Kind.HOST_DOWN, Kind.RESERVATION_STARTED, Kind.CONSUMER_EXPIRED})
OF_TOKENS = frozenset({Kind.TOKEN_CREATED, Kind.TOKEN_REVOKED})


class Subject(NamedTuple):
    name: str
    uuid: str | None = None


class Event(NamedTuple):
    """A change, as its transaction records it."""

    kind: Kind
    subject: Subject
    before: State
    after: State
    hosts: Collection[str] = ()  # the names of those that it concerns
    owner: Owner = ANYONE  # of its subject, if that is a project's
    trait_key: tuple[int, int] | None = None  # the provider's id and generation, if of traits


class LoggedEvent(NamedTuple):
    cursor: Cursor  # from which a reader goes on after it
    time: int  # in milliseconds
    kind: Kind
    subject: Subject
    author: Author | None
    before: State
    after: State


class EventQuery(NamedTuple):
    size: int
    after: Cursor | None = None
    since: int | None = None
    kinds: frozenset[Kind] = frozenset(Kind)
    host: str | None = None
    owner: Owner = ANYONE
    from_the_end: bool = False  # it asks for the newest `size`, and not the oldest


class EventPage(NamedTuple):
    events: Sequence[LoggedEvent]
    cursor: Cursor
    has_more: bool  # whether later events may be stored already
