"""Where a consumer may move: within its request or like for like, and beside its gang."""

import pytest

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.moves import (
    UNSUITABLE,
    allocations_body,
    cancel,
    finish,
    move,
    pinned_host,
    shown,
)
from tests.support.calls.scheduling import (
    NO_FIT,
    NUMA,
    SHARES,
    hosts_of,
    schedule,
    schedule_body,
    set_topology,
)

pytestmark = pytest.mark.usefixtures("verified")

A100, H100, FAST = "CUSTOM_A100", "CUSTOM_H100", "CUSTOM_FAST"
ONE, TWO, GPU, DISK = {"PCPU": 1}, {"PCPU": 2}, {"PGPU": 1}, {"DISK_GB": 5}


def check_only_the_good_place_is_taken(api, good, bad):
    before = api.held_by("vm")
    for why, allocations in bad.items():
        refusal = move(api, "vm", 409, allocations=allocations_body(allocations), generation=1)
        assert refusal["code"] == UNSUITABLE, why
    assert api.held_by("vm") == before

    move(api, "vm", allocations=allocations_body(good), generation=1)

    assert api.by_name(finish(api, "vm")) == good


@pytest.fixture
def hosts(api):
    """Both have two H100s and an A100, and reach two disks."""
    for name in "disk", "other disk":
        api.provider(name, None, [SHARES], ["rack"], DISK_GB=100)
    for name in "old", "new":
        gpus = [(0, H100), (1, H100), (0, A100)]
        pinned_host(api, name, gpus=gpus, traits=[FAST], aggregates=["rack", "zone"])
    return api


def flat_host(api, name, traits=(FAST, H100), aggregates=("rack", "zone"), **more):
    api.provider(name, None, traits, aggregates)
    api.provider(f"{name}:numa0", name, [NUMA], PCPU=4, PGPU=1, **more)


def test_allocations_must_serve_the_request(hosts):
    hosts.set_enabled("other disk", False)
    fields = {"required": [H100], "root_required": [FAST], "member_of": [uuid_of("zone")]}
    fields |= {"topology_policy": "single-numa-node", "in_tree": uuid_of("old")}
    schedule(hosts, TWO | GPU | DISK, ["vm"], **fields)
    hosts.set_enabled("other disk", True)
    flat_host(hosts, "slow", traits=[H100])
    flat_host(hosts, "outside", aggregates=["rack"])
    flat_host(hosts, "unreached", aggregates=["zone"], DISK_GB=9)
    disk = {"disk": DISK}
    good = {"new:numa0": TWO, "new:gpu0": GPU} | disk
    bad = {
        "too little": good | {"new:numa0": ONE},
        "too much": good | {"new:numa0": {"PCPU": 3}},
        "a class is missing": {"new:numa0": TWO} | disk,
        "another model": {"new:numa0": TWO, "new:gpu2": GPU} | disk,
        "CPUs on two nodes": good | {"new:numa0": ONE, "new:numa1": ONE},
        "a GPU on the other node": {"new:numa0": TWO, "new:gpu1": GPU} | disk,
        "two hosts": {"new:numa0": TWO, "old:gpu1": GPU} | disk,
        "its own host": {"old:numa1": TWO, "old:gpu1": GPU} | disk,
        "another disk": {"new:numa0": TWO, "new:gpu0": GPU, "other disk": DISK},
        "a root without the trait": {"slow:numa0": TWO | GPU} | disk,
        "a root outside the aggregate": {"outside:numa0": TWO | GPU} | disk,
        "a disk out of reach": {"unreached:numa0": TWO | GPU} | disk,
    }

    check_only_the_good_place_is_taken(hosts, good, bad)


def test_an_unsplit_amount_stays_whole(hosts):
    schedule(hosts, TWO, ["vm"], unsplit=["PCPU"], hosts=["old"])

    bad = {"split": {"new:numa0": ONE, "new:numa1": ONE}}
    check_only_the_good_place_is_taken(hosts, {"new:numa1": TWO}, bad)


def test_a_request_leaves_free_what_it_does_not_ask_for(hosts):
    schedule(hosts, TWO | GPU, ["vm"], hosts=["old"], preferred=[H100])

    good = {"new:numa0": ONE, "new:numa1": ONE, "new:gpu2": GPU}
    check_only_the_good_place_is_taken(hosts, good, {})


def test_allocations_without_a_request_must_be_like_for_like(hosts):
    hosts.claim("vm", {"old:numa0": TWO, "old:gpu0": GPU, "old:numa1": ONE, "disk": DISK})
    for name, traits, aggregates in ("slow", [], ["rack", "zone"]), ("outside", [FAST], ["rack"]):
        pinned_host(hosts, name, gpus=[(1, H100)], traits=traits, aggregates=aggregates)
    disk = {"disk": DISK}
    good = {"new:numa1": TWO, "new:gpu1": GPU, "new:numa0": ONE} | disk
    bad = {
        "another model": {"new:numa0": TWO, "new:gpu2": GPU, "new:numa1": ONE} | disk,
        "a node's share is parted": {"new:numa0": TWO, "new:gpu1": GPU, "new:numa1": ONE} | disk,
        "two nodes become one": {"new:numa0": {"PCPU": 3}, "new:gpu0": GPU} | disk,
        "more": good | {"new:numa0": TWO},
        "no disk": {name: own for name, own in good.items() if name != "disk"},
        "a root without a trait": {
            k.replace("new", "slow").replace("gpu1", "gpu0"): v for k, v in good.items()
        },
        "a root outside an aggregate": {
            k.replace("new", "outside").replace("gpu1", "gpu0"): v for k, v in good.items()
        },
    }

    check_only_the_good_place_is_taken(hosts, good, bad)
    assert shown(hosts, "vm")["request"] is None


def test_the_service_chooses_like_for_like_and_does_not_ask_for_a_disabled_host(hosts):
    hosts.claim("vm", {"old:numa0": TWO, "old:gpu0": GPU})
    hosts.replace("old", "traits", [FAST, "COMPUTE_STATUS_DISABLED"])
    hosts.claim("first", {"new:gpu0": GPU})
    hosts.claim("second", {"new:gpu1": GPU})
    assert move(hosts, "vm", 409)["code"] == NO_FIT

    hosts.delete(f"/allocations/{uuid_of('second')}", expect=204)

    assert hosts.by_name(move(hosts, "vm")) == {"new:numa1": TWO, "new:gpu1": GPU}


def test_two_devices_do_not_merge_and_one_is_not_split(api):
    for host, sizes in {"old": [4, 4], "large": [8], "small": [1, 1, 1], "alike": [1, 2]}.items():
        api.provider(host)
        for number, size in enumerate(sizes):
            api.provider(f"{host}:gpu{number}", host, VGPU=size)
    api.claim("vm", {"old:gpu0": {"VGPU": 2}, "old:gpu1": {"VGPU": 1}})

    assert move(api, "vm", 409, hosts=["large", "small"])["code"] == NO_FIT
    assert api.by_name(move(api, "vm")) == {"alike:gpu0": {"VGPU": 1}, "alike:gpu1": {"VGPU": 2}}


def test_a_pool_and_its_topology_policy_hold_for_a_move(api):
    for name in "old", "new", "outside":
        pinned_host(api, name)
    api.put(
        "/pools/strict", {"hosts": "old,new", "topology_policy": "single-numa-node"}, expect=200
    )
    schedule(api, TWO, ["vm"], pool="strict", hosts=["old"])

    bad = {"split": {"new:numa0": ONE, "new:numa1": ONE}, "no member": {"outside:numa0": TWO}}
    check_only_the_good_place_is_taken(api, {"new:numa0": TWO}, bad)


@pytest.fixture
def racks(api):
    """Host a1 is in rack a, and so on. `far` is in no rack."""
    for name in "a1", "a2", "b1", "b2", "c1", "far":
        api.provider(name, aggregates=["west" if name in ("c1", "far") else "east"], VCPU=4)
    set_topology(api, ["rack"], {"a": "a[1-2]", "b": "b[1-2]", "c": "c1"})
    return api


ZONES = {"same_aggregate": [uuid_of("east"), uuid_of("west")]}
SLICES = {"slice": {"size": 2, "within": "rack"}}
# The rules, the hosts of the members, and all those to which the first member may move.
GANGS = {
    "different hosts": ({"affinity": "different-hosts"}, "a1 a2 b1", "b2 c1 far"),
    "same host": ({"affinity": "same-host"}, "a1 a1", ""),
    "same host, alone": ({"affinity": "same-host"}, "a1", "a2 b1 b2 c1 far"),
    "within": ({"within": "rack"}, "a1 a1", "a2"),
    "within, alone": ({"within": "rack"}, "a1", "a2 b1 b2 c1"),
    "apart": ({"apart": "rack"}, "a1 b1", "a2 c1"),
    "slice": (SLICES, "a1 a1 b1 b1", "a2"),
    "domain": ({"domain": "a"}, "a1", "a2"),
    "same aggregate": (ZONES, "a1 a1", "a2 b1 b2"),
    "same aggregate, alone": (ZONES, "a1", "a2 b1 b2 c1 far"),
}


@pytest.mark.parametrize(("rules", "members", "allowed"), GANGS.values(), ids=list(GANGS))
def test_a_member_obeys_the_rules_beside_the_others(racks, rules, members, allowed):
    members, size = members.split(), {"VCPU": 2}
    names = [f"member{number}" for number in range(len(members))]
    placed = hosts_of(schedule(racks, size, names, hosts=sorted(set(members)), **rules))
    assert sorted(placed) == members
    mover = names[placed.index("a1")]
    for host in "a2", "b1", "b2", "c1", "far":
        racks.replace(host, "inventories", {"VCPU": {"total": 8}})

    for host in "a2", "b1", "b2", "c1", "far":
        given = {"allocations": allocations_body({host: size})}
        for body, code in ({"hosts": [host]}, NO_FIT), (given, UNSUITABLE):
            if host in allowed.split():
                assert move(racks, mover, **body)["host"]["name"] == host
                cancel(racks, mover)
            else:
                assert move(racks, mover, 409, **body)["code"] == code, host


@pytest.mark.parametrize("rules", [{"affinity": "different-hosts"}, {"apart": "rack"}])
def test_both_places_of_a_moving_member_keep_the_others_away(racks, rules):
    first, _ = schedule(racks, {"VCPU": 1}, ["one", "two"], hosts=["a1", "b1"], **rules)
    old = first["host"]["name"]
    move(racks, "one", hosts=["c1"])

    def join(host, expect):
        body = schedule_body({"VCPU": 1}, ["three"], gang=first["gang"], hosts=[host])
        return racks.post("/schedule", body, expect=expect)

    for host in old, "c1":
        assert error_of(join(host, 409))["code"] == NO_FIT
        assert move(racks, "two", 409, hosts=[host])["code"] == NO_FIT
    finish(racks, "one")
    assert hosts_of(join(old, 200).json["placements"]) == [old]


@pytest.mark.parametrize("rules", [{"affinity": "same-host"}, {"within": "rack"}, ZONES])
def test_no_one_joins_a_member_that_may_end_on_either_of_two_hosts(racks, rules):
    (first,) = schedule(racks, {"VCPU": 1}, ["one"], hosts=["a1"], **rules)
    move(racks, "one", hosts=["c1"])
    body = schedule_body({"VCPU": 1}, ["two"], gang=first["gang"])

    racks.post("/schedule", body, expect=409)

    finish(racks, "one")
    assert hosts_of(racks.post("/schedule", body, expect=200).json["placements"])[0] in (
        "c1",
        "far",
    )


def test_a_moving_member_counts_once_in_its_slice(racks):
    first, _ = schedule(racks, {"VCPU": 1}, ["one", "two"], hosts=["b1"], **SLICES)
    racks.delete(f"/allocations/{uuid_of('two')}", expect=204)
    move(racks, "one", hosts=["b2"])

    (replacement,) = schedule(racks, {"VCPU": 1}, ["three"], gang=first["gang"])

    assert replacement["domain"] == "b"


def test_a_member_that_joined_later_obeys_the_rules_of_the_founders(racks):
    (first,) = schedule(racks, {"VCPU": 1}, ["one"], hosts=["a1"], affinity="different-hosts")
    schedule(racks, {"VCPU": 2}, ["two"], hosts=["a2"], gang=first["gang"])

    assert move(racks, "two", 409, hosts=["a1"])["code"] == NO_FIT
    assert racks.by_name(move(racks, "two", hosts=["a1", "b1"])) == {"b1": {"VCPU": 2}}


def test_a_member_that_lost_its_request_still_obeys_its_gang(racks):
    placed = schedule(
        racks, {"VCPU": 1}, ["one", "two"], hosts=["a1", "a2"], affinity="different-hosts"
    )
    own, other = hosts_of(placed)
    racks.claim("one", {own: {"VCPU": 2}}, generation=1)

    assert move(racks, "one", 409, hosts=[other])["code"] == NO_FIT
    assert racks.by_name(move(racks, "one", hosts=[other, "b1"])) == {"b1": {"VCPU": 2}}
