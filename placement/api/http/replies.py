"""A handler's reply as WSGI wants it, made with less work than a Flask response."""

import functools
import time
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from wsgiref.types import WSGIEnvironment

import orjson
from werkzeug.http import http_date
from werkzeug.urls import iri_to_uri

from placement.api import versions
from placement.api.http.call import Call
from placement.api.http.endpoints import Reply
from placement.api.http.streaming import StreamedJson

Headers = list[tuple[str, str]]

_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}
_http_date = functools.lru_cache(maxsize=16)(http_date)


@dataclass(slots=True)
class Rendered:
    """A Reply, serialized. It has the one method of flask.Response that app.py calls."""

    body: Iterable[bytes]
    status_line: str
    headers: Headers

    @classmethod
    def of(cls, reply: Reply, call: Call) -> "Rendered":
        body = orjson.dumps(reply.body) if isinstance(reply.body, dict) else reply.body
        headers = [] if body is None else [("Content-Type", "application/json")]
        if reply.status != HTTPStatus.NO_CONTENT:
            length = body.length if isinstance(body, StreamedJson) else len(body or b"")
            headers.append(("Content-Length", str(length)))
        if reply.status == HTTPStatus.ACCEPTED:
            headers.append(("Retry-After", "1"))
        if reply.location:
            url = call.request.root_url + reply.location.lstrip("/")
            headers.append(("Location", iri_to_uri(url)))
        if (body is not None or reply.modified_at) and call.version >= versions.CACHE_HEADERS:
            headers.append(("Last-Modified", _http_date(reply.modified_at or int(time.time()))))
            headers.append(("Cache-Control", "no-cache"))
        pieces = [body] if isinstance(body, bytes) else body or []
        return cls(pieces, _STATUS_LINES[reply.status], headers)

    def get_wsgi_response(self, environ: WSGIEnvironment) -> tuple[Iterable[bytes], str, Headers]:
        body = [] if environ["REQUEST_METHOD"] == "HEAD" else self.body
        return body, self.status_line, self.headers
