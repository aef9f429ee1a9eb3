"""Three MariaDB Galera nodes, with an API server writing to each."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from placement.service import verify
from tests.cluster.nodes import Node, api_servers, free_ports, opened, program
from tests.support.calls.events import Followed
from tests.support.calls.move_races import race_for_a_host_of_a_gang, race_for_moves
from tests.support.calls.preemption_races import race_for_preemption
from tests.support.calls.quotas import race_for_a_quota
from tests.support.calls.reservations import race_for_bookings, race_for_healing
from tests.support.oracles.churn import UNKNOWN, UNSENT, Churn
from tests.support.oracles.effort import EFFORT
from tests.support.storage import databases


class GaleraNode(Node):
    def __init__(self, port, *group_ports):
        super().__init__("mysql", f"mysql://root@127.0.0.1:{port}/mysql")
        self.port, self.books = port, f"mysql://root@127.0.0.1:{port}/books"
        self.group_port, self._catch_up_port, self._copy_port = group_ports
        self._files = "--no-defaults", f"--datadir={self.data}", "--innodb-log-file-size=16M"
        self.run(
            program("mariadb-install-db"), *self._files, "--auth-root-authentication-method=normal"
        )

    def join(self, others):
        library = next(Path("/usr").glob("lib*/galera*/libgalera_smm.so"), None)
        assert library, "Galera is not installed. docs/development.md lists what these tests need."
        options = (
            f"gmcast.listen_addr=tcp://127.0.0.1:{self.group_port}",
            f"ist.recv_addr=127.0.0.1:{self._catch_up_port}",
            "gcache.size=32M",
        )
        self.process = self.spawn(
            program("mariadbd", "/usr/sbin"),
            *self._files,
            *(f"--socket={self.folder}/socket", f"--port={self.port}", "--bind-address=127.0.0.1"),
            *("--binlog-format=ROW", "--innodb-autoinc-lock-mode=2", "--wsrep-on=ON"),
            f"--wsrep-provider={library}",
            f"--wsrep-provider-options={';'.join(options)}",
            f"--wsrep-node-name=node{self.port}",
            f"--wsrep-node-address=127.0.0.1:{self.group_port}",
            f"--wsrep-sst-receive-address=127.0.0.1:{self._copy_port}",
            "--wsrep-cluster-address=gcomm://"
            + ",".join(f"127.0.0.1:{each.group_port}" for each in others),
        )
        state = "wsrep_local_state_comment"
        self.wait_until(f"SHOW STATUS LIKE '{state}'", (state, "Synced"))

    def lost_races(self):
        counters = "'wsrep_local_cert_failures', 'wsrep_local_bf_aborts'"
        rows = self.sql(f"SHOW STATUS WHERE Variable_name IN ({counters})")
        return sum(int(count) for _, count in rows)


@pytest.fixture
def nodes():
    ports = free_ports(12)
    with contextlib.ExitStack() as running:
        started = []
        for first in range(0, len(ports), 4):
            node = running.enter_context(contextlib.closing(GaleraNode(*ports[first : first + 4])))
            node.join(started)
            started.append(node)
        started[0].sql("CREATE DATABASE books")
        yield started


def test_racing_writes_on_every_node_while_one_dies_and_rejoins(nodes, tmp_path):
    *survivors, victim = nodes
    with api_servers(tmp_path, [node.books for node in nodes]) as urls:
        churn = Churn(urls)
        with churn.running():
            churn.wait_for_writes(500 * EFFORT)
            lost_races = sum(node.lost_races() for node in nodes)
            assert lost_races > 0
            assert churn.count(UNKNOWN, UNSENT) == 0

            victim.kill()
            churn.wait_for_writes(200 * EFFORT)
            victim.join(survivors)
            churn.wait_for_writes(300 * EFFORT)

        for node, url in zip(nodes, urls, strict=True):
            with opened(node.books) as database:
                churn.check(database, url)

    assert churn.count(UNSENT) > 0
    print(f"\nGalera: {churn.summary()}; {lost_races} conflicts between nodes before the kill.")
    require_a_dump_restores(victim)


def test_followers_on_every_node_miss_no_event_while_one_dies_and_rejoins(nodes, tmp_path):
    *survivors, victim = nodes
    with (
        api_servers(tmp_path, [node.books for node in nodes]) as urls,
        Followed(urls).running() as followed,
    ):
        followed.wait_for_writes(500 * EFFORT)
        victim.kill()
        followed.wait_for_writes(200 * EFFORT)
        victim.join(survivors)
        followed.wait_for_writes(300 * EFFORT)

    assert sum(node.lost_races() for node in nodes) > 0
    with opened(victim.books) as database:
        assert database.read(verify.find_differences) == []
    print(f"\nGalera: four followers got the events of {followed.written} acknowledged writes.")


def test_bookings_race_claims_healing_and_expiry_on_every_node(nodes, tmp_path):
    with api_servers(tmp_path, [node.books for node in nodes]) as urls:
        race_for_bookings(urls, seconds=15 * EFFORT)
        race_for_healing(urls, seconds=10 * EFFORT)

    with opened(nodes[0].books) as database:
        assert database.read(verify.find_differences) == []


def test_moves_race_claims_releases_and_expiry_on_every_node(nodes, tmp_path):
    with api_servers(tmp_path, [node.books for node in nodes]) as urls:
        race_for_moves(urls, rounds=60 * EFFORT)
        race_for_a_host_of_a_gang(urls, rounds=40 * EFFORT)

    assert sum(node.lost_races() for node in nodes) > 0
    with opened(nodes[0].books) as database:
        assert database.read(verify.find_differences) == []


def test_preemptors_race_victims_and_claims_on_every_node(nodes, tmp_path):
    with api_servers(tmp_path, [node.books for node in nodes]) as urls:
        race_for_preemption(urls, rounds=40 * EFFORT)

    assert not any("OutOfOrder" in log.read_text() for log in tmp_path.glob("*/server.log"))
    assert sum(node.lost_races() for node in nodes) > 0
    with opened(nodes[0].books) as database:
        assert database.read(verify.find_differences) == []


def test_racing_schedulers_on_every_node_fill_a_quota_exactly(nodes, tmp_path):
    with api_servers(tmp_path, [node.books for node in nodes]) as urls:
        race_for_a_quota(urls)

    assert sum(node.lost_races() for node in nodes) > 0
    with opened(nodes[0].books) as database:
        assert database.read(verify.find_differences) == []


def require_a_dump_restores(node):
    address = "--no-defaults", "--host=127.0.0.1", f"--port={node.port}", "--user=root"
    dump = subprocess.check_output(
        [program("mariadb-dump"), *address, "--single-transaction", "books"]
    )
    node.sql("CREATE DATABASE books_again")
    subprocess.run([program("mariadb"), *address, "books_again"], input=dump, check=True)

    with opened(node.books) as original, opened(f"{node.books}_again") as restored:
        assert restored.read(databases.contents) == original.read(databases.contents)
        assert restored.read(verify.find_differences) == []
