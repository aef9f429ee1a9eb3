"""The HTTP servers: one for kube-scheduler's verbs, and one for a kubelet's probes alone.

They are Tornado's. Of the threaded servers, werkzeug's closes every connection, and in cheroot's a
client that is silent in the TLS handshake holds up all others.
"""

import asyncio
import contextlib
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from ipaddress import ip_address
from typing import Any

import orjson
from tornado.httpserver import HTTPServer
from tornado.routing import URLSpec
from tornado.web import Application, RequestHandler

from placement.kubernetes.controller import Controller
from placement.kubernetes.pods import Json
from placement.kubernetes.verbs import Verbs
from placement.kubernetes.words import REASON_PREFIX
from placement.model.errors import SetupError

_IDLE_SECONDS = 120  # more than Go's client keeps a connection, so that it is the one to close
_MOST_CALLS = 1024  # at once: kube-scheduler binds many pods together, and no filter may wait
_MAX_PROBE_BYTES = 2**16  # anyone can reach that port


@contextlib.contextmanager
def serving_verbs(
    bind: str, tls: ssl.SSLContext | None, controller: Controller, sample: int | None = None
) -> Iterator[str]:
    """Serve the verbs and the probes, and yield their URL."""
    verbs, threads = Verbs(controller, sample), ThreadPoolExecutor(_MOST_CALLS)
    routes = [
        URLSpec(f"/{verb.__name__}", _Verb, {"verb": verb, "threads": threads})
        for verb in (verbs.filter, verbs.prioritize, verbs.preempt, verbs.bind)
    ]
    listener, address = _listen("--bind", bind, only_loopback=not tls)
    with threads, _serving(listener, [*routes, _probes(controller)], ssl_options=tls):
        yield f"{'https' if tls else 'http'}://{address}"


@contextlib.contextmanager
def serving_probes(bind: str, controller: Controller) -> Iterator[str]:
    """Serve /healthz and /livez alone, and yield their URL."""
    listener, address = _listen("--probes", bind, only_loopback=False)
    with _serving(listener, [_probes(controller)], max_body_size=_MAX_PROBE_BYTES):
        yield f"http://{address}"


def tls_context(cert: str | None, key: str | None, client_ca: str | None) -> ssl.SSLContext | None:
    """Return a context that demands a client's certificate, or None if no file is given."""
    if not (cert or key or client_ca):
        return None
    if not (cert and client_ca):
        raise SetupError("TLS needs both --tls-cert-file and --client-ca-file.")
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_ca)
        context.load_cert_chain(cert, key)
    except OSError as error:
        files = ", ".join(filter(None, (cert, key, client_ca)))
        raise SetupError(f"Cannot use {files} for TLS: {error}") from error
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def _listen(option: str, bind: str, *, only_loopback: bool) -> tuple[socket.socket, str]:
    """Return a listening socket, and `bind` with the port that it got."""
    host, _, port = bind.rpartition(":")
    try:
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise ValueError("give HOST:PORT")
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        if only_loopback and not ip_address(address[0]).is_loopback:
            raise ValueError(
                "whoever reaches it can bind pods, so any address but loopback needs "
                "--tls-cert-file and --client-ca-file"
            )
        listener = socket.create_server(
            address, family=family, backlog=_MOST_CALLS, dualstack_ipv6=family == socket.AF_INET6
        )
    except (OSError, ValueError) as error:
        raise SetupError(f"{option} {bind}: {error}") from error
    listener.setblocking(False)
    return listener, f"{host}:{listener.getsockname()[1]}"


@contextlib.contextmanager
def _serving(listener: socket.socket, routes: list[URLSpec], **options: Any) -> Iterator[None]:
    """Serve `routes` by an event loop in a thread of its own."""
    # No request is logged, since there are several for each pod.
    application = Application([*routes], log_function=lambda handler: None)
    stop = Future[None]()

    async def serve() -> None:
        server = HTTPServer(
            application,
            idle_connection_timeout=_IDLE_SECONDS,
            body_timeout=_IDLE_SECONDS,
            **options,
        )
        server.add_socket(listener)
        await asyncio.wrap_future(stop)
        server.stop()
        await server.close_all_connections()

    (thread := threading.Thread(target=asyncio.run, args=[serve()], daemon=True)).start()
    try:
        yield
    finally:
        stop.set_result(None)
        thread.join()


def _probes(controller: Controller) -> URLSpec:
    return URLSpec("/(healthz|livez)", _Probe, {"controller": controller})


class _JsonHandler(RequestHandler):
    def answer(self, status: int, body: object) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "application/json")
        self.write(orjson.dumps(body))


class _Probe(_JsonHandler):
    def initialize(self, controller: Controller) -> None:
        self._controller = controller

    def get(self, probe: str) -> None:
        if probe == "livez" or self._controller.is_ready:
            self.answer(200, "ok")
        else:
            self.answer(503, self._controller.standing.obstacle)


class _Verb(_JsonHandler):
    def initialize(self, verb: Callable[[Json], object], threads: Executor) -> None:
        self._verb, self._threads = verb, threads

    async def post(self) -> None:
        try:
            call = self._threads.submit(self._verb, orjson.loads(self.request.body))
            self.answer(200, await asyncio.wrap_future(call))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            self.answer(400, {"Error": f"{REASON_PREFIX}a malformed request: {error!r:.200}"})
