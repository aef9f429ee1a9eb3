"""One request, as a route's handler sees it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import flask
from werkzeug.exceptions import RequestEntityTooLarge

from placement.api.http import keys
from placement.api.http.endpoints import Endpoint, Json
from placement.api.http.parameters import Query
from placement.api.schemas import bodies
from placement.api.versions import Microversion
from placement.db.connection.database import Database
from placement.db.search.cache import TreeCache
from placement.model.errors import Invalid
from placement.model.identity import Identity
from placement.model.settings import Settings
from placement.model.trait_changes import Author
from placement.service.reads.providers import get_provider


class Reference(Protocol):
    """The API reference. It is made from the routes, so they are handed it and never import it."""

    def openapi(self) -> Json: ...

    def page(self, document_url: str) -> str: ...


@dataclass(slots=True)
class Call:
    request: flask.Request
    endpoint: Endpoint
    version: Microversion
    request_id: str
    identity: Identity | None  # None only on an open route
    settings: Settings
    db: Database
    trees: TreeCache
    routes: Sequence[Endpoint]
    reference: Reference

    def body(self, screen: bodies.Screen | None = None) -> Any:
        assert self.endpoint.body is not None
        most = self.settings.limits.max_body_bytes
        # A chunked body has no length to go by, and shows that it is too long only by being read.
        raw = b"" if (self.request.content_length or 0) > most else self._read(most + 1)
        if max(len(raw), self.request.content_length or 0) > most:
            raise RequestEntityTooLarge(
                f"The body is too large: the limit is {most} bytes, set by [limits] max_body_bytes."
            )
        if not raw and self.endpoint.body_is_optional:
            return {}
        return bodies.load(raw, self.endpoint.body, self.version, screen)

    def body_about(self, provider_uuid: str) -> Any:
        with self.about(provider_uuid):
            return self.body()

    @contextmanager
    def about(self, provider_uuid: str, generation: int | None = None) -> Iterator[None]:
        """Let a missing provider, or a stale generation, outrank bad input found inside."""
        try:
            yield
        except Invalid:
            self.db.read_autocommit(get_provider, provider_uuid).require_generation(generation)
            raise

    def query(self) -> Query:
        return Query(self.request.args.lists(), self.endpoint.query, self.version)

    @property
    def author(self) -> Author:
        assert self.identity is not None
        return Author(self.identity.user_id, self.identity.project_id, self.request_id)

    def count_as_claim(self, is_claim: bool) -> None:
        self.request.environ[keys.IS_CLAIM] = is_claim

    def href(self, path: str) -> str:
        """A link that also holds beneath a prefix such as /placement."""
        return self.request.script_root + path

    def _read(self, most: int) -> bytes:
        self.request.max_content_length = most
        return self.request.get_data(cache=False)
