"""Scheduling on a topology: the fewest domains, the four rules, and gangs that grow."""

import functools
import itertools
from collections import Counter

import pytest

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.reservations import AT_RISK, Diary
from tests.support.calls.scheduling import (
    SHARES,
    domains_of,
    hosts_of,
    no_fit,
    numa_host,
    schedule,
    schedule_body,
    set_topology,
)
from tests.support.storage.racing import race

pytestmark = pytest.mark.usefixtures("verified")

HOST, GPU = {"PGPU": 8}, {"PGPU": 1}
PAIRS = {"size": 2, "within": "rack"}
FAST = "CUSTOM_FAST"
_numbers = itertools.count()


def some(count):
    return [f"c{next(_numbers)}" for _ in range(count)]


def racks(api, sizes, **more):
    """Hosts of eight GPUs in each rack. The first of b1/r2 is b1r2-1."""
    lists = {}
    for rack, size in sizes.items():
        prefix = rack.replace("/", "")
        lists[rack] = f"{prefix}-[1-99]"
        for number in range(size, 0, -1):
            api.provider(f"{prefix}-{number}", **HOST, **more)
    set_topology(api, ["block", "rack"], lists)


def placed(api, count, resources=HOST, **fields):
    return Counter(domains_of(schedule(api, resources, some(count), **fields)))


def counted(api, resources=HOST, **fields):
    answer = api.post("/schedule", schedule_body(resources, count=True, **fields), expect=200).json
    assert answer["how_many_exact"]
    return answer["how_many"]


def refused(api, count, status=400, **fields):
    body = schedule_body(HOST, some(count), **fields)
    return error_of(api.post("/schedule", body, expect=status))["detail"]


def release(api, placement):
    api.delete(f"/allocations/{placement['consumer']}", expect=204)


@pytest.mark.parametrize("strategy", ["tight", "pack"])
def test_a_gang_takes_the_block_that_needs_the_fewest_racks(api, strategy):
    racks(api, {"b1/r1": 2, "b1/r2": 2, "b1/r3": 2, "b2/r1": 4, "b2/r2": 3, "b2/r3": 2, "b3/r1": 5})

    assert placed(api, 6, strategy=strategy) == {"b2/r1": 4, "b2/r3": 2}


def test_placements_come_in_the_order_of_the_map_and_of_host_names(api):
    racks(api, {"z/r2": 10, "a/r1": 1, "z/r1": 1})

    placements = schedule(api, HOST, names := some(12), strategy="spread")

    assert hosts_of(placements) == [*(f"zr2-{n}" for n in range(1, 11)), "zr1-1", "ar1-1"]
    assert [each["consumer"] for each in placements] == [*map(uuid_of, names)]
    assert schedule(api, HOST, names, strategy="spread") == placements


@pytest.mark.parametrize("strategy", ["tight", "pack"])
def test_a_single_claim_keeps_whole_domains_whole(api, strategy):
    api.provider("unmapped", **HOST)
    racks(api, {"b1/r1": 3, "b1/r2": 2, "b2/r1": 2, "b2/r2": 2})

    ranked = domains_of(schedule(api, HOST, strategy=strategy, limit=10))

    assert [*dict.fromkeys(ranked)] == ["b2/r1", "b2/r2", "b1/r2", "b1/r1", None]
    assert placed(api, 1, strategy=strategy) == {"b2/r1": 1}


def test_the_strategy_outweighs_the_room_of_domains(api):
    racks(api, {"b1/r1": 1, "b1/r2": 3})
    api.claim("half", {"b1r2-2": {"PGPU": 4}})

    assert hosts_of(schedule(api, GPU, some(1), strategy="pack")) == ["b1r2-2"]
    assert hosts_of(schedule(api, GPU, some(2), strategy="pack")) == ["b1r2-2"] * 2


def test_preferred_traits_and_maintenance_outweigh_the_fewest_domains(api, database):
    racks(api, {"b1/r1": 3, "b1/r2": 2, "b2/r1": 2})
    api.put(f"/traits/{FAST}", expect=201)
    api.replace("b2r1-1", "traits", [FAST])
    Diary(api, database).maintain("fans", "b1r1-1", 5)

    assert placed(api, 2, preferred=[FAST], within="rack") == {"b2/r1": 2}
    assert "b1r1-1" not in hosts_of(schedule(api, HOST, some(3)))


@pytest.mark.parametrize("more", [{}, {"within": "rack"}])
def test_a_slice_goes_where_fewest_hosts_await_maintenance(api, database, more):
    racks(api, {"b1/r1": 4, "b1/r2": 5})
    Diary(api, database).maintain("fans", "b1r1-[1-3],b1r2-[1-2]", 5)

    assert placed(api, 4, slice=PAIRS | {"size": 4}, **more) == {"b1/r2": 4}


def test_work_without_devices_keeps_off_the_racks_that_have_them(api):
    racks(api, {"b1/r1": 2}, VCPU=4)
    for name in "plain1", "plain2":
        api.provider(name, VCPU=4)

    assert placed(api, 2, {"VCPU": 4}) == {None: 2}


def test_hosts_in_no_domain_serve_only_a_gang_without_rules_that_needs_them(api):
    for name in "u1", "u2", "u3":
        api.provider(name, **HOST)
    racks(api, {"b1/r1": 1, "b2/r1": 1})

    assert [counted(api, **e) for e in ({}, {"apart": "rack"}, {"within": "block"})] == [5, 2, 1]
    assert placed(api, 2) == {"b1/r1": 1, "b2/r1": 1}
    assert placed(api, 3) == {None: 3}


def test_slices_whose_consumers_fit_a_host_only_when_planned_together(api):
    for name in "n1", "n2":
        numa_host(api, name, [6, 4], total=6)
    set_topology(api, ["rack"], {"r1": "n1", "r2": "n2"})
    groups = {"a": {"resources": {"PCPU": 3}}, "b": {"resources": {"PCPU": 2}}}
    fields = {"groups": groups, "topology_policy": "single-numa-node", "slice": PAIRS}

    assert placed(api, 4, strategy="pack", **fields) == {"r1": 2, "r2": 2}


@pytest.mark.parametrize("fields", [{}, {"within": "block"}, {"slice": PAIRS}, {"apart": "rack"}])
def test_racks_that_share_a_disk_with_only_some_others(api, fields):
    api.provider("small", None, [SHARES], ["near"], DISK_GB=1 if "apart" in fields else 2)
    api.provider("large", None, [SHARES], ["far"], DISK_GB=9)
    lists = {"b1/r1": "near", "b1/r2": "near", "b1/r3": "far"}
    for (rack, aggregate), size in zip(lists.items(), [2, 2, 3], strict=True):
        api.provider(rack[3:], aggregates=[aggregate], PGPU=size)
    set_topology(api, ["block", "rack"], {rack: rack[3:] for rack in lists})

    found = placed(api, 2 if "apart" in fields else 4, GPU | {"DISK_GB": 1}, **fields)

    assert len(found) == 2
    assert "b1/r3" in found


def test_a_disk_for_every_two_racks_leaves_a_gang_in_few_of_them(api):
    for number in range(24):
        api.provider(f"n{number}", aggregates=[f"disk{number // 2}"], **HOST)
    for number in range(12):
        api.provider(f"disk{number}", None, [SHARES], [f"disk{number}"], DISK_GB=9)
    set_topology(api, ["rack"], {f"r{number}": f"n{number}" for number in range(24)})
    resources = GPU | {"DISK_GB": 1}

    assert counted(api, resources, within="rack") == 8
    answer = api.post("/schedule", schedule_body(resources, count=True, slice=PAIRS), expect=200)
    assert answer.json["how_many"] == 96
    assert len(placed(api, 24, resources)) <= 5


def test_hosts_that_hold_less_than_their_sums_are_passed_over_until_they_change(api):
    for name in "n1", "n2", "n3":
        api.provider(name)
        for card in "ab":
            api.provider(f"{name}:{card}", name, VGPU=4)
    api.claim("small", {"n1:a": {"VGPU": 1}, "n1:b": {"VGPU": 1}})
    set_topology(api, ["rack"], {"r1": "n1", "r2": "n[2-3]"})

    def racks_of_a_gang():
        placements = schedule(api, {"VGPU": 2}, some(3), unsplit=["VGPU"])
        for each in placements:
            release(api, each)
        return set(domains_of(placements))

    assert [racks_of_a_gang(), racks_of_a_gang()] == [{"r2"}, {"r2"}]
    release(api, {"consumer": uuid_of("small")})
    assert racks_of_a_gang() == {"r1"}


def test_same_aggregate_comes_before_the_fewest_domains(api):
    racks(api, {"b1/r1": 3, "b1/r2": 2, "b1/r3": 1})
    for host in "b1r2-1", "b1r2-2", "b1r3-1":
        api.replace(host, "aggregates", [uuid_of("a")])

    found = placed(api, 3, same_aggregate=[uuid_of("a"), uuid_of("b")])

    assert found == {"b1/r2": 2, "b1/r3": 1}


def test_domain_confines_claims_dry_runs_and_counts(api):
    racks(api, {"b1/r1": 1, "b2/r1": 2, "b2/r2": 3})

    assert set(domains_of(schedule(api, HOST, domain="b2/r2"))) == {"b2/r2"}
    assert counted(api, domain="b2") == 5
    assert placed(api, 1, domain="b1") == {"b1/r1": 1}
    steps = no_fit(api, HOST, some(1), domain="b1")["steps"]
    assert steps[1] == {"constraint": "a host in b1", "hosts_left": 1}


def test_spread_deals_slices_out_and_takes_the_roomiest_domain(api):
    racks(api, {"b1/r1": 4, "b1/r2": 2, "b2/r1": 3})

    assert placed(api, 4, GPU, slice=PAIRS, strategy="spread") == {"b1/r1": 2, "b2/r1": 2}
    assert len(set(hosts_of(schedule(api, GPU, some(3), within="block", strategy="spread")))) == 3


@pytest.mark.parametrize(
    ("fields", "blocked_by", "words"),
    [
        (
            {"within": "rack"},
            " in one rack",
            "No rack holds all the consumers: the roomiest rack, b1/r3, holds 5 of the 8",
        ),
        (
            {"apart": "rack"},
            ", each in another rack",
            "Only 3 of the 8 consumers fit, each in another rack",
        ),
        (
            {"slice": {"size": 4, "within": "rack"}},
            ", each 4 in one rack",
            "Only 4 of the 8 consumers fit, each 4 in one rack",
        ),
        (
            {"slice": {"size": 8, "within": "rack"}},
            ", each 8 in one rack",
            "No rack holds all the consumers: the roomiest rack, b1/r3, holds 5 of the 8",
        ),
    ],
)
def test_a_refusal_says_how_near_it_came(api, fields, blocked_by, words):
    racks(api, {"b1/r1": 2, "b1/r3": 8, "b2/r1": 3})
    placed(api, 3, domain="b1/r3")

    why = no_fit(api, HOST, some(8), **fields)

    assert why["blocked_by"] == f"room for all 8 consumers{blocked_by}"
    assert (why["near_misses"], why["ever_fits"]) == ([words], "apart" not in fields)


def test_a_dry_run_in_slices_shows_hosts_of_one_or_says_that_none_fits(api):
    racks(api, {"b1/r1": 1, "b1/r2": 3})

    assert domains_of(schedule(api, HOST, slice=PAIRS)) == ["b1/r2"] * 2
    assert len(schedule(api, GPU, slice=PAIRS)) == 1
    assert counted(api, slice=PAIRS) == 2
    misses = no_fit(api, HOST, some(8), slice=PAIRS | {"size": 4})["near_misses"]
    assert misses[0].endswith("of a slice: the roomiest rack, b1/r2, holds 3 of the 4")
    assert counted(api, {"PGPU": 3}, slice=PAIRS | {"size": 2}, affinity="same-host") == 2
    body = schedule_body(HOST, slice=PAIRS | {"size": 4}, count=True)
    answer = api.post("/schedule", body, expect=200).json
    assert (answer["placements"], answer["how_many"]) == ([], 0)
    assert answer["explanation"]["near_misses"][0].endswith("b1/r2, holds 3 of the 4")


def test_a_quota_leaves_whole_slices_in_a_count(api):
    racks(api, {"b1/r1": 6})
    api.put("/quotas/project", {"limits": {"PGPU": 40}}, expect=200)

    assert counted(api, slice=PAIRS, project_id="project") == 4


@pytest.mark.parametrize(
    ("count", "fields", "words"),
    [
        (2, {"within": "row"}, "The levels are block, rack."),
        (0, {"apart": "row"}, "row"),
        (2, {"slice": {"size": 2, "within": "row"}}, "slice.within"),
        (1, {"domain": "r1"}, "b1/r1"),
        (3, {"slice": PAIRS}, "slice: its size, 2, does not divide the 3"),
        (0, {"slice": PAIRS | {"size": 10**6}}, "max_consumers"),
        (2, {"within": "rack", "apart": "block"}, "apart: within rack puts consumers in one block"),
        (2, {"slice": PAIRS, "apart": "rack"}, "apart: a slice within rack puts"),
        (2, {"affinity": "same-host", "apart": "rack"}, "apart: the affinity same-host"),
    ],
)
def test_bad_rules_are_named(api, count, fields, words):
    racks(api, {"b1/r1": 4})

    assert words in refused(api, count, **fields)


def test_rules_need_a_topology(api):
    api.provider("n1", **HOST)

    assert refused(api, 1, within="rack") == "within: the fleet has no topology."


def test_a_gang_grows_beside_its_members(api):
    racks(api, {"b1/r1": 3, "b1/r2": 4, "b2/r1": 1, "b2/r2": 2})
    gang = schedule(api, HOST, some(2), hosts=["b1r1-1", "b1r1-2"])[0]["gang"]

    assert domains_of(schedule(api, HOST, gang=gang, limit=2)) == ["b1/r1", "b1/r2"]
    assert placed(api, 1, gang=gang) == {"b1/r1": 1}
    assert placed(api, 2, gang=gang) == {"b1/r2": 2}


def test_a_gang_grows_within_its_domain_or_says_what_that_holds(api):
    racks(api, {"b1/r1": 3, "b1/r2": 9})
    gang = schedule(api, HOST, some(1), within="rack")[0]["gang"]

    assert counted(api, gang=gang) == 2
    misses = no_fit(api, HOST, some(3), gang=gang)["near_misses"]
    assert misses == ["The gang's rack, b1/r1, holds 2 of the 3 further consumers"]
    assert "within: gang" in refused(api, 1, gang=gang, within="block")
    assert placed(api, 2, gang=gang) == {"b1/r1": 2}
    set_topology(api, ["block", "rack"], {"b1/r1": "b1r1-1", "b1/r2": "b1r1-[2-3],b1r2-1"})
    assert "no longer all in one rack" in refused(api, 1, 409, gang=gang)


def test_a_gang_grows_apart_and_inside_its_domain(api):
    racks(api, {"b1/r1": 1, "b1/r2": 1, "b1/r3": 1, "b2/r1": 1})
    gang = schedule(api, GPU, some(1), apart="rack", domain="b1")[0]["gang"]

    assert "domain: gang" in refused(api, 1, gang=gang, domain="b2")
    assert placed(api, 1, GPU, gang=gang, domain="b1/r3") == {"b1/r3": 1}
    assert placed(api, 1, GPU, gang=gang) == {"b1/r2": 1}
    why = no_fit(api, GPU, some(1), gang=gang)
    assert why["blocked_by"] == "a host in b1, and a rack that no member of the gang is in"


def test_a_gang_grows_by_slices_and_replaces_a_member_in_its_slice(api):
    racks(api, {"b1/r1": 2, "b1/r2": 3, "b1/r3": 4, "b1/r4": 1})
    first = schedule(api, HOST, some(2), slice=PAIRS)
    gang = first[0]["gang"]

    assert "does not divide the 1" in refused(api, 1, gang=gang)
    assert placed(api, 2, gang=gang) == {"b1/r2": 2}
    release(api, first[0])
    assert "slices lack 1" in refused(api, 3, gang=gang)
    assert [counted(api, gang=gang, domain=each) for each in ("b1/r1", "b1")] == [1, 4]
    assert placed(api, 1, gang=gang) == {"b1/r1": 1}


def test_a_gang_whose_slices_cannot_be_completed_grows_by_new_ones(api):
    racks(api, {"b1/r1": 2, "b1/r2": 2, "b1/r3": 3})
    first = schedule(api, HOST, some(4), slice=PAIRS)
    for each in first[::2]:
        release(api, each)
        api.set_enabled(each["host"]["name"], False)
    gang = first[0]["gang"]

    assert counted(api, gang=gang) == 2
    assert no_fit(api, HOST, some(1), gang=gang)
    assert placed(api, 2, gang=gang) == {"b1/r3": 2}


def test_callers_that_race_get_whole_racks_and_never_the_same_host(api, make_api):
    racks(api, {f"b1/r{n}": 3 for n in range(6)})
    rules = [{}, {"within": "rack"}, {"slice": PAIRS | {"size": 3}}] * 2

    gangs = race(*(functools.partial(schedule, make_api(), HOST, some(3), **e) for e in rules))

    assert [len(set(domains_of(each))) for each in gangs] == [1] * 6
    assert len({host for each in gangs for host in hosts_of(each)}) == 18


def test_callers_that_join_at_once_stay_apart(api, make_api):
    racks(api, {f"b1/r{n}": 2 for n in range(5)})
    first = schedule(api, GPU, some(1), apart="rack")

    joins = (functools.partial(placed, make_api(), 2, GPU, gang=first[0]["gang"]) for _ in "ab")

    assert len(sum(race(*joins), Counter(domains_of(first)))) == 5


class TestReservations:
    @pytest.fixture
    def diary(self, api, database):
        return Diary(api, database)

    def test_copies_obey_the_rules_and_so_do_those_who_join_their_gang(self, api, diary):
        racks(api, {"b1/r1": 2, "b1/r2": 4})

        diary.book("job", HOST, 0, 5, copies=3, within="rack")

        claimed = diary.claim("job", "a")
        assert domains_of(claimed) == ["b1/r2"]
        assert counted(api, gang=claimed[0]["gang"]) == 1

    def test_the_earliest_start_is_when_one_rack_has_room(self, api, diary):
        racks(api, {"b1/r1": 2, "b1/r2": 2})
        for host, end in {"b1r1-1": 9, "b1r2-1": 4, "b1r2-2": 6}.items():
            diary.book(host, HOST, 1, end, hosts=[host], project="other")

        for fields in {"within": "rack"}, {"slice": PAIRS}:
            error = diary.refusal("job", HOST, 2, 3, copies=2, **fields)

            assert error["earliest_start"] == diary.at(6)

    def test_a_quota_that_needs_spare_units_outweighs_the_fewest_domains(self, api, diary):
        racks(api, {"b1/r1": 2, "b2/r1": 1, "b2/r2": 1})
        half = {"PGPU": 4}
        for host in "b1r1-1", "b2r1-1", "b2r2-1":
            diary.book(host, half, 1, 2, hosts=[host])
        api.put("/quotas/project", {"limits": {"PGPU": 12}}, expect=200)

        diary.book("any", half, 3, 4, copies=3)
        diary.book("together", half, 5, 6, copies=2, within="block")

        assert api.get("/quotas/project", expect=200).json["used"]["PGPU"] == 12

    def test_healing_keeps_each_slice_in_one_rack(self, api, diary):
        racks(api, {"b1/r1": 2, "b1/r2": 3, "b1/r3": 3, "b1/r4": 1})
        diary.book("job", HOST, 0, 5, copies=4, slice=PAIRS)
        for host in "b1r1-1", "b1r1-2", "b1r2-3":
            api.set_enabled(host, False)

        assert domains_of(diary.claim("job", *some(4))) == ["b1/r3"] * 2 + ["b1/r2"] * 2

    def test_a_claim_of_one_slice_passes_over_a_broken_one(self, api, diary):
        racks(api, {"b1/r1": 2, "b1/r2": 2})
        diary.book("job", HOST, 0, 5, copies=4, slice=PAIRS)
        api.set_enabled("b1r1-1", False)

        assert domains_of(diary.claim("job", *some(2))) == ["b1/r2"] * 2
        assert diary.claim("job", *some(2), expect=409)["code"] == AT_RISK

    def test_a_whole_gang_heals_into_another_block(self, api, diary):
        racks(api, {"b1/r1": 2, "b1/r2": 2, "b2/r1": 3, "b2/r2": 3})
        diary.book("job", HOST, 0, 5, copies=4, slice=PAIRS, within="block")
        api.put("/maintenance/power", {"domain": "b1"}, expect=200)

        assert domains_of(diary.claim("job", *some(4))) == ["b2/r1"] * 2 + ["b2/r2"] * 2

    def test_a_projects_other_bookings_do_not_scatter_a_gang(self, api, diary):
        racks(api, {"b1/r1": 2, "b2/r1": 2})
        for host in "b1r1-1", "b2r1-1":
            diary.book(host, HOST, 1, 2, hosts=[host])

        assert len(set(domains_of(schedule(api, HOST, some(2), duration=60)))) == 1

    def test_whole_slices_are_claimed_before_what_is_left_of_others(self, api, diary):
        racks(api, {"b1/r1": 2, "b1/r2": 2, "b1/r3": 2})
        diary.book("job", HOST, 0, 5, copies=6, slice=PAIRS)
        diary.claim("job", *some(1))

        assert domains_of(diary.claim("job", *some(4))) == ["b1/r2"] * 2 + ["b1/r3"] * 2

    def test_one_search_heals_a_copy_of_each_slice(self, api, diary, statements):
        racks(api, {f"b1/r{number}": 3 for number in range(20)})
        diary.book("job", HOST, 0, 5, copies=40, slice=PAIRS)
        diary.maintain("fans", "b1r[0-19]-3", 1)
        statements.clear()

        assert diary.heal("job")["healed"] == 20

        assert len(statements) < 100
        assert domains_of(diary.claim("job", *some(40))) == [f"b1/r{n // 2}" for n in range(40)]

    @pytest.mark.parametrize("rule", [{"within": "rack"}, {"slice": PAIRS}])
    def test_sound_copies_move_too_if_their_rack_has_no_room(self, api, diary, rule):
        racks(api, {"b1/r1": 2, "b1/r2": 3})
        diary.book("job", HOST, 0, 5, copies=2, **rule)
        api.set_enabled("b1r1-1", False)

        assert domains_of(diary.claim("job", *some(2))) == ["b1/r2"] * 2

    def test_a_claimed_copy_keeps_the_others_in_its_rack(self, api, diary):
        racks(api, {"b1/r1": 3, "b1/r2": 4})
        diary.book("job", HOST, 0, 5, copies=3, within="rack")
        diary.claim("job", *some(1), hosts=["b1r1-3"])
        api.set_enabled("b1r1-1", False)

        assert diary.heal("job")["healed"] == 0

    def test_a_slice_heals_that_is_partly_lost_and_partly_at_risk(self, api, diary):
        racks(api, {"b1/r1": 2, "b1/r2": 2, "b1/r3": 3})
        diary.book("job", HOST, 0, 5, copies=4, slice=PAIRS)
        for rack in "b1r1", "b1r2":
            api.set_enabled(f"{rack}-1", False)
            api.delete(f"/trees/{uuid_of(f'{rack}-2')}?force=true")

        assert domains_of(diary.claim("job", *some(2))) == ["b1/r3"] * 2

    def test_a_claim_says_if_a_new_map_keeps_a_copy_from_healing(self, api, diary):
        racks(api, {"b1/r1": 3})
        diary.book("job", HOST, 0, 5, copies=2, within="rack")
        set_topology(api, ["block", "row"], {"b1/r1": "b1r1-[1-3]"})
        api.set_enabled("b1r1-3", False)

        assert "The levels are block, row." in diary.claim("job", *some(2), expect=409)["detail"]

    def test_starts_are_not_tried_at_which_no_slice_could_fit(self, make_api, api, database):
        racks(api, {f"b1/r{number}": 2 for number in range(12)})
        diary = Diary(make_api(search_budget=20_000), database)
        for end, host in enumerate((f"b1r{r}-{n}" for n in (1, 2) for r in range(12)), 2):
            diary.book(host, HOST, 1, end, hosts=[host], project="other")

        booked = diary.book("job", HOST, 1, 2, copies=2, slice=PAIRS, earliest=True)

        assert booked["start"] == diary.at(14)
