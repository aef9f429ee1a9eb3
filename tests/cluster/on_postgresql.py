"""A PostgreSQL primary and a synchronous standby, with two API servers that know both."""

import contextlib
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests

from placement.service import verify
from tests.cluster.nodes import Node, api_servers, free_ports, opened, program, wait_for
from tests.support.calls.events import Followed
from tests.support.calls.move_races import race_for_a_host_of_a_gang, race_for_moves
from tests.support.calls.preemption_races import race_for_preemption
from tests.support.calls.quotas import race_for_a_quota
from tests.support.calls.reservations import race_for_bookings, race_for_healing
from tests.support.calls.scheduling import schedule_body
from tests.support.oracles.churn import UNKNOWN, UNSENT, Churn
from tests.support.oracles.effort import EFFORT
from tests.support.processes import hosts
from tests.support.storage import databases


def tool(name):
    return program(name, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))


class PostgresqlNode(Node):
    def __init__(self, port):
        super().__init__("postgres", f"postgresql://books@127.0.0.1:{port}/postgres")
        self.port, self.books = port, f"postgresql://books@127.0.0.1:{port}/books"
        self.address = "--host=127.0.0.1", f"--port={port}", "--username=books"

    def start(self, *settings, variables=()):
        self.process = self.spawn(
            *("env", *variables),
            tool("postgres"),
            *("-D", self.data, f"--port={self.port}", "--listen-addresses=127.0.0.1"),
            *("--unix-socket-directories=", *settings),
        )
        self.wait_until("SELECT 1", (1,))


@pytest.fixture
def nodes():
    with contextlib.ExitStack() as running:
        primary, standby = (
            running.enter_context(contextlib.closing(PostgresqlNode(port)))
            for port in free_ports(2)
        )
        primary.run(tool("initdb"), "--username=books", "--auth=trust", "-E", "UTF8", primary.data)
        primary.start("--synchronous-standby-names=*")
        standby.run(tool("pg_basebackup"), *primary.address, "-R", "-c", "fast", "-D", standby.data)
        standby.start()
        primary.wait_until("SELECT sync_state FROM pg_stat_replication", ("sync",))
        primary.sql("CREATE DATABASE books")
        yield primary, standby


def test_bookings_race_claims_healing_and_expiry_on_two_servers(nodes, tmp_path):
    with api_servers(tmp_path, [nodes[0].books] * 2) as urls:
        race_for_bookings(urls, seconds=15 * EFFORT)
        race_for_healing(urls, seconds=10 * EFFORT)

    with opened(nodes[0].books) as database:
        assert database.read(verify.find_differences) == []


def test_moves_race_claims_releases_and_expiry_on_two_servers(nodes, tmp_path):
    with api_servers(tmp_path, [nodes[0].books] * 2) as urls:
        race_for_moves(urls, rounds=60 * EFFORT)
        race_for_a_host_of_a_gang(urls, rounds=40 * EFFORT)

    with opened(nodes[0].books) as database:
        assert database.read(verify.find_differences) == []


def test_preemptors_race_victims_and_claims_on_two_servers(nodes, tmp_path):
    with api_servers(tmp_path, [nodes[0].books] * 2) as urls:
        race_for_preemption(urls, rounds=40 * EFFORT)

    assert not any("OutOfOrder" in log.read_text() for log in tmp_path.glob("*/server.log"))
    with opened(nodes[0].books) as database:
        assert database.read(verify.find_differences) == []


def test_racing_schedulers_on_two_servers_fill_a_quota_exactly(nodes, tmp_path):
    with api_servers(tmp_path, [nodes[0].books] * 2) as urls:
        race_for_a_quota(urls)

    with opened(nodes[0].books) as database:
        assert database.read(verify.find_differences) == []


def urls_of_both(nodes):
    """One knows the standby first, and must still leave it alone until it is promoted."""
    return [
        f"postgresql://books@/books?host=127.0.0.1:{first.port}&host=127.0.0.1:{second.port}"
        "&target_session_attrs=read-write"
        for first, second in (nodes, reversed(nodes))
    ]


def test_followers_miss_no_event_while_the_standby_is_promoted(nodes, tmp_path):
    primary, standby = nodes
    with api_servers(tmp_path, urls_of_both(nodes)) as urls, Followed(urls).running() as followed:
        followed.wait_for_writes(500 * EFFORT)
        primary.kill()
        assert standby.sql("SELECT pg_promote()") == [(True,)]
        followed.wait_for_writes(500 * EFFORT)

    with opened(standby.books) as database:
        assert database.read(verify.find_differences) == []
    print(
        f"\nPostgreSQL: three followers got the events of {followed.written} acknowledged writes."
    )


def test_racing_writes_while_the_primary_dies_and_the_standby_is_promoted(nodes, tmp_path):
    primary, standby = nodes
    with api_servers(tmp_path, urls_of_both(nodes)) as urls:
        churn = Churn(urls)
        with churn.running():
            churn.wait_for_writes(500 * EFFORT)
            assert churn.count(UNKNOWN, UNSENT) == 0

            primary.kill()
            assert standby.sql("SELECT pg_promote()") == [(True,)]
            churn.wait_for_writes(500 * EFFORT)

        with opened(standby.books) as database:
            for url in urls:
                churn.check(database, url)

    assert churn.count(UNKNOWN, UNSENT) > 0
    print(f"\nPostgreSQL: {churn.summary()}.")
    require_a_dump_restores(standby)


def ask(url, path, body=None):
    headers = {"X-Auth-Token": "admin", "OpenStack-API-Version": "placement latest"}
    method = "GET" if body is None else "POST"
    return requests.request(method, url + path, json=body, headers=headers, timeout=60)


def claim(url, **more):
    return ask(url, "/schedule", schedule_body({"VCPU": 1}, [str(uuid.uuid4())], **more))


def add_host(url):
    host = {"name": "host", "inventories": {"VCPU": {"total": 1000}}}
    ask(url, "/fleet/apply", {"trees": [host]}).raise_for_status()


def test_writes_are_refused_while_commits_wait_for_the_standby(nodes, tmp_path):
    primary, standby = nodes
    primary.sql("CREATE USER plain")
    primary.sql("CREATE DATABASE owned OWNER plain")
    owned = f"postgresql://plain@127.0.0.1:{primary.port}/owned"
    waiting = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' ORDER BY pid"

    def require_refusals(url):
        def check(_):
            return ask(url, "/healthcheck").status_code

        # Each worker finds the stall out for itself, within a second of its start.
        wait_for(lambda: set(clients.map(check, range(80))) == {503})
        for response in (ask(url, "/healthcheck"), *(claim(url) for _ in range(20))):
            assert (response.status_code, "synchronous standby" in response.text) == (503, True)
        assert len(ask(url, "/consumers").json()["consumers"]) == 41
        assert ask(url, "/allocation_candidates?resources=VCPU:1").json()["allocation_requests"]

    with api_servers(tmp_path, [owned] * 2) as (busy, quiet), ThreadPoolExecutor(8) as clients:
        add_host(busy)
        assert all(clients.map(lambda _: claim(busy).ok, range(40)))

        spare = {"name": "spare", "inventories": {"VGPU": {"total": 1}}}
        ask(busy, "/fleet/apply", {"trees": [spare]}).raise_for_status()
        ask(busy, "/schedule", schedule_body({"VGPU": 1}, ["lease"], ttl=5)).raise_for_status()

        standby.kill()

        for response in clients.map(lambda _: claim(busy), range(8)):
            assert (response.status_code, "synchronous standby" in response.text) == (503, True)
        first = primary.sql(waiting)
        with hosts.default_server(tmp_path, owned, workers=2) as started_since:
            for url in (busy, quiet, started_since):
                require_refusals(url)
        time.sleep(5)  # a lease that has run out cannot be released, and must not fail a query
        assert ask(quiet, "/allocation_candidates?resources=VGPU:1").ok
        assert primary.sql(waiting) == first != []

        standby.start()

        for url in (busy, quiet):
            wait_for(lambda url=url: ask(url, "/healthcheck").ok)
            assert claim(url).ok

    with opened(owned) as database:
        assert database.read(verify.find_differences) == []


def test_the_clock_is_a_day_ahead_for_three_seconds(nodes, tmp_path):
    _, node = nodes
    node.sql("SELECT pg_promote()")
    node.kill()
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    shift = node.folder / "shift"
    shift.write_text("+0")
    faking = "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"
    node.start(variables=[f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={shift}", *faking])

    with api_servers(tmp_path, [node.books] * 2) as (url, other):
        add_host(url)
        (lease,) = claim(url, ttl=600).json()["placements"]
        time.sleep(2)  # for each worker to read the clock once

        shift.write_text("+1d")
        node.wait_until(f"SELECT EXTRACT(epoch FROM now()) > {time.time() + 80000}", (True,))
        assert claim(url, ttl=1).ok
        time.sleep(3)
        assert ask(other, f"/consumers/{lease['consumer']}/renew", {}).ok
        shift.write_text("+0")

        wait_for(lambda: len(ask(url, "/consumers").json()["consumers"]) == 1)
        assert ask(url, f"/consumers/{lease['consumer']}/renew", {}).ok
    assert all("+86400 s" in log.read_text() for log in tmp_path.glob("*/server.log"))


def require_a_dump_restores(node):
    node.run(tool("pg_dump"), *node.address, "--format=custom", "--file=books.dump", "books")
    node.sql("CREATE DATABASE books_again")
    node.run(tool("pg_restore"), *node.address, "--dbname=books_again", "books.dump")

    with opened(node.books) as original, opened(f"{node.books}_again") as restored:
        assert restored.read(databases.contents) == original.read(databases.contents)
        assert restored.read(verify.find_differences) == []
