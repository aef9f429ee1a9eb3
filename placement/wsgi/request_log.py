"""The middleware that records each request: one log line, and its metrics."""

import logging
import os
import re
import string
import threading
import time
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import Counter, Histogram
from werkzeug.wsgi import ClosingIterator

from placement.api import routes, versions
from placement.api.http import keys
from placement.api.metrics import multiprocess

LOG = logging.getLogger("placement.requestlog")
_GLOBAL_ID = re.compile(r"req-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SAFE_CHARACTERS = string.punctuation.replace('"', "")
_NEEDS_NO_ESCAPE = re.compile(f"[A-Za-z0-9{re.escape(_SAFE_CHARACTERS)}]*").fullmatch
_LINE = '%s %s %s "%s %s" status: %s len: %s microversion: %s time: %.4f user: %s project: %s'
_OTHER = "other"  # the label of an unknown route or method
_OUTCOMES = {"200": "granted", "204": "granted", "202": "waiting", "409": "refused"}  # of a claim
_BUCKET_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
# Not LOG, in which every line is a request.
_METRICS_LOG = logging.getLogger("placement.wsgi.request_metrics")


def with_request_log(application: WSGIApplication) -> WSGIApplication:
    """Return middleware that logs and counts each request once its answer is sent."""

    def logged(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        began = time.perf_counter()
        started: list[tuple[str, list[tuple[str, str]]]] = []

        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            started.append((status, headers))
            return start_response(status, headers, *exc_info)

        def log() -> None:
            seconds = time.perf_counter() - began
            for status, headers in started[-1:]:
                if LOG.isEnabledFor(logging.INFO):
                    _log(environ, status, dict(headers), seconds)
                METRICS.record(environ, status[:3], seconds)

        # On close, so that the client waits for neither the log nor the metrics.
        return ClosingIterator(application(environ, start), log)

    return logged


def _log(environ: WSGIEnvironment, status: str, headers: dict[str, str], seconds: float) -> None:
    global_id = environ.get("HTTP_X_OPENSTACK_REQUEST_ID", "")
    target = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
    if query := environ.get("QUERY_STRING"):
        target += f"?{query}"
    identity = environ.get(keys.IDENTITY)
    caller = (identity.caller, identity.project_id) if identity else (None, None)
    values = (
        headers.get(keys.REQUEST_ID_HEADER, "-"),
        global_id if _GLOBAL_ID.fullmatch(global_id) else "-",
        _escaped(environ.get("REMOTE_ADDR") or "-"),
        _escaped(environ["REQUEST_METHOD"]),
        _escaped(target),
        status[:3],
        headers.get("Content-Length", "-"),
        headers.get(versions.HEADER, "-").rpartition(" ")[2],
        seconds,
        *(_escaped(each or "-", "utf-8") for each in caller),
    )
    # LOG.info would walk the stack to find this line's number.
    LOG.handle(LOG.makeRecord(LOG.name, logging.INFO, __file__, 0, _LINE, values, None))


def _escaped(text: str, encoding: str = "latin-1") -> str:
    """Return a caller's text percent-encoded, so it can't end a field or hold control codes."""
    if _NEEDS_NO_ESCAPE(text):
        return text
    return quote(text.encode(encoding, "replace"), _SAFE_CHARACTERS)


class _Counts:
    """One worker's metrics, which are kept in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._index_lock = multiprocess.count_in(folder)
        counter = partial(Counter, namespace="placement", registry=None)
        histogram = partial(Histogram, namespace="placement", registry=None, buckets=_BUCKET_BOUNDS)
        latency = histogram("request_duration_seconds", "Time to answer.", ["method", "route"])
        requests = counter("requests", "Requests answered.", ["method", "route", "status"])
        claims = counter("claims", "Requests that claim resources.", ["route", "outcome"])
        conflicts = counter("conflicts", "Answers with status 409.", ["code"])
        # Each returns the series for its labels, which the library is slow to look up.
        self.latency, self.requests = cache(latency.labels), cache(requests.labels)
        self.claims, self.conflicts = cache(claims.labels), cache(conflicts.labels)


class RequestMetrics:
    """Counts requests for /metrics, in the files of whichever process it finds itself in."""

    def __init__(self) -> None:
        self._served = {(method, each.path) for each in routes.ALL for method in each.methods}
        self._counts: _Counts | None = None
        self._pid = 0
        self._open_lock = threading.Lock()

    def record(self, environ: WSGIEnvironment, status: str, seconds: float) -> None:
        if self._pid != os.getpid():
            self._open(environ)
        if (counts := self._counts) is None:
            return
        # No label is a caller's text, so no caller can add series.
        method, route = environ["REQUEST_METHOD"], environ.get(keys.ROUTE) or _OTHER
        if (method, route) not in self._served:
            method = _OTHER
        if not environ.get(keys.HAS_WAITED):
            counts.latency(method, route).observe(seconds)
        counts.requests(method, route, status).inc()
        if status == "409":
            counts.conflicts(environ[keys.ERROR_CODE]).inc()
        if environ.get(keys.IS_CLAIM):
            outcome = _OUTCOMES.get(status, "failed")
            counts.claims(route, outcome).inc()

    def _open(self, environ: WSGIEnvironment) -> None:
        """Open this process's files, or log once that it cannot.

        This waits for the first request, since only then is the process known to be a worker.
        """
        with self._open_lock:
            if self._pid == os.getpid():
                return
            self._counts = None
            try:
                multiprocess.remove_abandoned_folders()
                self._counts = _Counts(multiprocess.server_folder(environ))
            except OSError as error:
                _METRICS_LOG.warning(
                    "Requests are not counted. Set TMPDIR to a usable folder: %s", error
                )
            self._pid = os.getpid()


METRICS = RequestMetrics()  # one for all applications, as prometheus-client's mode is global
