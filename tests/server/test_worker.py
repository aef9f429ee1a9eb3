"""The default server, with clients that dawdle and a supervisor that stops it."""

import contextlib
import http.client
import json
import socket
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from tests.support.calls.api import credentials
from tests.support.processes import hosts
from tests.support.storage import databases

BODY = json.dumps({"name": "host"}).encode()
HEAD = (
    "POST /resource_providers HTTP/1.1\r\nHost: here\r\nX-Auth-Token: admin\r\n"
    f"Content-Type: application/json\r\nContent-Length: {len(BODY)}\r\n"
).encode()
DAWDLERS = {
    "says nothing": b"",
    "stops within the headers": HEAD,
    "stops within the body": HEAD + b"\r\n" + BODY[:3],
    "never hangs up": b"GET / HTTP/1.0\r\n\r\n",
}


@pytest.fixture
def url(tmp_path):
    with hosts.default_server(tmp_path, databases.synced_file(tmp_path)) as url:
        yield url


def connect(url, sending):
    address = urlsplit(url)
    client = socket.create_connection((address.hostname, address.port), timeout=60)
    client.sendall(sending)
    return client


def status_after(client, sending):
    client.sendall(sending)
    with http.client.HTTPResponse(client) as response:
        response.begin()
        return response.status


def test_others_are_served_while_many_clients_dawdle(url):
    with contextlib.ExitStack() as dawdling:
        clients = {
            kind: [dawdling.enter_context(connect(url, sent)) for _ in range(40)]
            for kind, sent in DAWDLERS.items()
        }

        assert requests.get(f"{url}/traits", headers=credentials(), timeout=60).status_code == 200

        # They have not been dropped to make way.
        assert status_after(clients["stops within the body"][0], BODY[3:]) == 201
        assert status_after(clients["stops within the headers"][0], b"\r\n" + BODY) == 409


def test_a_client_that_stalls_is_dropped_and_nothing_is_written(tmp_path):
    (tmp_path / "hasty.py").write_text(
        "from placement.wsgi import worker\nclass Worker(worker.Worker): patience_seconds = 0.5"
    )
    hosts.write_config(tmp_path, databases.synced_file(tmp_path), "[api]\nauth_strategy = noauth2")
    command = [*hosts.GUNICORN, "--worker-class=hasty.Worker", hosts.APPLICATION]
    with hosts.hosted(command, tmp_path) as url, contextlib.ExitStack() as stalling:
        clients = [stalling.enter_context(connect(url, sent)) for sent in DAWDLERS.values()]

        assert [client.recv(8) for client in clients] == [b"", b"", b"", b"HTTP/1.0"]
        listed = requests.get(f"{url}/resource_providers", headers=credentials(), timeout=60)
        assert listed.json() == {"resource_providers": []}
    assert "Traceback" not in (tmp_path / "server.log").read_text()


def test_sigterm_lets_a_request_finish(url, tmp_path):
    with connect(url, HEAD + b"Expect: 100-continue\r\n\r\n") as client:
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        master = hosts.master(tmp_path)
        (worker,) = master.children()

        master.terminate()

        with pytest.raises(psutil.TimeoutExpired):
            worker.wait(0.5)
        assert status_after(client, BODY) == 201
