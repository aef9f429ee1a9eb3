"""A gunicorn worker that slow or idle clients cannot block.

gunicorn's own waits for a client on one of its few threads. Here each connection has a thread, and
`threads` only limits how many run the application at once.
"""

import resource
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


class Worker(ThreadWorker):  # type: ignore[misc]
    patience_seconds = 60  # for a request's head, each read of its body, and taking the answer

    def init_process(self) -> None:
        self._turns = threading.Semaphore(self.cfg.threads)
        self._own = threading.local()
        self._deadlines: dict[Any, float] = {}  # of the connections that wait for their client
        # The usual soft limit is lower than `worker_connections` needs.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        super().init_process()

    def get_thread_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.cfg.worker_connections)

    def load_wsgi(self) -> None:
        super().load_wsgi()
        self._application: WSGIApplication = self.wsgi
        self.wsgi: WSGIApplication = self._in_turn

    def notify(self) -> None:
        """gunicorn calls this at least once a second."""
        super().notify()
        now = time.monotonic()
        for conn, deadline in self._deadlines.copy().items():
            if deadline < now:
                _hang_up(conn.sock)

    def handle(self, conn: Any) -> Any:
        self._own.conn = conn
        self._wait_for_client()
        try:
            stays_open = super().handle(conn)
        finally:
            del self._deadlines[conn]
        if not stays_open:
            # Otherwise the one thread that accepts connections would wait for this client to go.
            with suppress(OSError):
                twin = socket.socket(fileno=socket.dup(conn.sock.fileno()))
                util.close_graceful(twin, max_drain=sys.maxsize)  # or a 413 could be lost
            _hang_up(conn.sock)
        return stays_open

    def _in_turn(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/healthcheck":  # which must answer when all else is stuck
            return self._application(environ, start_response)
        environ["wsgi.input"] = _Body(environ["wsgi.input"], self._aside)
        self._take_turn()
        try:
            return self._application(environ, start_response)
        finally:
            self._give_turn()

    @contextmanager
    def _aside(self) -> Iterator[None]:
        self._give_turn()
        try:
            yield
        finally:
            self._take_turn()

    def _take_turn(self) -> None:
        del self._deadlines[self._own.conn]
        self._turns.acquire()

    def _give_turn(self) -> None:
        self._turns.release()
        self._wait_for_client()

    def _wait_for_client(self) -> None:
        self._deadlines[self._own.conn] = time.monotonic() + self.patience_seconds


class _Body:
    """A request's body. Another request has the turn while this one waits for its client."""

    def __init__(self, stream: InputStream, aside: Callable[[], AbstractContextManager[None]]):
        self._stream, self._aside = stream, aside

    def read(self, size: int = -1) -> bytes:
        with self._aside():
            return self._stream.read(size)

    def readline(self, size: int = -1) -> bytes:
        with self._aside():
            return self._stream.readline(size)


def _hang_up(client: socket.socket) -> None:
    with suppress(OSError):
        socket.socket.shutdown(client, socket.SHUT_RDWR)  # beneath TLS, which another thread uses
