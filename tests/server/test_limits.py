"""Past each limit at its default, on a worker that the kernel holds to little memory and time."""

import contextlib
import resource

import psutil
import pytest

from benchmarks.client import Client
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings, Limits
from tests.support.calls.limits import CASES, FLEET
from tests.support.processes import hosts
from tests.support.storage import databases

MOST_BYTES, MOST_CPU_SECONDS = 256 * 2**20, 60


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped")
    url = databases.synced_file(folder)
    with (
        contextlib.closing(Database(DatabaseSettings(url))) as database,
        hosts.default_server(folder, url) as address,
    ):
        client = Client(address)
        client.call("POST", "/fleet/apply", FLEET)
        client.get("/events")  # so that no sweep gives them their positions during a test
        (worker,) = hosts.master(folder).children()
        worker.rlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        worker.rlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))
        yield client, database
        assert worker.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_a_request_past_a_limit_is_refused_by_the_name_of_its_option(capped, case):
    client, database = capped
    before = database.read(databases.contents)

    answer = client.call(*case.request(case.limit + 1), check=False)

    assert answer.status == (413 if case.option == "max_body_bytes" else 400)
    assert f"[limits] {case.option}" in answer.json()["errors"][0]["detail"]
    assert database.read(databases.contents) == before


@pytest.mark.parametrize("name", [n for n in CASES if n not in ("a body", "the search")])
def test_a_request_at_a_limit_is_served(capped, name):
    client, _ = capped

    assert client.call(*CASES[name].request(CASES[name].limit)).status == 200


def test_every_limit_has_a_case():
    assert {case.option for case in CASES.values()} == set(Limits.__slots__)
