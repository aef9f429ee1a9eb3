"""A gunicorn worker that slow or idle clients cannot block.

gunicorn's threaded worker waits for a client on one of its few threads. Here each connection has a
thread, and `threads` is the number of requests that the application lets run at once
(api/http/turns.py). A request that waits for its client is not one of them.

A connection that is idle for more than a moment has no thread. It is kept for long, because a
request that is sent just as the server closes its connection is lost.
"""

import resource
import select
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from wsgiref.types import InputStream, StartResponse, WSGIApplication, WSGIEnvironment

from gunicorn import util
from gunicorn.workers.gthread import ThreadWorker

from placement.api.http.keys import MOST_WAITING, PERMITS

# Longer than load balancers keep an idle connection: mostly 60 s, and 600 s at Google. It is no
# whole number of minutes, which is how often Nova's tasks run on connections that they never close.
KEEP_ALIVE_SECONDS = 620
_STOPPING_KEEP_ALIVE_SECONDS = 1  # enough to answer a request that is already on its way
_STOPPING_POLL_SECONDS = 0.1
_NEXT_REQUEST_MILLISECONDS = 20


class Worker(ThreadWorker):  # type: ignore[misc]
    # The client's timeout: to send the headers, for each read of the body, and to take the answer.
    # Subclasses set it by this name.
    patience_seconds = 60

    def init_process(self) -> None:
        self._local = threading.local()
        self._deadlines: dict[Any, float] = {}  # of the connections that wait for their client
        # gunicorn does not tell its default from the same value given by the user.
        if self.cfg.keepalive == self.cfg.settings["keepalive"].default:
            self.cfg.set("keepalive", KEEP_ALIVE_SECONDS)
        # Past this many idle connections, answers say "Connection: close", which loses no request.
        self.max_keepalived = self.cfg.worker_connections // 2
        # The usual soft limit is lower than `worker_connections` needs.
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        super().init_process()

    def get_thread_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.cfg.worker_connections)

    def load_wsgi(self) -> None:
        super().load_wsgi()
        self._application: WSGIApplication = self.wsgi
        self.wsgi: WSGIApplication = self._call_application

    def notify(self) -> None:
        """Also drop clients that have timed out. gunicorn calls this at least once a second."""
        super().notify()
        now = time.monotonic()
        for conn, deadline in self._deadlines.copy().items():
            if deadline < now:
                _shut_down(conn.sock)

    def wait_for_and_dispatch_events(self, timeout: float) -> None:
        """Also expire idle connections that would hold up a stop, or keep new clients out.

        gunicorn closes the expired ones right after each call. Both queues have the oldest first.
        """
        if not self.alive:
            timeout = min(timeout, _STOPPING_POLL_SECONDS)
        super().wait_for_and_dispatch_events(timeout)
        unused, used = self.pending_conns, self.keepalived_conns
        if not self.alive:
            latest = time.monotonic() + _STOPPING_KEEP_ALIVE_SECONDS
            for conn in (*unused, *used):
                conn.timeout = min(conn.timeout, latest)
        elif self.nr_conns >= self.worker_connections and (idle := unused or used):
            idle[0].timeout = 0

    def handle(self, conn: Any) -> Any:
        """Serve requests, on the connection's thread. Return whether the connection stays open."""
        self._local.conn = conn
        self._start_client_timeout()
        try:
            while (stays_open := super().handle(conn)) is True and self._asks_again(conn):
                self._start_client_timeout()
        finally:
            del self._deadlines[conn]
        if not stays_open:
            # A lingering close. gunicorn would do it on the one thread that accepts connections.
            with suppress(OSError):
                duplicate = socket.socket(fileno=socket.dup(conn.sock.fileno()))
                util.close_graceful(duplicate, max_drain=sys.maxsize)  # a reset could lose a 413
            _shut_down(conn.sock)
        return stays_open

    def _asks_again(self, conn: Any) -> bool:
        """Return whether the client soon sends more, which spares two changes of thread."""
        if not self.alive or self.nr_conns > self.max_keepalived:
            return False
        poller = select.poll()
        poller.register(conn.sock, select.POLLIN)
        return bool(poller.poll(_NEXT_REQUEST_MILLISECONDS))

    def _call_application(
        self, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        """Return the application's response. Its time does not count against the client."""
        environ[PERMITS], environ[MOST_WAITING] = self.cfg.threads, self._most_waiting
        environ["wsgi.input"] = _Body(environ["wsgi.input"], self._waiting_for_client)
        del self._deadlines[self._local.conn]
        try:
            return self._application(environ, start_response)
        finally:
            self._start_client_timeout()

    def _most_waiting(self) -> int:
        """Return how many readers may wait for an event. None may hold up a stop."""
        return int(self.worker_connections // 2) if self.alive else 0

    @contextmanager
    def _waiting_for_client(self) -> Iterator[None]:
        self._start_client_timeout()
        try:
            yield
        finally:
            del self._deadlines[self._local.conn]

    def _start_client_timeout(self) -> None:
        self._deadlines[self._local.conn] = time.monotonic() + self.patience_seconds


class _Body:
    """A request's wsgi.input, of which each read has the client's timeout."""

    def __init__(self, stream: InputStream, timed: Callable[[], AbstractContextManager[None]]):
        self._stream, self._timed = stream, timed

    def read(self, size: int = -1) -> bytes:
        with self._timed():
            return self._stream.read(size)

    def readline(self, size: int = -1) -> bytes:
        with self._timed():
            return self._stream.readline(size)


def _shut_down(client: socket.socket) -> None:
    with suppress(OSError):
        # The plain socket's method, since another thread may be using the TLS layer.
        socket.socket.shutdown(client, socket.SHUT_RDWR)
