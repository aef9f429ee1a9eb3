"""What a claim may take, and that a refused one leaves no trace."""

import pytest

from tests.support.calls.api import claim_body, uuid_of
from tests.support.storage.databases import contents

LARGEST = 2**31 - 1


@pytest.mark.parametrize(
    ("amount", "status"), [(2, 409), (4, 204), (5, 409), (8, 204), (10, 409)], ids=str
)
def test_a_claim_obeys_the_unit_rules(api, amount, status):
    api.provider("host", VCPU={"total": 64, "min_unit": 4, "max_unit": 8, "step_size": 2})

    api.claim("guest", {"host": {"VCPU": amount}}, expect=status)

    assert api.usages("host") == {"VCPU": amount if status == 204 else 0}


def test_a_batch_is_judged_by_its_sum(api, database):
    api.provider("host", VCPU={"total": 7, "reserved": 2, "allocation_ratio": 1.5})
    before = database.read(contents)

    def batch(*amounts):
        return {uuid_of(f"guest{n}"): claim_body({"host": {"VCPU": n}}) for n in amounts}

    api.post("/allocations", batch(3, 5), expect=409)
    assert database.read(contents) == before
    api.post("/allocations", batch(3, 4), expect=204)
    assert api.usages("host") == {"VCPU": 7}


def test_max_unit_applies_to_each_consumer_of_a_batch_alone(api):
    api.provider("host", VCPU={"total": 8, "max_unit": 3})

    batch = {uuid_of(name): claim_body({"host": {"VCPU": 3}}) for name in "ab"}
    api.post("/allocations", batch, expect=204)

    assert api.usages("host") == {"VCPU": 6}


@pytest.mark.parametrize(
    ("first", "status"),
    [
        ({"host": {"VCPU": 1}, "disk": {"DISK_GB": 11}}, 409),
        ({"host": {"VCPU": 1}, "nobody": {"VCPU": 1}}, 400),
        ({}, 204),
    ],
    ids=["no room", "unknown provider", "empty"],
)
def test_a_first_write_that_stores_nothing_leaves_no_consumer(api, database, first, status):
    api.provider("host", VCPU=2)
    api.provider("disk", DISK_GB=10)
    before = database.read(contents)

    api.claim("guest", first, expect=status)

    assert database.read(contents) == before
    api.claim("guest", {"host": {"VCPU": 2}})


def test_a_refused_resize_keeps_the_old_claim(api, database):
    api.provider("host", VCPU=4)
    api.claim("guest", {"host": {"VCPU": 2}})
    before = database.read(contents)

    api.claim("guest", {"host": {"VCPU": 5}}, generation=1, project="other", expect=409)

    assert database.read(contents) == before


@pytest.fixture
def overfull(api):
    api.provider("full", VCPU={"total": 3, "allocation_ratio": 3}, DISK_GB=10)
    api.claim("guest", {"full": {"VCPU": 5}})
    api.claim("neighbour", {"full": {"VCPU": 4}})
    api.replace("full", "inventories", {"VCPU": {"total": 3}, "DISK_GB": {"total": 10}})


@pytest.mark.parametrize(("amount", "status"), [(4, 204), (5, 204), (6, 409)], ids=str)
def test_an_overfull_host_accepts_a_rewrite_that_does_not_grow(api, overfull, amount, status):
    api.claim("guest", {"full": {"VCPU": amount}}, generation=1, expect=status)

    assert api.usages("full")["VCPU"] == 4 + min(amount, 5)


def test_an_overfull_host_takes_nothing_new_of_that_class(api, overfull):
    api.claim("newcomer", {"full": {"VCPU": 1}}, expect=409)
    api.claim("newcomer", {"full": {"DISK_GB": 1}})

    assert api.offers("resources=VCPU:1") == []


def test_a_guest_can_migrate_off_an_overfull_host(api, overfull):
    api.provider("spare", VCPU=5)
    handover = {
        uuid_of("migration"): claim_body({"full": {"VCPU": 5}}, type="MIGRATION"),
        uuid_of("guest"): claim_body({"spare": {"VCPU": 5}}, generation=1),
    }

    api.post("/allocations", handover, expect=204)
    api.delete(f"/allocations/{uuid_of('migration')}", expect=204)

    assert (api.usages("full")["VCPU"], api.usages("spare")["VCPU"]) == (4, 5)


def test_a_dead_host_can_be_retired_once_its_half_of_a_claim_is_dropped(api):
    dead = api.provider("dead", PCPU=2)
    api.provider("alive", PCPU=2)
    api.claim("guest", {"dead": {"PCPU": 2}, "alive": {"PCPU": 2}})
    api.delete(f"/resource_providers/{dead}", expect=409)

    api.claim("guest", {"alive": {"PCPU": 2}}, generation=1)

    api.delete(f"/resource_providers/{dead}", expect=204)
    api.post("/resource_providers", {"name": "dead"}, expect=200)
    assert api.held_by("guest") == {"alive": {"PCPU": 2}}


@pytest.mark.parametrize(
    "spelling", [uuid_of("guest").replace("-", ""), uuid_of("guest").upper()], ids=["bare", "upper"]
)
def test_every_spelling_of_a_uuid_is_the_same_consumer(api, spelling):
    api.provider("host", VCPU=4)
    path = f"/allocations/{spelling}"

    api.put(path, claim_body({"host": {"VCPU": 1}}), expect=204)

    assert api.by_name(api.get(path).json) == api.held_by("guest") == {"host": {"VCPU": 1}}
    api.delete(path, expect=204)
    assert api.usages("host") == {"VCPU": 0}


def test_a_consumer_written_without_a_type_is_unknown(api):
    api.provider("host", VCPU=4)
    path = f"/allocations/{uuid_of('guest')}"
    body = claim_body({"host": {"VCPU": 3}})
    del body["consumer_type"]

    api.put(path, body, version="1.28", expect=204)

    assert api.get(path).json["consumer_type"] == "unknown"
    for narrowed in ("", "&consumer_type=unknown"):
        usages = api.get(f"/usages?project_id=project{narrowed}").json["usages"]
        assert usages == {"unknown": {"consumer_count": 1, "VCPU": 3}}


def test_usage_may_pass_32_bits(api):
    host = api.provider("host", MEMORY_MB={"total": LARGEST, "allocation_ratio": 3e38})

    for name in "abc":
        api.claim(name, {"host": {"MEMORY_MB": LARGEST}})

    summary = api.candidates(f"resources=MEMORY_MB:{LARGEST}")["provider_summaries"][host]
    by_project = api.get("/usages?project_id=project").json["usages"]["INSTANCE"]
    assert summary["resources"]["MEMORY_MB"]["used"] == 3 * LARGEST
    assert api.usages("host")["MEMORY_MB"] == by_project["MEMORY_MB"] == 3 * LARGEST
