"""The HTTP servers: one for kube-scheduler's verbs, and one for a kubelet's probes alone."""

import http.server
import socket
import socketserver
import ssl
import sys
from collections.abc import Callable, Mapping
from ipaddress import ip_address
from typing import Any

import orjson

from placement.kubernetes.controller import Controller
from placement.kubernetes.pods import Json
from placement.kubernetes.verbs import Verbs
from placement.kubernetes.words import REASON_PREFIX
from placement.model.errors import SetupError

_MAX_BODY_BYTES = 16 * 2**20
_IDLE_SECONDS = 120  # more than Go's client keeps a connection, so that it is the one to close


class Probes(socketserver.ThreadingTCPServer):
    """Serves /healthz and /livez. Each connection has a thread, so that none holds up another."""

    allow_reuse_address, daemon_threads, request_queue_size = True, True, 1024
    option, scheme = "--probes", "http"
    verbs: Mapping[str, Callable[[Json], object]] = {}

    def __init__(self, bind: str, controller: Controller) -> None:
        self.controller = controller
        host, _, port = bind.rpartition(":")
        try:
            if not (host and port.isdecimal() and int(port) < 2**16):
                raise ValueError("give HOST:PORT")
            self.address_family, *_, address = socket.getaddrinfo(
                host.strip("[]"), port, type=socket.SOCK_STREAM
            )[0]
            if self.verbs and self.scheme == "http" and not ip_address(address[0]).is_loopback:
                raise ValueError(
                    "whoever reaches it can bind pods, so any address but loopback needs "
                    "--tls-cert-file and --client-ca-file"
                )
            super().__init__(address, _Handler)  # type: ignore[arg-type]
        except (OSError, ValueError) as error:
            raise SetupError(f"{self.option} {bind}: {error}") from error
        self.url = f"{self.scheme}://{host}:{self.server_address[1]}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if isinstance(error := sys.exception(), ssl.SSLError):
            self.controller.log(f"Refused {client_address[0]}: {error}")
        elif not isinstance(error, OSError):
            super().handle_error(request, client_address)


class Server(Probes):
    """Serves the verbs too."""

    option = "--bind"

    def __init__(
        self,
        bind: str,
        tls: ssl.SSLContext | None,
        controller: Controller,
        sample: int | None = None,
    ) -> None:
        own, self.scheme = Verbs(controller, sample), "https" if tls else "http"
        self.verbs = {
            f"/{e.__name__}": e for e in (own.filter, own.prioritize, own.preempt, own.bind)
        }
        super().__init__(bind, controller)
        if tls:
            # The handshake is left to the connection's own thread.
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )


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


class _Handler(http.server.BaseHTTPRequestHandler):
    server: Probes
    protocol_version = "HTTP/1.1"  # for keep-alive, which werkzeug's server lacks
    timeout = _IDLE_SECONDS
    disable_nagle_algorithm = True
    wbufsize = -1  # buffered, so that headers and body are sent together

    def do_GET(self) -> None:
        if self.path not in ("/healthz", "/livez"):
            self.send_error(404)
        elif self.path == "/livez" or self.server.controller.is_ready:
            self._answer(200, "ok")
        else:
            self._answer(503, self.server.controller.standing.obstacle)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not (verb := self.server.verbs.get(self.path)):
            self.send_error(404)
        elif not length.isdecimal():
            self.send_error(411)
        elif int(length) > _MAX_BODY_BYTES:
            self.send_error(413, explain="Set nodeCacheCapable: true for this extender")
        else:
            try:
                self._answer(200, verb(orjson.loads(self.rfile.read(int(length)))))
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                self._answer(400, {"Error": f"{REASON_PREFIX}a malformed request: {error!r:.200}"})

    def log_message(self, *_: Any) -> None:
        """Log nothing, since there are several requests for each pod."""

    def _answer(self, status: int, body: object) -> None:
        content = orjson.dumps(body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
