"""POST /reports on bad input, and where a claim lies. tests/agent/ has the merge itself."""

import pytest

from placement.model.applying import uuid_of as derived_uuid
from tests.support import databases
from tests.support.api import error_of, uuid_of
from tests.support.scheduling import NUMA, new_consumers

HOST, NODE = {"name": "h"}, {"name": "h:numa3", "parent": "h", "traits": [NUMA]}
CARDS = ["0000:3b:00.0", "0000:af:00.0"]


def report(api, *providers, expect=200, **fields):
    body = {"reporter": "r", "ttl": 60, "providers": providers, **fields}
    return api.post("/reports", body, expect=expect)


BAD_REPORTS = {
    "reported twice": [HOST, NODE, NODE],
    "first has no parent": [NODE],
    "each other an earlier one": [HOST, NODE | {"parent": "h:later"}],
    "must start with the host's name": [HOST, NODE | {"name": "other:numa0"}],
    "listed twice": [HOST | {"cpus": {"cores": [[0]]}}, NODE | {"cpus": {"cores": [[0]]}}],
    "in no core": [HOST | {"cpus": {"cores": [], "reserved": [1]}}],
    "caches: a CPU": [HOST | {"cpus": {"cores": [[0]], "caches": [[0], [1]]}}],
    "a NUMA node's id": [HOST, NODE | {"distances": {"numa0": 10}}],
    "greater than total": [HOST | {"inventories": {"VCPU": {"total": 1, "reserved": 2}}}],
    "NO_SUCH": [HOST, NODE | {"inventories": {"NO_SUCH": {"total": 1}}}],
    "letters, digits and dashes": [HOST | {"gpu_ids": ["0,1"]}],
    "1024 providers at most": [HOST] * 1025,
}


def test_a_bad_report_is_refused_by_its_cause_and_writes_nothing(api, database):
    before = database.read(databases.contents)

    for cause, providers in BAD_REPORTS.items():
        assert cause in error_of(report(api, *providers, expect=400))["detail"]
    report(api, HOST, exports=[{"name": "a host", "size": 1}], expect=400)

    assert database.read(databases.contents) == before


def test_a_report_that_changes_nothing_writes_only_its_heartbeat(api, statements):
    node = NODE | {"inventories": {"PCPU": {"total": 1}}, "cpus": {"cores": [[0]]}}
    exports = [{"name": "export:a:/", "size": 9, "aliases": ["export:b:/"]}]
    report(api, HOST, node, exports=exports)
    statements.clear()

    assert report(api, HOST, node, exports=exports).json["changes"] == []

    starts = (str(each).split()[:2] for each in statements)
    writes = [each for each in starts if each[0] in ("INSERT", "UPDATE", "DELETE")]
    assert writes == [["UPDATE", "provider_states"]]


@pytest.fixture
def _gpus(api):
    gpus = (
        {"name": f"h:gpu:{each}", "parent": "h:numa3", "inventories": {"PGPU": {"total": 1}}}
        for each in CARDS
    )
    report(api, HOST | {"inventories": {"DISK_GB": {"total": 9}}}, NODE, *gpus)


@pytest.mark.usefixtures("_gpus")
def test_a_placement_its_repeat_and_its_consumer_say_where_each_group_lies(api):
    api.put(f"/resource_providers/{derived_uuid('h:numa3')}", {"name": "renamed"}, expect=200)
    groups = {"train": {"resources": {"PGPU": 2}}, "log": {"resources": {"DISK_GB": 1}}}
    body = {"groups": groups, "consumers": new_consumers(["job"])}

    answers = [api.post("/schedule", body, expect=200).json["placements"][0] for _ in range(2)]
    answers.append(api.get(f"/consumers/{uuid_of('job')}", expect=200).json)

    for each in answers:
        assert (each["numa_node_ids"], each["pci_addresses"]) == ({"train": [3]}, {"train": CARDS})


@pytest.mark.usefixtures("_gpus")
def test_the_holder_of_one_device_is_found_however_it_claimed(api):
    for name, card in zip("ab", CARDS, strict=True):
        api.claim(name, {derived_uuid(f"h:gpu:{card}"): {"PGPU": 1}})

    (holder,) = api.get(f"/consumers?provider=h:gpu:{CARDS[1]}", expect=200).json["consumers"]

    assert (holder["uuid"], holder["pci_addresses"]) == (uuid_of("b"), {"": CARDS[1:]})
    assert api.get("/consumers?provider=h", expect=200).json["consumers"] == []
    assert (
        "provider: no provider" in error_of(api.get("/consumers?provider=x", expect=400))["detail"]
    )
