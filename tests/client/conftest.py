import io
import json
import logging
import os
import shlex
import socket
from types import SimpleNamespace

import pytest
from werkzeug import Request, Response

from placement.client import Client, Retries
from placement.cmd.main import Placement
from tests.support.processes import servers
from tests.support.processes.extender import rig  # noqa: F401
from tests.support.processes.jobs import start  # noqa: F401
from tests.support.processes.moves import fleet  # noqa: F401


class Gateway:
    """Stands before the application, records requests, and spoils the next few on demand."""

    def __init__(self, app):
        self.app = app
        self.requests = []
        self.refusals = []  # answers given in the application's place
        self.losses = []  # methods whose next request is carried out, but answered with a 503
        self.down = False
        self.roles = "admin,service"
        self.revoked = set()  # tokens

    def __call__(self, environ, start_response):
        environ["HTTP_X_ROLES"] = self.roles
        request = Request(environ, shallow=True)
        self.requests.append(request)
        if self.down:
            answer = Response("away", 503)
        elif request.headers.get("X-Auth-Token") in self.revoked:
            answer = Response("revoked", 401)
        elif self.refusals:
            answer = self.refusals.pop(0)
        elif request.method in self.losses:
            self.losses.remove(request.method)
            Response.from_app(self.app, environ, buffered=True)
            answer = Response("lost", 503)
        else:
            answer = self.app
        return answer(environ, start_response)


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("OS_", "PLACEMENT_URL", "PLACEMENT_TOKEN")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def gateway(api):
    gateway = Gateway(api.app)
    with servers.threaded_server(gateway) as gateway.url:
        yield gateway


@pytest.fixture
def client(gateway):
    with Client(gateway.url, "admin", retries=Retries(first_pause=0.001)) as client:
        yield client


@pytest.fixture
def idle_socket():
    """It refuses connections, or once it listens, never answers."""
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        yield idle, f"http://127.0.0.1:{idle.getsockname()[1]}"


class Stream(io.StringIO):
    encoding = "utf-8"


@pytest.fixture(scope="module")
def app():
    app = Placement()
    app.configure_logging = lambda: None  # it would add a handler to the root logger on each run
    app.LOG = logging.getLogger(__name__)
    return app


@pytest.fixture
def attempt(app, gateway, monkeypatch):
    monkeypatch.setenv("PLACEMENT_URL", gateway.url)
    monkeypatch.setenv("PLACEMENT_TOKEN", "admin")

    def attempt(line, *words, terminal=False):
        app.stdout, app.stderr = Stream(), Stream()
        app.stderr.isatty = lambda: terminal
        try:
            status = app.run([*shlex.split(line), *words])
        except SystemExit as stop:
            status = stop.code
        return SimpleNamespace(status=status, out=app.stdout.getvalue(), err=app.stderr.getvalue())

    return attempt


@pytest.fixture
def run(attempt):
    def run(line, *words):
        result = attempt(line, *words)
        assert (result.status, result.err) == (0, "")
        return result.out

    return run


@pytest.fixture
def data(run):
    return lambda line, *words: json.loads(run(line, *words, "-f", "json"))
