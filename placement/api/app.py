"""The Flask application: what happens to every request before and after its handler."""

import functools
import logging
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from wsgiref.types import StartResponse, WSGIEnvironment

import flask
from werkzeug import exceptions, routing

from placement.api import errors, routes, versions
from placement.api.auth.authenticators import Authenticator
from placement.api.auth.policy import Policy
from placement.api.http import keys
from placement.api.http.call import Call, read_small_body
from placement.api.http.endpoints import Endpoint, Json, Reply
from placement.api.http.keys import REQUEST_ID_HEADER
from placement.api.http.replies import Rendered
from placement.api.http.turns import Sharer, Turn, Turns
from placement.db.connection.database import Database
from placement.db.search.cache import TreeCache
from placement.model.checkpoints import Watch
from placement.model.errors import SearchTimedOut
from placement.model.identity import Identity
from placement.model.names import canonical_uuid
from placement.model.requests.scheduling import Placement, ScheduleRequest
from placement.model.settings import Settings
from placement.service.consumer_side.ledger import history
from placement.service.consumer_side.placing.group_commit import GroupCommit
from placement.service.consumer_side.search.learning import Learner
from placement.service.consumer_side.search.snapshot import Worker
from placement.service.events.tail import Tail

_JSON = "application/json"
_LOG = logging.getLogger(__name__)


def create_app(
    settings: Settings, database: Database, authenticate: Authenticator, policy: Policy
) -> flask.Flask:
    if policy.warning:
        _LOG.warning("%s", policy.warning)
    history.configure(database, settings.history)
    return _Application(settings, database, authenticate, policy)


class _LazyReference:
    """Imports the API reference on first use, so a worker that never serves it pays nothing."""

    def openapi(self) -> Json:
        from placement.api.reference import document

        return document.openapi()

    def page(self, service_url: str) -> str:
        from placement.api.reference import page

        return page.render(service_url)


_REFERENCE = _LazyReference()


@functools.cache
def _url_map(paths: tuple[str, ...]) -> routing.Map:
    """Return rules that match paths alone, since a path's methods depend on the microversion."""
    # Beneath a prefix, the root is also asked for without its slash, and people add one to a page.
    lenient = {"/", *(each.path for each in routes.ALL if each.media_type == "text/html")}
    rules = [
        # A project's id may have a slash.
        routing.Rule(
            path.replace("{project_id", "{path:project_id").replace("{", "<").replace("}", ">"),
            endpoint=path,
            strict_slashes=path not in lenient,
        )
        for path in paths
    ]
    return routing.Map(rules, merge_slashes=False)


class _Application(flask.Flask):
    """A Flask application that uses Flask only to match paths and to parse requests.

    `wsgi_app` is replaced, so hooks such as `before_request` and `errorhandler` have no effect.
    """

    def __init__(
        self, settings: Settings, database: Database, authenticate: Authenticator, policy: Policy
    ) -> None:
        super().__init__("placement", static_folder=None)
        self._settings, self._database = settings, database
        self._authenticate, self._policy = authenticate, policy
        cache = TreeCache(settings.placement.cached_providers)
        self._worker = Worker(database, settings, cache, Learner())
        self._group_commit = GroupCommit[ScheduleRequest, Sequence[Placement]]()
        self._tail = Tail(database)
        self._turns = Turns(settings.max_tenant_requests)
        # By path and method, newest first.
        self._methods: dict[str, dict[str, list[Endpoint]]] = defaultdict(lambda: defaultdict(list))
        for endpoint in sorted(routes.ALL, key=lambda each: each.since, reverse=True):
            for method in endpoint.methods:
                self._methods[endpoint.path][method].append(endpoint)
        self.url_map = _url_map(tuple(self._methods))
        self._paths = self.url_map.bind("")
        self._open_paths = {endpoint.path for endpoint in routes.ALL if endpoint.rule is None}

    def wsgi_app(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Answer one request: admit it, negotiate the microversion, and run the handler.

        This skips Flask's contexts and hooks, which no handler uses and every request would pay
        for.
        """
        request = flask.Request(environ, populate_request=False)
        with suppress(exceptions.NotFound):
            request.url_rule, arguments = self._paths.match(request.path, return_rule=True)
            request.view_args = dict(arguments)
        request_id, version, is_extension = f"req-{uuid.uuid4()}", None, False
        environ[keys.ROUTE] = request.endpoint
        turn = self._turns.new(environ)
        try:
            identity = self._admit(request, turn)
            version = versions.negotiate(request.headers.get(versions.HEADER, ""))
            endpoint = self._endpoint(request, version)
            if endpoint.extension:
                version, is_extension = versions.LATEST, True
            if identity:
                turn.belongs_to(self._sharer(identity))
            call = Call(
                request,
                endpoint,
                version,
                request_id,
                identity,
                self._settings,
                self._database,
                self._worker,
                routes.ALL,
                _REFERENCE,
                self._policy,
                self._group_commit,
                self._tail,
                self._identify,
                turn,
                Watch(turn, self._settings.search_timeout),
            )
            response = self._run_handler(call)
        except Exception as error:
            response = errors.render(error, request, version, request_id, is_extension=is_extension)
            status, environ[keys.ERROR_CODE] = errors.status_of(error)
            if isinstance(error, SearchTimedOut):
                _LOG.warning("%s %s %r: %s", request_id, request.method, request.path, error)
            elif status == 503:
                # In an outage every request fails alike, and tracebacks would fill the log.
                cause = getattr(error.__cause__, "orig", error.__cause__)
                _LOG.error(
                    "%s %s %r: %s %r", request_id, request.method, request.path, error, cause
                )
            elif status >= 500:
                _LOG.exception("%s %s %r failed", request_id, request.method, request.path)
        finally:
            turn.end()
        body, status_line, headers = response.get_wsgi_response(environ)
        headers.append((REQUEST_ID_HEADER, request_id))
        if version:
            headers.append((versions.HEADER, f"{versions.SERVICE_TYPE} {version.number}"))
            headers.append(("Vary", versions.HEADER.lower()))
        start_response(status_line, headers)
        return body

    def _admit(self, request: flask.Request, turn: Turn) -> Identity | None:
        """Wait for a permit, and return the caller, or None on a path that needs no token."""
        if request.endpoint == keys.HEALTH_PATH:  # which must answer when all else is stuck
            return None
        read_small_body(request)
        turn.begin()
        return None if request.endpoint in self._open_paths else self._identify(request)

    def _sharer(self, identity: Identity) -> Sharer:
        if identity.project_id is not None and self._policy.is_tenant(identity):
            return Sharer(identity.project_id, is_tenant=True)
        return Sharer(identity.user_id)

    def _identify(self, request: flask.Request) -> Identity:
        scheme, _, bearer = request.environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() == "bearer" and not request.headers.get(keys.TOKEN_HEADER):
            request.environ["HTTP_X_AUTH_TOKEN"] = bearer.strip()
        identity = request.environ[keys.IDENTITY] = self._authenticate(request)
        if identity is None:
            raise exceptions.Unauthorized(
                "Send a valid token in the X-Auth-Token header, or as Authorization: Bearer."
            )
        return identity

    def _endpoint(self, request: flask.Request, version: versions.Microversion) -> Endpoint:
        """Return the endpoint for the request's path, method and microversion, or raise a 4xx."""
        if request.content_length and not request.content_type:
            raise exceptions.BadRequest("A request with a body needs a Content-Type header.")
        if request.endpoint is None or "\0" in request.path:
            raise exceptions.NotFound(f"There is no route {request.path}.")
        methods = self._methods[request.endpoint]
        if request.method not in methods:
            raise exceptions.MethodNotAllowed(list(methods), f"This route has no {request.method}.")
        return _newest_for(methods[request.method], version)

    def _run_handler(self, call: Call) -> Rendered | flask.Response:
        """Return the handler's response, once the media types and the policy allow the call."""
        request, endpoint = call.request, call.endpoint
        _check_media_types(request, endpoint)
        if endpoint.rule:
            assert call.identity is not None
            question = endpoint.rule, call.identity, endpoint.target(request)
            self._policy.require(*question)
            if call.identity.hosts is None:
                call.is_agent_without_hosts = self._policy.allows_only_as_agent(*question)
        arguments = {
            name: (name.endswith("uuid") and canonical_uuid(value)) or value
            for name, value in (request.view_args or {}).items()
        }
        reply = endpoint.handler(call, **arguments)
        return Rendered.of(reply, call) if isinstance(reply, Reply) else reply


def _newest_for(endpoints: Sequence[Endpoint], version: versions.Microversion) -> Endpoint:
    """Return the first of `endpoints`, which are sorted newest first, that `version` has."""
    for endpoint in endpoints:
        if version >= endpoint.since:
            return endpoint
    raise exceptions.default_exceptions[endpoints[-1].too_early_status](
        description=f"This route needs microversion {endpoints[-1].since.number} or later.",
    )


def _check_media_types(request: flask.Request, endpoint: Endpoint) -> None:
    """Raise 415 for a body that is not JSON, and 406 if Accept rules out a JSON answer."""
    is_left_out = endpoint.body_is_optional and not request.content_type
    if endpoint.body and not is_left_out and request.mimetype != _JSON:
        raise exceptions.UnsupportedMediaType(f"Content-Type must be {_JSON}.")
    answer = endpoint.media_type if request.method == "GET" and endpoint.rule else None
    if (
        answer == _JSON
        and request.headers.get("Accept", answer) != answer
        and not errors.accepts(request, answer)
    ):
        raise exceptions.NotAcceptable(f"Accept must allow {answer}.")
