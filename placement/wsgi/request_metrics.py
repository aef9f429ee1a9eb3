"""Counting each request, for /metrics."""

import logging
import os
import threading
from wsgiref.types import WSGIEnvironment

from placement.api import routes
from placement.api.http import keys
from placement.api.metrics import folders
from placement.api.metrics.tally import CLAIMS, CONFLICTS, REQUESTS, Tally

_OTHER = "other"
_LOG = logging.getLogger(__name__)


class RequestMetrics:
    def __init__(self) -> None:
        self._served = {(endpoint.method, endpoint.path) for endpoint in routes.ALL}
        self._tally: Tally | None = None
        self._process = 0
        self._opening = threading.Lock()

    def record(self, environ: WSGIEnvironment, status: str, seconds: float) -> None:
        if self._process != os.getpid():
            self._open(environ)
        if (tally := self._tally) is None:
            return
        # No label is a caller's text, so no caller can add series.
        method, route = environ["REQUEST_METHOD"], environ.get(keys.ROUTE) or _OTHER
        if (method, route) not in self._served:
            method = _OTHER
        tally.time(seconds, method, route)
        tally.count(REQUESTS, method, route, status)
        if status == "409":
            tally.count(CONFLICTS, environ[keys.ERROR_CODE])
        if environ.get(keys.IS_CLAIM):
            outcome = "granted" if status < "300" else "refused" if status == "409" else "failed"
            tally.count(CLAIMS, route, outcome)

    def _open(self, environ: WSGIEnvironment) -> None:
        """At a worker's first request, since only then is it known to be one."""
        with self._opening:
            if self._process == os.getpid():
                return
            self._tally = None
            try:
                folders.remove_abandoned()
                self._tally = Tally(folders.of_server(environ))
            except OSError as error:
                _LOG.warning("Requests are not counted. Set TMPDIR to a usable folder: %s", error)
            self._process = os.getpid()
