"""Idle connections. The workers' clock is moved on, so that no test waits for a time-out."""

import contextlib
import http.client
import runpy
import select
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from placement.wsgi.worker import KEEP_ALIVE_SECONDS
from tests.support.processes import commands, hosts
from tests.support.storage import databases

SAMPLE = Path(__file__).parents[2] / "etc/gunicorn.conf.py"
# Python runs this module at start-up. The file `skipped` holds the seconds to add to the clock.
# The file `idle-PORT` appears once the worker has started the timer of that client's connection.
SITECUSTOMIZE = """import pathlib, time, types
from gunicorn.workers import gthread
skipped = pathlib.Path(__file__).with_name("skipped")
clock = lambda: time.monotonic() + float(skipped.readlink().name)
gthread.time = types.SimpleNamespace(monotonic=clock)
gthread.DEFAULT_WORKER_DATA_TIMEOUT = 0.01  # after which a new connection counts as idle
set_timeout = gthread.TConn.set_timeout
def set_timeout_and_tell(conn):
    set_timeout(conn)
    skipped.with_name(f"idle-{conn.client[1]}").touch()
gthread.TConn.set_timeout = set_timeout_and_tell
"""


@pytest.fixture(autouse=True)
def skip_to(tmp_path, monkeypatch):
    def skip(seconds):
        (tmp_path / "draft").symlink_to(str(seconds))
        (tmp_path / "draft").replace(tmp_path / "skipped")

    skip(0)
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    hosts.write_config(tmp_path, databases.synced_file(tmp_path), "")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    return skip


@pytest.fixture
def connect():
    with contextlib.ExitStack() as opened:

        def connect(url):
            client = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
            client.connect()
            client.auto_open = False
            return opened.enter_context(contextlib.closing(client))

        yield connect


def ask(client):
    """Make a request, and return the answer's Connection header."""
    client.request("GET", "/")
    with client.getresponse() as response:
        response.read()
        return response.headers["Connection"]


def ask_and_go_idle(client, folder):
    """Like `ask`, and wait for the worker, which counts a connection as idle after its answer."""
    idle = folder / f"idle-{client.sock.getsockname()[1]}"
    header = ask(client)
    if header == "keep-alive":
        commands.wait_until(idle.exists)
    return header


def is_closed(client, wait=0):
    return bool(select.select([client.sock], [], [], wait)[0])


def worker_class(folder, *options):
    return hosts.hosted([*hosts.DEFAULT_SERVER, *options, hosts.APPLICATION], folder)


@contextlib.contextmanager
def placement_serve(folder):
    with commands.serving(folder, "--workers=1") as server:
        yield server.url


def sample(folder):
    return hosts.hosted([*hosts.GUNICORN, f"--config={SAMPLE}", "--workers=1"], folder)


SERVERS = {
    "placement serve": (placement_serve, KEEP_ALIVE_SECONDS),
    "the sample": (sample, KEEP_ALIVE_SECONDS),
    "the worker class": (worker_class, KEEP_ALIVE_SECONDS),
    "a time of the user's": (lambda folder: worker_class(folder, "--keep-alive=75"), 75),
}


@pytest.mark.parametrize(("server", "seconds"), SERVERS.values(), ids=list(SERVERS))
def test_an_idle_connection_lasts_its_time(tmp_path, connect, skip_to, server, seconds):
    with server(tmp_path) as url:
        returning, idle = connect(url), connect(url)
        for client in (returning, idle):
            ask_and_go_idle(client, tmp_path)

        skip_to(seconds - 19)
        for _ in range(2):  # so the worker has looked for expired connections since
            ask(connect(url))
        assert not is_closed(idle)
        assert ask(returning) == "keep-alive"

        skip_to(seconds)
        assert is_closed(idle, wait=60)


def test_the_sample_has_the_worker_classs_time():
    assert runpy.run_path(SAMPLE)["keepalive"] == KEEP_ALIVE_SECONDS > 600


def test_past_half_of_a_workers_connections_clients_are_told_to_close(tmp_path, connect):
    with worker_class(tmp_path, "--worker-connections=10") as url:
        clients = [(client := connect(url), ask_and_go_idle(client, tmp_path)) for _ in range(30)]

        kept = [client for client, header in clients if header == "keep-alive"]
        assert len(kept) == 5
        assert not any(map(is_closed, kept))


def test_connections_that_were_never_used_make_room(tmp_path, connect):
    with worker_class(tmp_path, "--worker-connections=10") as url:
        for _ in range(30):
            connect(url)

        assert ask(connect(url))


def test_idle_connections_do_not_hold_up_a_stop(tmp_path, connect):
    with worker_class(tmp_path, "--graceful-timeout=600") as url:
        unused, used = connect(url), connect(url)
        assert not is_closed(unused, wait=0.2)
        ask(used)

        hosts.master(tmp_path).terminate()

        assert [is_closed(client, wait=30) for client in (unused, used)] == [True, True]
