"""One worker's permits and deadlines, between callers of whom one is greedy."""

import contextlib
import http.client
import queue
import select
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import requests

from placement.api.http import keys
from placement.api.http.turns import Sharer, Turns
from placement.model.errors import Abandoned, TooManyRequests
from placement.service.consumer_side.search import candidates
from tests.support.calls.api import credentials, error_of
from tests.support.calls.limits import CASES, FLEET
from tests.support.calls.scheduling import schedule_body
from tests.support.processes import hosts
from tests.support.storage import databases

NOVA, GREEDY, MODEST = Sharer("nova"), Sharer("greedy", True), Sharer("modest", True)
_, ENDLESS, _ = CASES["the search"].request(0)
PATIENCE = 60


class Lobby:
    """Requests that run, on threads of their own, until the test ends them."""

    def __init__(self, permits, max_tenant_requests=0):
        self.turns, self._permits = Turns(max_tenant_requests), permits
        self.outcomes = queue.SimpleQueue()

    def arrive(self, sharer, client=None):
        """Returns the turn once it runs, or waits among its caller's."""
        turn = self.turns.new({keys.PERMITS: self._permits, "gunicorn.socket": client})

        def run():
            try:
                turn.begin()
                turn.belongs_to(sharer)
                self.outcomes.put(turn)
            except (Abandoned, TooManyRequests) as error:
                turn.end()
                self.outcomes.put(error)

        (thread := threading.Thread(target=run, daemon=True)).start()
        until(lambda: not thread.is_alive() or (turn.share.sharer == sharer and turn.bell))
        return turn

    def fill(self, sharer, count):
        turns = [self.arrive(sharer) for _ in range(count)]
        assert [self.next() for _ in turns] == turns
        return turns

    def next(self):
        return self.outcomes.get(timeout=PATIENCE)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def compute(turn):
    """Makes a turn costly. The CPU time is that of the thread which reports it."""
    while not turn.is_costly:
        turn.oversee(may_pause=False)


def test_a_caller_alone_has_every_permit_and_its_other_requests_wait_in_order():
    lobby = Lobby(permits=2, max_tenant_requests=1)
    running = lobby.fill(NOVA, 2)
    time.sleep(0.06)  # they are slow now, so the next are authenticated at once
    waiting = [lobby.arrive(NOVA) for _ in range(3)]
    assert lobby.outcomes.empty()

    for ending, expected in zip([*running, *waiting], waiting, strict=False):
        ending.end()
        assert lobby.next() is expected


def test_another_caller_passes_a_queue_and_has_a_spare_permit_for_each_slow_request():
    lobby = Lobby(permits=2)
    running = lobby.fill(GREEDY, 2)
    time.sleep(0.06)
    later = lobby.arrive(GREEDY)

    first, second = lobby.fill(NOVA, 2)
    assert lobby.outcomes.empty()

    for each in (first, second, running[0]):
        each.end()
    assert lobby.next() is later
    running[1].end()
    later.end()


def test_a_costly_tenant_is_held_back_only_beside_another_caller():
    lobby, usual_interval = Lobby(permits=4), sys.getswitchinterval()
    first, second = lobby.fill(GREEDY, 2)
    compute(first)
    compute(second)
    assert not lobby.turns.must_pause(second)

    lobby.fill(MODEST, 1)
    (renewal,) = lobby.fill(GREEDY, 1)  # which does not wait for the project's own searches

    assert [lobby.turns.must_pause(each) for each in (first, second, renewal)] == [
        False,
        True,
        False,
    ]
    assert sys.getswitchinterval() < usual_interval
    for each in (first, second, renewal):
        each.end()
    assert sys.getswitchinterval() == usual_interval


def test_a_tenant_past_its_limit_is_refused_until_a_request_ends():
    lobby = Lobby(permits=4, max_tenant_requests=2)
    running = lobby.fill(GREEDY, 2)

    lobby.arrive(GREEDY)
    assert isinstance(lobby.next(), TooManyRequests)

    lobby.fill(MODEST, 1)
    running[0].end()
    lobby.fill(GREEDY, 1)


def test_a_waiting_request_whose_client_hangs_up_is_dropped():
    lobby = Lobby(permits=1)
    (running,) = lobby.fill(NOVA, 1)
    time.sleep(0.06)
    ours, theirs = socket.socketpair()
    with ours:
        lobby.arrive(NOVA, ours)
        theirs.close()

        assert isinstance(lobby.next(), Abandoned)
    running.end()
    lobby.fill(NOVA, 1)


ONE = {"VCPU": 1}
BOOKING = schedule_body(ONE, project_id="project", user_id="user", duration=60)
SEARCHES = {
    "candidates": ("GET", "/allocation_candidates?resources=VCPU:1", None),
    "an explanation": ("GET", "/allocation_candidates/explain?resources=VCPU:1", None),
    "a dry run": ("POST", "/schedule", schedule_body(ONE)),
    "a count": ("POST", "/schedule", schedule_body(ONE, count=True)),
    "a claim": ("POST", "/schedule", schedule_body(ONE, ["job"])),
    "verdicts": ("POST", "/schedule/verdicts", schedule_body(ONE, hosts=["host"])),
    "a reservation": ("POST", "/reservations", BOOKING),
}


@pytest.mark.parametrize("search", SEARCHES.values(), ids=list(SEARCHES))
def test_a_search_past_its_deadline_gets_a_503_and_writes_nothing(make_api, database, search):
    api = make_api(search_timeout=1e-9)
    api.provider("host", VCPU=4)
    before = database.read(databases.contents)

    answer = api.request(*search, expect=503)

    assert error_of(answer)["code"] == "placement.search.timed_out"
    assert answer.headers["Retry-After"] == "2"
    assert database.read(databases.contents) == before
    assert make_api(search_timeout=0).request(*search).status_code in (200, 201)


def test_the_deadline_covers_the_rendering_of_candidates(make_api, monkeypatch):
    api, find = make_api(search_timeout=1), candidates.find
    api.provider("host", VCPU=4)
    monkeypatch.setattr(candidates, "find", lambda *given: (find(*given), time.sleep(1))[0])

    answer = api.request(*SEARCHES["candidates"], expect=503)

    assert error_of(answer)["code"] == "placement.search.timed_out"


def test_a_claim_that_needs_no_search_has_no_deadline(make_api):
    api = make_api(search_timeout=1e-9)
    api.provider("host", VCPU=4)

    api.claim("job", {"host": ONE}, expect=204)


@contextlib.contextmanager
def served(folder, command, options):
    config = f"[api]\nauth_strategy = noauth2\n{options}\n[limits]\nsearch_budget = {10**15}"
    hosts.write_config(folder, databases.synced_file(folder), config)
    with hosts.hosted([*command, hosts.APPLICATION], folder) as url:
        call(url, "POST", "/fleet/apply", FLEET).raise_for_status()
        yield url


def call(url, method, path, body=None, **caller):
    headers = credentials(**caller)
    return requests.request(method, url + path, json=body, headers=headers, timeout=PATIENCE)


def test_the_deadline_ends_a_computation_under_any_server(tmp_path):
    with served(tmp_path, [*hosts.GUNICORN, "--threads=1"], "search_timeout = 0.5") as url:
        answer = call(url, "GET", ENDLESS)

    assert answer.json()["errors"][0]["code"] == "placement.search.timed_out"


def test_endless_searches_of_one_project_keep_nobody_waiting_and_end_with_their_clients(tmp_path):
    options = "search_timeout = 0\nmax_tenant_requests = 6"
    with served(tmp_path, hosts.DEFAULT_SERVER, options) as url, contextlib.ExitStack() as greedy:

        def probe():
            return call(url, "GET", "/identity", roles="tenant", token="probe:greedy")

        def ask(user):
            link = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
            greedy.callback(link.close)
            link.request(
                "GET", ENDLESS, headers=credentials(roles="tenant", token=f"{user}:greedy")
            )
            return link.sock

        (refused,), _, _ = select.select([ask(user) for user in range(7)], [], [], PATIENCE)
        assert refused.recv(12) == b"HTTP/1.1 429"
        assert probe().headers["Retry-After"] == "2"
        assert probe().json()["errors"][0]["code"] == "placement.too_many_requests"

        claim = schedule_body(ONE, ["job"])
        assert call(url, "POST", "/schedule", claim, roles="tenant", token="user:project").ok
        with ThreadPoolExecutor(20) as nova:
            assert all(nova.map(lambda _: call(url, "GET", "/traits").ok, range(20)))

        greedy.close()
        until(lambda: (tmp_path / "server.log").read_text().count("status: 408") == 6)
        assert probe().ok
