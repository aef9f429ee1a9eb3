"""Lists that are too long for one statement, with the sizes that decide that made tiny."""

import functools
import tempfile

import pytest

from placement.api.http import spooling
from placement.db.connection import long_lists
from placement.db.sql.batches import batches
from placement.service.reads import providers
from tests.support.calls.api import credentials, uuid_of
from tests.support.storage import databases

DISK = f"/resource_providers/{uuid_of('disk')}/allocations"
LISTS = (
    "/resource_providers",
    "/resource_providers?resources=VCPU:1",
    f"/resource_providers?member_of={uuid_of('rack')}&required=!CUSTOM_T3",
    f"/resource_providers?in_tree={uuid_of('host0')}",
    "/traits?name=startswith:CUSTOM_",
    "/traits?associated=true",
    "/resource_classes",
    DISK,
)


@pytest.fixture
def fleet(api):
    api.provider("disk", DISK_GB=100, IPV4_ADDRESS=100)
    for n in range(7):
        parent = "host0" if n > 2 else None
        api.provider(f"host{n}", parent, [f"CUSTOM_T{n}"], ["rack"], VCPU=4)
        held = {"disk": {"DISK_GB": n + 1, "IPV4_ADDRESS": 1}, f"host{n}": {"VCPU": 1}}
        api.claim(f"job{n}", held)
    return api


@pytest.fixture
def shrink(monkeypatch):
    def shrink():
        monkeypatch.setattr(long_lists, "_MOST_AT_ONCE", 2)
        monkeypatch.setattr(long_lists, "batches", functools.partial(batches, size=2))
        monkeypatch.setattr(spooling, "_MOST_PLAIN_BYTES", 1)
        monkeypatch.setattr(spooling, "_MOST_BYTES_IN_MEMORY", 1)

    yield shrink
    providers._matching.cache_clear()  # of statements with the tiny limit


def seen(answer):
    assert int(answer.headers["Content-Length"]) == len(answer.data)
    return answer.json, answer.headers["Last-Modified"]


def test_a_list_is_the_same_in_batches_as_in_one_statement(fleet, shrink, statements):
    whole = {path: seen(fleet.get(path, expect=200)) for path in LISTS}
    shrink()

    for path in LISTS:
        statements.clear()
        assert seen(fleet.get(path, expect=200)) == whole[path]
        assert len(statements) > 4


def test_a_long_list_is_of_one_moment(fleet, shrink, monkeypatch):
    before = fleet.get(DISK).json
    shrink()
    leaving = [f"/allocations/{uuid_of(f'job{n}')}" for n in range(7)]
    monkeypatch.setattr(long_lists, "checkpoint", lambda: fleet.delete(leaving.pop(), expect=204))

    assert fleet.get(DISK).json == before
    assert len(leaving) < 5


def test_a_list_that_empties_before_its_snapshot_is_empty(fleet, shrink, database):
    shrink()
    leaving = [f"/allocations/{uuid_of(f'job{n}')}" for n in range(7)]
    texts = []

    def release_all(_connection, _cursor, text, *_):
        texts.append(text)
        if len(texts) == 2:
            for path in leaving:
                fleet.delete(path, expect=204)

    with databases.on_each_statement(database, release_all):
        answer = fleet.get(DISK, expect=200).json

    assert answer == {"allocations": {}, "resource_provider_generation": fleet.generation("disk")}


def test_a_reader_that_has_not_read_holds_no_connection(fleet, shrink, database):
    shrink()
    client = fleet.app.test_client()

    with client.get("/resource_providers", headers=credentials(), buffered=False) as answer:
        assert database.reader.pool.checkedout() == 0
        assert len(answer.json["resource_providers"]) == 8


def test_a_list_that_cannot_be_set_aside_is_an_error(fleet, shrink, monkeypatch, tmp_path):
    shrink()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))

    assert "temporary folder" in fleet.get("/resource_providers", expect=503).text
