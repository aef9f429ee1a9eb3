"""A gunicorn worker that slow or idle clients cannot block.

gunicorn's own waits for a client on one of its few threads. Here each connection has a thread, and
`threads` only limits how many run the application at once.
"""

import resource
import socket
import struct
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any
from wsgiref.types import InputStream, StartResponse, WSGIApplication, WSGIEnvironment

from gunicorn import util
from gunicorn.workers.gthread import ThreadWorker

_SILENCE_SECONDS = 20


class Worker(ThreadWorker):  # type: ignore[misc]
    def init_process(self) -> None:
        # The usual soft limit is lower than `worker_connections` needs.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        super().init_process()

    def get_thread_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.cfg.worker_connections)

    def load_wsgi(self) -> None:
        super().load_wsgi()
        self.wsgi: WSGIApplication = _few_at_once(self.wsgi, self.cfg.threads)

    def handle(self, conn: Any) -> Any:
        # In the kernel, because gunicorn keeps resetting Python's own time-out.
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            conn.sock.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _SILENCE_SECONDS, 0))
        stays_open = super().handle(conn)
        if not stays_open:
            # Otherwise the one thread that accepts connections would wait for this client to go.
            with suppress(OSError):
                twin = socket.socket(fileno=socket.dup(conn.sock.fileno()))
                util.close_graceful(twin, max_drain=sys.maxsize)  # or a 413 could be lost
                conn.sock.shutdown(socket.SHUT_RDWR)
        return stays_open


def _few_at_once(application: WSGIApplication, most: int) -> WSGIApplication:
    turns = threading.Semaphore(most)

    def limited(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/healthcheck":  # which must answer when all else is stuck
            return application(environ, start_response)
        environ["wsgi.input"] = _Body(environ["wsgi.input"], turns)
        with turns:
            return application(environ, start_response)

    return limited


class _Body:
    """A request's body. Another request has the turn while this one waits for its client."""

    def __init__(self, stream: InputStream, turns: threading.Semaphore) -> None:
        self._stream, self._turns = stream, turns

    def read(self, size: int = -1) -> bytes:
        with self._aside():
            return self._stream.read(size)

    def readline(self, size: int = -1) -> bytes:
        with self._aside():
            return self._stream.readline(size)

    @contextmanager
    def _aside(self) -> Iterator[None]:
        self._turns.release()
        try:
            yield
        finally:
            self._turns.acquire()
