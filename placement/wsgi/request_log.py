"""What is noted of each request: one log line, and its metrics."""

import logging
import re
import string
import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.wsgi import ClosingIterator

from placement.api import versions
from placement.api.http.keys import REQUEST_ID_HEADER
from placement.wsgi.request_metrics import RequestMetrics

LOG = logging.getLogger("placement.requestlog")
_GLOBAL_ID = re.compile(r"req-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PLAIN = string.punctuation.replace('"', "")
_LINE = '%s %s %s "%s %s" status: %s len: %s microversion: %s time: %.4f'


def with_request_log(application: WSGIApplication) -> WSGIApplication:
    metrics = RequestMetrics()

    def logged(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        began = time.perf_counter()
        started: list[tuple[str, list[tuple[str, str]]]] = []

        def start(status: str, headers: list[tuple[str, str]], *failure: Any) -> Any:
            started.append((status, headers))
            return start_response(status, headers, *failure)

        def log() -> None:
            seconds = time.perf_counter() - began
            for status, headers in started[-1:]:
                if LOG.isEnabledFor(logging.INFO):
                    _log(environ, status, dict(headers), seconds)
                metrics.record(environ, status[:3], seconds)

        # Once the answer is out, so that the client does not wait for either.
        return ClosingIterator(application(environ, start), log)

    return logged


def _log(environ: WSGIEnvironment, status: str, headers: dict[str, str], seconds: float) -> None:
    global_id = environ.get("HTTP_X_OPENSTACK_REQUEST_ID", "")
    target = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
    if query := environ.get("QUERY_STRING"):
        target += f"?{query}"
    values = (
        headers.get(REQUEST_ID_HEADER, "-"),
        global_id if _GLOBAL_ID.fullmatch(global_id) else "-",
        _one_word(environ.get("REMOTE_ADDR") or "-"),
        _one_word(environ["REQUEST_METHOD"]),
        _one_word(target),
        status[:3],
        headers.get("Content-Length", "-"),
        headers.get(versions.HEADER, "-").rpartition(" ")[2],
        seconds,
    )
    # LOG.info would walk the stack to find this line's number.
    LOG.handle(LOG.makeRecord(LOG.name, logging.INFO, __file__, 0, _LINE, values, None))


def _one_word(text: str) -> str:
    """A caller's text can't end a field or a line, or reach a terminal as a control code."""
    return quote(text.encode("latin-1", "replace"), _PLAIN)
