"""The route table's entries, from which dispatch, policy and the API reference are all made."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypedDict, TypeVar, Unpack

import flask
from marshmallow import fields

from placement.api import versions
from placement.api.extensions import Extension
from placement.api.http.parameters import Parameter
from placement.api.http.streaming import StreamedJson
from placement.api.versions import Microversion

Json = dict[str, Any]

# Default checks of policy rules, in oslo.policy's syntax.
OPERATORS = "rule:admin_or_service_api"
CLAIMERS = f"{OPERATORS} or rule:scheduler_api"
REPORTERS = f"{OPERATORS} or rule:agent_api"
READERS = f"{CLAIMERS} or rule:agent_api"
# A handler that these may call must keep to `Call.owner`.
CLAIMERS_AND_TENANTS = f"{CLAIMERS} or rule:tenant_api"
READERS_AND_TENANTS = f"{READERS} or rule:tenant_api"


@dataclass(frozen=True, slots=True)
class Reply:
    """What a handler returns. replies.py turns it into a status line, headers and bytes."""

    body: Json | bytes | StreamedJson | None = None  # bytes are JSON, already rendered
    status: int = 200
    modified_at: datetime | None = None  # for a body, None means now
    location: str | None = None  # a path within the API


NO_CONTENT = Reply(status=204)
Handler = Callable[..., Reply | flask.Response]
H = TypeVar("H", bound=Handler)


def _no_target(request: flask.Request) -> Mapping[str, Any]:
    return {}


@dataclass(frozen=True)
class Endpoint:
    """One method on one path, from the microversion `since` on."""

    method: str
    path: str  # with {placeholders}
    handler: Handler
    rule: str | None  # the policy rule; None leaves the route open to callers without a token
    allow: str = OPERATORS  # the rule's default
    extension: Extension | None = None  # if set, any microversion is served as the newest
    # Returns what oslo.policy calls the target: the attributes that the rule can refer to.
    target: Callable[[flask.Request], Mapping[str, Any]] = field(default=_no_target)
    since: Microversion = versions.FIRST
    too_early_status: int = 404  # the status that a version before `since` gets
    body: fields.Field[Any] | None = None
    body_is_optional: bool = False
    query: tuple[Parameter, ...] = ()
    media_type: str | None = "application/json"  # of a GET's answer, if it has a body
    other_methods: tuple[str, ...] = ()  # answered by the same handler

    @property
    def methods(self) -> tuple[str, ...]:
        return self.method, *self.other_methods

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.handler) or "").partition("\n")[0]


class Options(TypedDict, total=False):
    """The optional fields of Endpoint, typed for the decorator."""

    allow: str
    extension: Extension
    target: Callable[[flask.Request], Mapping[str, Any]]
    since: Microversion
    too_early_status: int
    body: fields.Field[Any]
    body_is_optional: bool
    query: tuple[Parameter, ...]
    media_type: str | None
    other_methods: tuple[str, ...]


class Routes(list[Endpoint]):
    """A module's endpoints, and the decorator that adds one: `@route("GET /path", rule)`.

    Of two entries for one method and path, a request gets the newest that its microversion has.
    """

    def __init__(self, **shared: Unpack[Options]) -> None:
        """`shared` has the options of each endpoint that does not give its own."""
        self._shared = shared

    def __call__(
        self, request: str, rule: str | None, **options: Unpack[Options]
    ) -> Callable[[H], H]:
        method, path = request.split()
        options = self._shared | options
        options.setdefault("allow", READERS if method == "GET" else OPERATORS)

        def register(handler: H) -> H:
            self.append(Endpoint(method, path, handler, rule, **options))
            return handler

        return register
