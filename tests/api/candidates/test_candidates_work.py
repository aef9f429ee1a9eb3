"""How much work a candidate query does. Statements, rows and search steps are counted, not time."""

import itertools

import pytest

from placement.db.search.picking import paging
from placement.engine.candidates.search import Search
from tests.support.calls.api import error_of, uuid_of

# Far fewer steps than the combinations of any query below.
SMALL_BUDGET = 20_000


def add_hosts(api, numbers):
    for number in numbers:
        api.provider(f"host{number}", aggregates=["san"])
        api.provider(f"node{number}", f"host{number}", PCPU=8)


def add_devices(api, count, units, host="host"):
    api.provider(host)
    for number in range(count):
        api.provider(f"{host}.{number}", host, VGPU=units)


def one_unit_groups(count, policy="none"):
    return "".join(f"resources{n + 1}=VGPU:1&" for n in range(count)) + f"group_policy={policy}"


def test_the_number_of_statements_does_not_grow_with_the_fleet(make_api, statements):
    api = make_api()
    api.provider("pool", traits=["MISC_SHARES_VIA_AGGREGATE"], aggregates=["san"], DISK_GB=99)
    paths = [
        "/allocation_candidates?resources=PCPU:1",
        "/allocation_candidates?resources=PCPU:1&limit=2",
        f"/allocation_candidates?resources=DISK_GB:1&resources1=PCPU:1&member_of={uuid_of('san')}",
        "/resource_providers?resources=PCPU:1",
    ]

    def count(path):
        cold_worker = make_api()
        statements.clear()
        cold_worker.get(path, expect=200)
        return len(statements)

    add_hosts(api, range(4))
    on_four = {path: count(path) for path in paths}
    add_hosts(api, range(4, 40))

    assert {path: count(path) for path in paths} == on_four
    assert len(api.offers("resources=DISK_GB:1,PCPU:1")) == 40


def test_limit_looks_past_trees_that_only_the_search_can_rule_out(api):
    """Each early host has room for either group, but not on two devices."""
    for number in range(12):
        add_devices(api, 1, units=2, host=f"narrow{number}")
    add_devices(api, 2, units=1, host="wide")

    offers = api.offers(f"{one_unit_groups(2, 'isolate')}&limit=1")

    assert offers == [{"wide.0": {"VGPU": 1}, "wide.1": {"VGPU": 1}}]


def test_limit_takes_from_trees_in_turn(api):
    for host, devices in {"a": 5, "b": 1, "c": 5}.items():
        add_devices(api, devices, units=1, host=host)

    def hosts(limit):
        offers = api.offers(f"resources=VGPU:1&limit={limit}")
        return "".join(sorted(name[0] for offer in offers for name in offer))

    assert [hosts(3), hosts(5), hosts(7)] == ["abc", "aabcc", "aaabccc"]


def test_a_limited_answer_summarises_the_whole_of_its_trees_and_no_others(api):
    for host in "ab":
        add_devices(api, 2, units=1, host=host)

    answer = api.candidates("resources=VGPU:1&limit=1")

    ((device,),) = map(api.by_name, answer["allocation_requests"])
    host = device[0]
    summarised = {api.names[uuid] for uuid in answer["provider_summaries"]}
    assert summarised == {host, f"{host}.0", f"{host}.1"}


@pytest.mark.parametrize("policy", ["none", "isolate"])
def test_every_device_of_a_host_is_found_without_trying_every_order(make_api, policy):
    api = make_api(search_budget=SMALL_BUDGET)
    add_devices(api, 10, units=1)

    offers = api.offers(f"{one_unit_groups(10, policy)}&limit=1")

    assert offers == [{f"host.{number}": {"VGPU": 1} for number in range(10)}]


def test_limit_ends_the_search_among_a_million_answers(make_api):
    api = make_api(search_budget=SMALL_BUDGET)
    add_devices(api, 10, units=6)

    assert len(api.offers(f"{one_unit_groups(6)}&limit=50")) == 50


def test_one_unit_too_many_is_seen_without_searching(make_api):
    api = make_api(search_budget=SMALL_BUDGET)
    add_devices(api, 10, units=3)
    api.claim("guest", {f"host.{number}": {"VGPU": 1} for number in range(10)})

    assert api.offers(one_unit_groups(21)) == []
    assert api.offers(one_unit_groups(11, "isolate")) == []


def test_too_many_candidates_is_an_error_and_not_a_short_answer(make_api):
    api = make_api(max_candidates=24)
    add_devices(api, 5, units=2)

    refusal = api.get(f"/allocation_candidates?{one_unit_groups(2)}", expect=400)

    assert "max_candidates" in error_of(refusal)["detail"]
    assert len(make_api(max_candidates=25).offers(one_unit_groups(2))) == 25


def test_the_end_of_the_search_budget_is_an_error_and_not_an_empty_answer(api, make_api):
    """25 of 28 units are wanted, so only trying to pack them shows that they do not fit."""
    add_devices(api, 4, units=7)
    groups = "".join(f"resources_{n}=VGPU:{size}&" for n, size in enumerate([5, 5, 5, 4, 3, 3]))
    query = f"{groups}group_policy=none"

    refusal = make_api(search_budget=2).get(f"/allocation_candidates?{query}", expect=400)

    assert "search_budget" in error_of(refusal)["detail"]
    assert api.offers(query) == []


def test_max_allocation_candidates_truncates_instead(make_api):
    api = make_api(max_allocation_candidates=3)
    add_devices(api, 5, units=1)

    assert len(api.offers("resources=VGPU:1")) == 3
    assert len(api.offers("resources=VGPU:1&limit=4")) == 3
    assert len(api.offers("resources=VGPU:1&limit=2")) == 2


def test_a_randomized_limit_does_not_always_pick_the_same_host(make_api):
    api = make_api(randomize_allocation_candidates=True)
    add_hosts(api, range(8))

    picked = {name for _ in range(15) for name in api.offers("resources=PCPU:1&limit=1")[0]}

    assert len(picked) > 1  # by chance it fails once in 8 ** 14 runs


@pytest.mark.parametrize(("limit", "expected"), [("", 45), ("&limit=20", 20), ("&limit=40", 40)])
def test_pages_miss_no_host_and_repeat_none(api, monkeypatch, limit, expected):
    monkeypatch.setattr(paging, "_LARGEST_PAGE", 4)
    for number in range(45):
        api.provider(f"host{number}", PCPU=4)

    offers = api.offers(f"resources=PCPU:1{limit}")

    assert offers == [{f"host{number}": {"PCPU": 1}} for number in range(expected)]


@pytest.mark.parametrize("limit", [1, 4, 100])
def test_many_preferences_order_the_answer_without_a_search_for_each_set(api, statements, limit):
    traits = [f"CUSTOM_F{number}" for number in range(8)]
    held = {"none": [], "last": traits[7:], "two": traits[3:5], "three": traits[:3]}
    for name, own in (held | {"other two": traits[5:7]}).items():
        api.provider(name, traits=own, VGPU=1)
    statements.clear()

    offers = api.offers(f"resources=VGPU:1&preferred={','.join(traits)}&limit={limit}")

    order = ["three", "two", "other two", "last", "none"]
    assert [name for offer in offers for name in offer] == order[:limit]
    assert len(statements) < 16


def test_a_host_is_searched_only_for_the_preferences_that_it_could_meet(api, monkeypatch):
    traits = [f"CUSTOM_F{number}" for number in range(8)]
    for pair in itertools.combinations(traits, 2):
        api.provider("-".join(pair), traits=pair, VGPU=1)
    choices, searched = Search.choices, []
    monkeypatch.setattr(Search, "choices", lambda *given: searched.append(1) or choices(*given))

    offers = api.offers(f"resources=VGPU:1&preferred={','.join(traits)}&limit=1")

    assert (len(offers), len(searched)) == (1, 1)


def test_traits_that_lie_on_different_devices_do_not_hide_the_best_host(make_api):
    """Each early host has all eight traits, but on eight devices."""
    api = make_api(search_budget=2000)
    traits = [f"CUSTOM_F{number}" for number in range(8)]
    for host in "abcd":
        api.provider(host)
        for trait in traits:
            api.provider(f"{host}:{trait}", host, [trait], VGPU=1)
    api.provider("best", traits=traits[:3], VGPU=1)

    offers = api.offers(f"resources=VGPU:1&preferred={','.join(traits)}&limit=1")

    assert offers == [{"best": {"VGPU": 1}}]
