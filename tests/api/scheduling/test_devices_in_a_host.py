"""Devices beneath PCIe switches, in claims, counts, explanations and reservations."""

import pytest

from placement.model.requests.scheduling import Strategy
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import NUMA, hosts_of, no_fit, schedule, schedule_body

each_strategy = pytest.mark.parametrize("strategy", [*map(str, Strategy)])
PAIR = {"PGPU": 2, "SRIOV_NET_VF": 1}
TIED = {"same_parent": [*PAIR]}


def add_host(api, name, used=()):
    """Add two nodes of two switches, a to d, each with two GPUs and a NIC. Some GPUs are `used`."""
    api.provider(name)
    for node, switches in enumerate(["ab", "cd"]):
        api.provider(f"{name}:n{node}", name, [NUMA], PCPU=16)
        for switch in (f"{name}:{each}" for each in switches):
            api.provider(switch, f"{name}:n{node}")
            api.provider(f"{switch}0", switch, PGPU=1)
            api.provider(f"{switch}1", switch, PGPU=1)
            api.provider(f"{switch}n", switch, SRIOV_NET_VF=4)
    for gpu in used:
        api.claim(f"on {name}:{gpu}", {f"{name}:{gpu}": {"PGPU": 1}})


def switches_of(api, placement):
    return {name[:-1] for name, held in api.by_name(placement).items() if held.keys() & PAIR}


@each_strategy
def test_single_gpus_leave_whole_switches_for_pairs(api, strategy):
    add_host(api, "h")
    asked = [{"PGPU": 1}, PAIR, {"PGPU": 1}, PAIR, PAIR]

    found = [
        switches_of(api, *schedule(api, each | {"PCPU": 2}, [f"job{n}"], strategy=strategy))
        for n, each in enumerate(asked)
    ]

    assert found[0] == found[2]
    assert sorted(map(sorted, found[1:])) == [["h:a"], ["h:b"], ["h:c"], ["h:d"]]


@each_strategy
def test_each_consumer_of_a_gang_gets_a_switch_of_its_own(api, strategy):
    add_host(api, "h")

    gang = schedule(api, {"PGPU": 1, "SRIOV_NET_VF": 1}, "wxyz", strategy=strategy)

    assert sorted(sorted(switches_of(api, e)) for e in gang) == [["h:a"], ["h:b"], ["h:c"], ["h:d"]]


@each_strategy
def test_same_parent_tells_apart_hosts_that_have_as_much_on_each_node(api, strategy):
    add_host(api, "broken", ["a0", "b0", "c0", "d0"])
    add_host(api, "whole", ["a0", "a1", "c0", "c1"])

    def how_many(**fields):
        body = schedule_body(PAIR, count=True, strategy=strategy, **fields)
        answer = api.post("/schedule", body, expect=200).json
        return answer["how_many"], answer["how_many_exact"]

    assert [how_many(), how_many(**TIED)] == [(4, True), (2, True)]
    gang = schedule(api, PAIR, "xy", strategy=strategy, **TIED)
    assert sorted(sorted(switches_of(api, each)) for each in gang) == [["whole:b"], ["whole:d"]]
    refusal = no_fit(api, PAIR, "z", strategy=strategy, **TIED)
    assert refusal["ever_fits"]
    assert refusal["blocked_by"] == (
        "all of it at once, with PGPU and SRIOV_NET_VF beneath one parent"
    )
    assert refusal["near_misses"][0] == (
        "broken has 2 PGPU and 1 SRIOV_NET_VF free, but not beneath one parent"
    )


def test_more_than_any_parent_has_never_fits(api):
    add_host(api, "h")

    assert no_fit(api, {"PGPU": 3}, ["job"], same_parent=["PGPU"])["ever_fits"] is False


def test_same_parent_must_name_classes_of_its_group(api):
    body = schedule_body({"PGPU": 2}, **TIED)

    (error,) = api.post("/schedule", body, expect=400).json["errors"]

    assert "app.same_parent: SRIOV_NET_VF is not among the group's resources" in error["detail"]


def test_a_verdict_names_the_parent(api):
    add_host(api, "broken", ["a0", "b0", "c0", "d0"])
    add_host(api, "whole", ["a0", "a1", "c0", "c1"])
    body = schedule_body(PAIR, hosts=["broken", "whole"], **TIED)

    verdicts = api.post("/schedule/verdicts", body, expect=200).json

    assert [*verdicts["fitting"]] == ["whole"]
    assert [each["reason"] for each in verdicts["refused"]] == [
        "there is room, but not with PGPU and SRIOV_NET_VF beneath one parent"
    ]


def test_a_reservation_heals_only_onto_a_whole_switch(api, database):
    add_host(api, "first")
    add_host(api, "broken", ["a0", "b0", "c0", "d0"])
    diary = Diary(api, database)
    assert hosts_of(diary.book("pair", PAIR, 1, 2, **TIED)["placements"]) == ["first"]
    api.set_enabled("first", False)
    assert diary.heal("pair")["healed"] == 0
    add_host(api, "spare", ["a0", "b0", "d0"])

    (healed,) = diary.heal("pair")["placements"]

    assert switches_of(api, healed) == {"spare:c"}


@each_strategy
@pytest.mark.parametrize(("gpus", "functions"), [(8, 4), (8, 8), (4, 2)])
def test_gpus_on_several_switches_get_functions_from_each(api, strategy, gpus, functions):
    add_host(api, "h")
    asked = {"PGPU": gpus, "SRIOV_NET_VF": functions, "PCPU": 16}

    held = api.by_name(*schedule(api, asked, ["job"], strategy=strategy))

    on_nics = {name[:-1]: own["SRIOV_NET_VF"] for name, own in held.items() if name[-1] == "n"}
    assert on_nics == {name[:-1]: 2 * functions // gpus for name in held if "PGPU" in held[name]}
    assert len({own["PCPU"] for own in held.values() if "PCPU" in own}) == 1


def test_functions_are_not_dealt_to_a_nic_that_lacks_room_or_their_traits(api):
    add_host(api, "h")
    api.claim("full", {"h:bn": {"SRIOV_NET_VF": 4}})
    api.put("/traits/CUSTOM_STORAGE", expect=201)
    api.replace("h:dn", "traits", ["CUSTOM_STORAGE"])

    held = api.by_name(*schedule(api, {"PGPU": 8, "SRIOV_NET_VF": 4}, forbidden=["CUSTOM_STORAGE"]))

    assert {name: own for name, own in held.items() if name[-1] == "n"} == {
        "h:an": {"SRIOV_NET_VF": 2},
        "h:cn": {"SRIOV_NET_VF": 2},
    }
