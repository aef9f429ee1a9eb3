"""The HTTP server that kube-scheduler calls: filter, prioritize and bind, and /healthz."""

import http.server
import ipaddress
import random
import re
import socket
import socketserver
import ssl
import sys
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import orjson
from cachetools import LRUCache

from placement.client import ClientError, Invalid
from placement.kubernetes.claims import obstacle_of
from placement.kubernetes.controller import REASON_PREFIX, Controller
from placement.kubernetes.pods import Json, Pod
from placement.model.errors import PlacementError, SetupError

_MAX_SCORE = 10  # kube-scheduler's MaxExtenderPriority
_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")
_MAX_BODY_BYTES = 16 * 2**20
_IDLE_SECONDS = 120  # more than Go's client keeps a connection, so that it is the one to close
_RECENT_PODS = 4096


class Verbs:
    """The answers to kube-scheduler. Filter notes the pod, which bind would have to read."""

    def __init__(self, controller: Controller, sample: int | None = None) -> None:
        """`sample` is the most nodes that a filter passes."""
        self._controller, self._sample = controller, sample
        self._pods = LRUCache[str, Pod](_RECENT_PODS)
        self._lock = threading.Lock()

    def filter(self, arguments: Json) -> Json:
        if (names := arguments.get("NodeNames")) is None:
            return {"Error": f"{REASON_PREFIX}set nodeCacheCapable: true for this extender"}
        pod = self._controller.cluster.parse(arguments["Pod"])
        fits, refusals = self._controller.claims.judge(pod.namespace, pod.containers, _texts(names))
        with self._lock:
            self._pods[pod.uid] = pod
        if names and not fits:
            self._controller.waiting.add(pod, names)
        failed: dict[bool, dict[str, str]] = {True: {}, False: {}}
        for reason, nodes, lacks_room in refusals:
            failed[lacks_room] |= dict.fromkeys(nodes, REASON_PREFIX + reason)
        passing = list(filter(fits.__contains__, names))
        if self._sample and len(passing) > self._sample:
            passing = random.sample(passing, self._sample)
        return {
            "NodeNames": passing,
            "FailedNodes": failed[True],
            "FailedAndUnresolvableNodes": failed[False],
        }

    def prioritize(self, arguments: Json) -> list[Json]:
        pod, names = self._controller.cluster.parse(arguments["Pod"]), arguments["NodeNames"]
        points = _by_rank(self._controller.claims.scores(pod.containers, _texts(names)))
        return [{"Host": each, "Score": points.get(each, _MAX_SCORE // 2)} for each in names]

    def bind(self, arguments: Json) -> Json:
        keys = "PodNamespace", "PodName", "PodUID", "Node"
        namespace, name, uid, node = _texts([arguments[key] for key in keys])
        if not (_NAME.fullmatch(namespace) and _NAME.fullmatch(name)):  # they go into a URL
            raise ValueError("no pod has such a name")
        with self._lock:
            pod = self._pods.pop(uid, None)
        try:
            if not pod:
                if not (pod := self._controller.cluster.get(namespace, name, uid)):
                    raise PlacementError("the pod has ended or gone")
                self._controller.claims.catch_up(pod.containers)
            self._controller.claims.bind(pod, node)
        except ClientError as error:
            words = error.detail if isinstance(error, Invalid) else obstacle_of(error)
            return {"Error": REASON_PREFIX + words}
        except PlacementError as error:
            return {"Error": f"{REASON_PREFIX}{error}"}
        return {"Error": ""}


def _by_rank(scores: dict[str, float]) -> dict[str, int]:
    """Return points by dense rank, the most for the best alone, or none if all scores are equal.

    The scores of `tight` lie so close together that rounding them would make them equal.
    """
    ranks = {score: rank for rank, score in enumerate(sorted(set(scores.values())))}
    if len(ranks) < 2:
        return {}
    return {name: _MAX_SCORE * ranks[score] // (len(ranks) - 1) for name, score in scores.items()}


def _texts(items: Any) -> list[str]:
    if not (isinstance(items, list) and set(map(type, items)) <= {str} and all(items)):
        raise TypeError("a name is empty, or is not text")
    return items


class Server(socketserver.ThreadingTCPServer):
    """A thread for each connection, so that binds which wait for a node hold up no filter."""

    allow_reuse_address, daemon_threads, request_queue_size = True, True, 1024

    def __init__(
        self,
        bind: str,
        tls: ssl.SSLContext | None,
        controller: Controller,
        sample: int | None = None,
    ) -> None:
        self.controller, verbs = controller, Verbs(controller, sample)
        self.verbs: dict[str, Callable[[Json], object]] = {
            f"/{each.__name__}": each for each in (verbs.filter, verbs.prioritize, verbs.bind)
        }
        try:
            parts = urlsplit(f"//{bind}")
            if not parts.hostname or parts.port is None:
                raise ValueError("give HOST:PORT")
            self.address_family, *_, address = socket.getaddrinfo(
                parts.hostname, parts.port, type=socket.SOCK_STREAM
            )[0]
            if not (tls or ipaddress.ip_address(address[0]).is_loopback):
                raise ValueError(
                    "whoever reaches it can bind pods, so any address but loopback needs "
                    "--tls-cert-file and --client-ca-file"
                )
            super().__init__(address, _Handler)  # type: ignore[arg-type]
        except (OSError, ValueError) as error:
            raise SetupError(f"--bind {bind}: {error}") from error
        if tls:
            # The handshake is left to the connection's own thread.
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        host = parts.netloc.rpartition(":")[0]
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_address[1]}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if isinstance(error := sys.exception(), ssl.SSLError):
            self.controller.log(f"Refused {client_address[0]}: {error}")
        elif not isinstance(error, OSError):
            super().handle_error(request, client_address)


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
    server: Server
    protocol_version = "HTTP/1.1"  # for keep-alive, which werkzeug's server lacks
    timeout = _IDLE_SECONDS
    disable_nagle_algorithm = True
    wbufsize = -1  # buffered, so that headers and body are sent together

    def do_GET(self) -> None:
        if self.path != "/healthz":
            self.send_error(404)
        elif self.server.controller.has_adopted:
            self._answer(200, "ok")
        else:
            self._answer(503, self.server.controller.claims.obstacle)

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
