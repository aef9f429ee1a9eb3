"""One request, as a route's handler sees it."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import flask
import sqlalchemy as sa
from werkzeug.exceptions import RequestEntityTooLarge

from placement.api.http import keys
from placement.api.http.endpoints import Endpoint, Json
from placement.api.http.parameters import Query
from placement.api.http.turns import Turn
from placement.api.schemas import bodies
from placement.api.versions import Microversion
from placement.db.connection.database import Database
from placement.model.changes import Changes, Committed
from placement.model.checkpoints import Watch
from placement.model.descriptions import hostlists
from placement.model.errors import Invalid
from placement.model.identity import ANYONE, Identity, Owner
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.model.settings import Settings
from placement.service import scope
from placement.service.consumer_side.placing.attempt import Caller
from placement.service.consumer_side.placing.driver import Driver, UseCase
from placement.service.consumer_side.placing.group_commit import GroupCommit
from placement.service.consumer_side.search.snapshot import Snapshot, Worker
from placement.service.events.tail import Tail
from placement.service.reads import consumers
from placement.service.reads.providers import get_provider

P = ParamSpec("P")
T = TypeVar("T")

_SMALL_BODY_BYTES = 2**15


class Reference(Protocol):
    """The API reference. It is made from the routes, so they are handed it and never import it."""

    def openapi(self) -> Json: ...

    def page(self, service_url: str) -> str: ...


class Owners(Protocol):
    """The policy. It too is made from the routes."""

    def owner(self, endpoint: Endpoint, identity: Identity) -> Owner: ...

    def is_operator(self, identity: Identity) -> bool: ...


@dataclass(slots=True)
class Call:
    """A request, its caller, and the parts of the service that a handler may use."""

    request: flask.Request
    endpoint: Endpoint
    version: Microversion
    request_id: str
    identity: Identity | None  # None only on an open route
    settings: Settings
    db: Database
    worker: Worker
    routes: Sequence[Endpoint]
    reference: Reference
    policy: Owners
    group_commit: GroupCommit[ScheduleRequest, Sequence[Placement]]
    tail: Tail
    identify: Callable[[flask.Request], Identity]  # as was done for `identity`
    turn: Turn
    watch: Watch  # with the deadline of its searches
    # Only the role agent admits the caller, and its token names no hosts, as Keystone's never do.
    is_agent_without_hosts: bool = False

    def body(self) -> Any:
        """Return the request's body, validated and converted to the newest microversion."""
        return self.validated(self.document())

    def validated(self, document: Any) -> Any:
        """Return what `body` does, for a handler that has looked at the `document` first."""
        assert self.endpoint.body is not None
        return bodies.load(document, self.endpoint.body, self.version)

    def document(self) -> Any:
        """Return the request's body as parsed JSON, which may be of any form."""
        max_bytes = self.settings.limits.max_body_bytes
        # A chunked body has no length to go by, and shows that it is too long only by being read.
        length = self.request.content_length or 0
        raw = b"" if length > max_bytes else self._read(max_bytes + 1)
        if max(len(raw), length) > max_bytes:
            raise RequestEntityTooLarge(
                f"The body is too large: the limit is {max_bytes} bytes, "
                "set by [limits] max_body_bytes."
            )
        return {} if not raw and self.endpoint.body_is_optional else bodies.parse(raw)

    def body_for_provider(self, provider_uuid: str) -> Any:
        """Return `body()`. If it is invalid and the provider is missing, raise the 404."""
        with self.checking_provider_first(provider_uuid):
            return self.body()

    @contextmanager
    def checking_provider_first(
        self, provider_uuid: str, generation: int | None = None
    ) -> Iterator[None]:
        """Let a missing provider (404) or a stale generation (409) win over bad input (400).

        The provider is read only if the block raises Invalid, so a good request pays nothing.
        """
        try:
            yield
        except Invalid:
            self.db.read_autocommit(get_provider, provider_uuid).require_generation(generation)
            raise

    def commit(
        self, use_case: UseCase[P, Changes], *args: P.args, **kwargs: P.kwargs
    ) -> Committed[Changes]:
        """Commit the change set that a use case of the consumer side returns."""
        with self.watch:
            return Driver(self.worker, self._caller()).commit(use_case, *args, **kwargs)

    def search(
        self, search: Callable[Concatenate[Snapshot, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return the answer of a search, which only reads."""
        with self.watch:
            return Driver(self.worker, Caller()).run(search, *args, **kwargs)

    def read_list(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return `work`'s view of a long list. It has no deadline, but ends with its client."""
        with Watch(self.turn):
            return self.db.read_autocommit(work, *args, **kwargs)

    def write(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return the result of `work`, run as one transaction in the caller's scope."""
        caller = self._caller()._replace(may_write_traits=True)
        return Driver(self.worker, caller).run(lambda fleet: work(fleet.writer, *args, **kwargs))

    def write_as_consumer(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return the result of `work`, as `write` does, but refuse any write to traits."""
        return Driver(self.worker, self._caller()).run(lambda e: work(e.writer, *args, **kwargs))

    def query(self) -> Query:
        return Query(self.request.args.lists(), self.endpoint.query, self.version)

    def owner(self) -> Owner:
        """Return whose consumers the caller may see or change through this route."""
        assert self.identity is not None
        return self.policy.owner(self.endpoint, self.identity)

    def sees(self, consumer_uuids: Iterable[str]) -> Callable[[str], bool]:
        """Return a test of which of these consumers an answer may name."""
        if (owner := self.owner()) == ANYONE:
            return lambda _: True
        return self.db.read_autocommit(consumers.owned, list(consumer_uuids), owner).__contains__

    def count_as_claim(self, is_claim: bool) -> None:
        """Tell the metrics whether this request counts in placement_claims_total."""
        self.request.environ[keys.IS_CLAIM] = is_claim

    def href(self, path: str) -> str:
        """Return a link to `path`, with any prefix that the API is mounted under."""
        return self.request.script_root + path

    def _caller(self) -> Caller:
        assert self.identity is not None
        author = self.identity.as_author(self.request_id)
        if self.identity.hosts is not None:
            return Caller(author, _expand_hosts(self.identity.hosts))
        hosts = frozenset[str]() if self.is_agent_without_hosts else scope.WHOLE_FLEET
        return Caller(author, hosts)

    def _read(self, max_bytes: int) -> bytes:
        if _has_small_body(self.request):
            return self.request.get_data()
        self.request.max_content_length = max_bytes
        with self.turn.aside():
            return self.request.get_data(cache=False)


def read_small_body(request: flask.Request) -> None:
    """Read a small body before the request has a permit, so that it need not queue once more."""
    if _has_small_body(request):
        request.get_data()


def _has_small_body(request: flask.Request) -> bool:
    return 0 < (request.content_length or 0) <= _SMALL_BODY_BYTES


@functools.lru_cache(maxsize=16)
def _expand_hosts(host_list: str) -> frozenset[str]:
    return frozenset(hostlists.expand_stored(host_list))
