"""POST /reports on bad input, where a claim lies, and exports that may be one space.

tests/agent/ has the merge itself.
"""

import itertools
import random

import orjson
import pytest
import sqlalchemy as sa

from placement.db import tables
from placement.model.descriptions import export_offers
from placement.model.descriptions.applying import uuid_of as derived_uuid
from placement.service import verify
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import NUMA, new_consumers
from tests.support.storage import databases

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
    assert "provider: no such" in error_of(api.get("/consumers?provider=x", expect=400))["detail"]


A, B, C = (f"export:10.0.0.{n}:/data" for n in (1, 2, 3))


def mounts(api, host, *exports, size=100):
    """Report a host with exports, each a name or its fields, and return the answer."""
    root = {"name": host, "inventories": {"VCPU": {"total": 1}}}
    given = ({"name": each} if isinstance(each, str) else each for each in exports)
    return report(api, root, exports=[{"size": size} | each for each in given]).json


def at(export, part):
    return f"/resource_providers/{derived_uuid(export)}/{part}"


def decide(api, export, expect=200, **body):
    return api.put(at(export, "export"), body, expect=expect)


def room(api):
    """Return what is free of each export on offer, by host."""
    names = {
        e["uuid"]: e["name"] for e in api.get("/resource_providers").json["resource_providers"]
    }
    answer, found = api.get("/allocation_candidates?resources=VCPU:1,DISK_GB:1").json, {}
    for each in answer["allocation_requests"]:
        export, host = sorted(each["allocations"], key=names.get)
        disk = answer["provider_summaries"][export]["resources"]["DISK_GB"]
        found.setdefault(names[host], {})[names[export]] = disk["capacity"] - disk["used"]
    return found


def claim(api, consumer, export, amount):
    api.claim(consumer, {derived_uuid(export): {"DISK_GB": amount}})


def test_an_export_below_another_provider_is_named_as_the_fault(api):
    mounts(api, "h", A)
    moved = {"name": A, "parent_provider_uuid": derived_uuid("h")}
    api.put(f"/resource_providers/{derived_uuid(A)}", moved, expect=200)

    refusal = report(api, HOST, exports=[{"name": A, "size": 100}], expect=409)

    assert f"{A} lies below another provider" in error_of(refusal)["detail"]


@pytest.fixture
def _two_addresses(api, database):
    mounts(api, "h1", A), mounts(api, "h2", B)
    yield
    assert database.read(verify.find_differences) == []


@pytest.mark.usefixtures("_two_addresses")
def test_the_held_back_export_says_why_and_what_to_do(api):
    status = api.get(at(B, "status")).json

    assert room(api) == {"h1": {A: 100}}
    assert status["state"] == "missing"
    assert A in status["waiting"]
    assert "placement storage set" in status["waiting"]
    assert mounts(api, "h2", B)["warnings"] == [f"{B} is not offered. {status['waiting']}"]


@pytest.mark.usefixtures("_two_addresses")
def test_separate_lasts_and_does_not_cover_a_further_name(api):
    mounts(api, "h3", C)

    for _ in range(2):
        assert decide(api, B, separate=True).json["waiting"] is None
    mounts(api, "h2")
    api.delete(f"/resource_providers/{derived_uuid(B)}", expect=204)
    mounts(api, "h2", B), mounts(api, "h1", A), mounts(api, "h3", C)

    assert room(api) == {"h1": {A: 100}, "h2": {B: 100}}


@pytest.mark.usefixtures("_two_addresses")
def test_claims_made_while_two_were_one_count_on_both_once_they_are_separate(api):
    decide(api, B, same_as=derived_uuid(A))
    claim(api, "early", A, 30)
    assert room(api) == {"h1": {A: 70}, "h2": {A: 70}}

    decide(api, B, separate=True)
    assert room(api) == {"h1": {A: 70}, "h2": {B: 70}}
    api.delete(f"/allocations/{uuid_of('early')}", expect=204)
    assert mounts(api, "h2", B)["settled"]
    assert room(api) == {"h1": {A: 100}, "h2": {B: 100}}


@pytest.mark.usefixtures("_two_addresses")
def test_when_the_offered_one_is_unmounted_the_other_takes_over_its_claims(api):
    claim(api, "job", A, 30)

    mounts(api, "h1")
    assert room(api) == {"h2": {B: 70}}
    mounts(api, "h1", A)
    assert room(api) == {"h2": {B: 70}}


@pytest.mark.usefixtures("_two_addresses")
def test_a_new_size_does_not_free_the_held_back_one_but_other_ids_do(api):
    mounts(api, "h1", A, size=200)
    assert room(api) == {"h1": {A: 200}}

    mounts(api, "h1", {"name": A, "fsids": {"nfs4": "1:0"}}, size=200)
    mounts(api, "h2", {"name": B, "fsids": {"nfs4": "2:0"}})
    assert room(api) == {"h1": {A: 200}, "h2": {B: 100}}


def test_exports_of_other_sizes_are_separate_until_an_operator_joins_them(api):
    for number, export in enumerate((A, B, C), 1):
        mounts(api, f"h{number}", {"name": export, "fsids": {"nfs4": f"{number}:0"}})
    mounts(api, "h4", "export:10.0.0.4:/data", size=50)
    assert len(room(api)) == 4

    decide(api, B, same_as=derived_uuid(A)), decide(api, C, same_as=derived_uuid(B))

    assert [room(api)[host] for host in ("h1", "h2", "h3")] == [{A: 100}] * 3


def test_a_servers_root_holds_back_only_folders_of_its_own_protocol(api):
    mounts(api, "h1", "export:m:/", A)
    assert room(api) == {"h1": {"export:m:/": 100, A: 100}}

    mounts(api, "h1", *({"name": each, "protocol": "nfs"} for each in ("export:m:/", A)))
    assert room(api) == {"h1": {"export:m:/": 100}}


def test_a_ceph_mount_without_a_name_holds_back_no_named_one_in_any_order(api):
    for number, order in enumerate(itertools.permutations(["", "a", "b"])):
        size = 100 * (number + 1)
        names = {each: f"export:m{number}{each}:/{number}" for each in order}
        for each in order:
            fields = {"protocol": "ceph", "file_system": each, "aliases": [names[""]]}
            mounts(api, f"h{number}{each}", {"name": names[each], **fields}, size=size)

        found = {host: own for host, own in room(api).items() if host[1] == str(number)}
        assert found == {f"h{number}{each}": {names[each]: size // 2} for each in "ab"}

    decide(api, names[""], same_as=derived_uuid(names["b"]))
    assert room(api)["h5"] == {names["b"]: 300}


def cephfs(name, path="/"):
    export = f"export:m.{name}:{path}"
    return {
        "name": export,
        "protocol": "ceph",
        "file_system": name,
        "aliases": [f"export:m:{path}"],
    }


def test_the_file_systems_of_one_ceph_cluster_share_its_size(api):
    def capacities():
        return {host: sum(own.values()) for host, own in room(api).items()}

    mounts(api, "h1", cephfs("a"), size=90)
    claim(api, "job", "export:m.a:/", 40)
    mounts(api, "h2", cephfs("b"), size=90)
    assert capacities() == {"h1": 5, "h2": 45}
    assert "only its share" in mounts(api, "h3", cephfs("c"), size=90)["warnings"][0]
    assert capacities() == {"h2": 20, "h3": 20}  # the first holds ten more than its share

    mounts(api, "h1")
    assert sum(capacities().values()) <= 50
    api.delete(f"/allocations/{uuid_of('job')}", expect=204)
    mounts(api, "h1", cephfs("a"), size=90)
    assert capacities() == {"h1": 30, "h2": 30, "h3": 30}
    decide(api, "export:m.c:/", separate=True)
    assert capacities() == {"h1": 45, "h2": 45, "h3": 90}


def test_a_quota_in_one_ceph_file_system_takes_no_share_of_another(api):
    mounts(api, "h1", cephfs("a"))
    mounts(api, "h2", cephfs("b", "/team"), size=10)

    assert room(api) == {"h1": {"export:m.a:/": 100}, "h2": {"export:m.b:/team": 10}}


def test_what_may_be_one_name_of_a_space_may_be_any_other(api):
    disk = {"fsids": {"nfs4": "8c2d6f1ea0b34c57:1"}}
    mounts(api, "h1", {"name": "export:a:/x", **disk})
    mounts(api, "h2", {"name": "export:b:/data", **disk})
    mounts(api, "h3", "export:c:/data")

    assert room(api) == {"h1": {"export:a:/x": 100}, "h2": {"export:a:/x": 100}}


def test_folders_with_quotas_are_offered_and_reserved_on_the_one_around_them(api):
    folders = {"export:m:/a/b": 10, "export:m:/": 100, "export:m:/a": 30, "export:m:/c": 5}
    for name, size in folders.items():
        mounts(api, f"h{size}", {"name": name, "protocol": "ceph"}, size=size)

    free = {name: amount for each in room(api).values() for name, amount in each.items()}

    assert free == {"export:m:/": 65, "export:m:/a": 20, "export:m:/a/b": 10, "export:m:/c": 5}


@pytest.fixture
def _stored_as_two(api, database, monkeypatch):
    """Store two providers of one space, both on offer, as a release without ids did."""

    def drop_new_key(connection):
        for provider_id, text in connection.execute(sa.select(tables.reports)).all():
            record = {key: each for key, each in orjson.loads(text).items() if key != "export"}
            own = sa.update(tables.reports).where(tables.reports.c.provider_id == provider_id)
            connection.execute(own, {"record": orjson.dumps(record).decode()})

    with monkeypatch.context() as patch:
        patch.setattr(export_offers, "likeness", lambda *_: export_offers.Likeness.UNRELATED)
        mounts(api, "h1", A), mounts(api, "h2", B)
    database.write(drop_new_key)
    assert room(api) == {"h1": {A: 100}, "h2": {B: 100}}


@pytest.mark.usefixtures("_stored_as_two")
@pytest.mark.parametrize(("host", "export"), [("h1", A), ("h2", B)])
def test_claims_on_both_of_two_stored_providers_stay_and_count_together(api, host, export):
    claim(api, "first", A, 20), claim(api, "second", B, 30)

    assert not mounts(api, host, export)["settled"]
    assert room(api) == {"h1": {A: 50}}
    assert api.get(at(B, "usages")).json["usages"] == {"DISK_GB": 30}
    api.delete(f"/allocations/{uuid_of('second')}", expect=204)
    assert mounts(api, host, export)["settled"]
    assert room(api) == {"h1": {A: 80}}


@pytest.mark.usefixtures("_stored_as_two")
def test_the_one_that_an_operator_had_wholly_reserved_is_the_one_held_back(api):
    body = {"total": 100, "reserved": 100}
    body["resource_provider_generation"] = api.get(at(A, "usages")).json[
        "resource_provider_generation"
    ]
    api.put(at(A, "inventories/DISK_GB"), body, expect=200)

    mounts(api, "h1", A), mounts(api, "h2", B)

    assert room(api) == {"h2": {B: 100}}


@pytest.mark.usefixtures("_two_addresses")
def test_a_bad_decision_is_refused_by_its_cause_and_writes_nothing(api, database):
    before = database.read(databases.contents)
    cases = {
        "not both": (B, {"separate": True, "same_as": derived_uuid(A)}),
        "another export": (B, {"same_as": derived_uuid(B)}),
        "no provider has": (B, {"same_as": derived_uuid("nothing")}),
        "h1 is not an export": (B, {"same_as": derived_uuid("h1")}),
        "h2 is not an export": ("h2", {"separate": True}),
    }

    for cause, (export, body) in cases.items():
        assert cause in error_of(decide(api, export, 400, **body))["detail"]
    decide(api, "nothing", 404, separate=True)

    assert database.read(databases.contents) == before


@pytest.mark.usefixtures("_two_addresses")
def test_verify_withdraws_a_held_back_export_that_is_offered(api, database):
    def offer(connection):
        connection.execute(sa.update(tables.provider_states).values(missing=False))

    database.write(offer)

    assert [each.description for each in database.write(verify.repair)] == [
        f"{B}: it is held back, and should be missing"
    ]
    assert room(api) == {"h1": {A: 100}}


def test_no_order_of_mounts_and_claims_gives_out_more_than_a_disk_has(api, database):
    """Two disks, each under three addresses, of which only some hosts can read an id."""
    rng, claimed, last = random.Random(25), {"/x": 0, "/y": 0}, {}

    def export(disk, address):
        ids = {"nfs4": f"{disk[1].encode().hex() * 8}:0"} if rng.random() < 0.3 else {}
        return {"name": f"export:10.0.{ord(disk[1])}.{address}:{disk}", "fsids": ids}

    for step in range(25):
        host = f"h{rng.randrange(4)}"
        last[host] = [export(disk, rng.randrange(3)) for disk in claimed if rng.random() < 0.7]
        mounts(api, host, *last[host])
        free = {name: amount for each in room(api).values() for name, amount in each.items()}
        for disk, used in claimed.items():
            is_mounted = any(e["name"].endswith(disk) for own in last.values() for e in own)
            offered = [amount for name, amount in free.items() if name.endswith(disk)]
            assert offered == [100 - used] * is_mounted
        if free:
            name = rng.choice(sorted(free))
            claim(api, f"job{step}", name, 3)
            claimed[name[-2:]] += 3

    assert [mounts(api, host, *own)["changes"] for host, own in last.items()] == [[]] * len(last)
    assert database.read(verify.find_differences) == []
