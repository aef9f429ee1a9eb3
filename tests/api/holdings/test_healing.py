"""Copies at risk are booked anew, and what maintenance does to claims and bookings."""

import pytest
import sqlalchemy as sa

from placement.db import tables
from placement.service.reads import reservations
from tests.support.calls.api import uuid_of
from tests.support.calls.reservations import AT_RISK, HOUR, Diary, race_for_healing
from tests.support.calls.scheduling import (
    NUMA,
    SHARES,
    SSL,
    ZIP,
    explain,
    hosts_of,
    no_fit,
    schedule,
    schedule_body,
)
from tests.support.storage.racing import needs_row_locks, overtake

pytestmark = pytest.mark.usefixtures("verified")

CPUS, SLOT = {"PCPU": 4}, {"FPGA_CONTEXT": 1}


@pytest.fixture
def diary(api, database):
    for host in "abc":
        api.provider(host, aggregates=["storage"])
        api.provider(f"{host}:node", host, [NUMA], PCPU=4)
        api.provider(f"{host}:slot", f"{host}:node", [SSL], FPGA_CONTEXT=1)
    api.put(f"/traits/{ZIP}", expect=201)
    return Diary(api, database)


def places(reservation):
    return [(each["host"]["name"], bool(each["at_risk"])) for each in reservation["placements"]]


def test_bookings_on_a_failed_host_heal_one_by_one_though_their_quota_is_full(api, diary):
    api.put("/quotas/project", {"limits": CPUS}, expect=200)
    made = [diary.book(name, CPUS, hour, hour + 1) for name, hour in (("first", 1), ("second", 5))]
    assert diary.heal("first")["healed"] == 0
    api.set_enabled("a", False)

    healed = [diary.heal(name) for name in ("first", "second")]

    assert [*map(places, healed)] == [[("b", False)]] * 2
    assert [(e["start"], e["end"]) for e in healed] == [(e["start"], e["end"]) for e in made]
    assert api.get("/quotas/project").json["used"] == CPUS


def test_healing_passes_a_quota_by_no_more_than_one_booking_has_left(api, diary):
    api.put("/quotas/project", {"limits": CPUS}, expect=200)
    for hour, other in enumerate("bc", 1):
        diary.book(other, CPUS, hour, hour + 1, hosts=["a", other])
    diary.book("stays", CPUS, 5, 6)
    api.set_enabled("a", False)

    assert [diary.heal(each)["healed"] for each in "bc"] == [1, 0]

    assert api.get("/quotas/project").json["used"] == {"PCPU": 8}
    diary.book("on its own units", CPUS, 7, 8)


def test_a_lost_copy_comes_back_only_within_the_quota(api, diary):
    api.put("/quotas/project", {"limits": {"PCPU": 6}}, expect=200)
    diary.book("pair", {"PCPU": 3}, 1, 5, copies=2)
    api.delete(f"/trees/{uuid_of('a')}?force=true", expect=200)
    api.claim("guest", {"b:node": {"PCPU": 1}})

    assert diary.heal("pair")["healed"] == 0


def test_a_claim_runs_into_the_maintenance_of_its_disk_last(api, diary):
    for host in "ab":
        api.replace(host, "aggregates", [uuid_of(f"at {host}")])
        api.provider(f"disk {host}", traits=[SHARES], aggregates=[f"at {host}"], DISK_GB=9)
    api.put(f"/resource_providers/{uuid_of('disk a')}", {"name": "first"}, expect=200)

    diary.maintain("array", "first", 5)

    assert hosts_of(schedule(api, CPUS | {"DISK_GB": 1})) == ["b", "a"]
    assert hosts_of(schedule(api, CPUS))[0] == "a"


def test_a_claimed_copy_stays_and_so_does_one_without_room(api, diary):
    diary.book("all", CPUS, 0, 5, copies=3)
    api.provider("spare", PCPU=4)
    diary.claim("all", "job")
    for host in "abc":
        api.set_enabled(host, False)

    healed = diary.heal("all")

    assert (healed["healed"], places(healed)) == (1, [("a", True), ("spare", False), ("c", True)])


def test_a_slot_that_has_lost_its_function_is_not_claimed_without_it(api, diary):
    diary.book("mine", SLOT | CPUS, 0, 5, required=[SSL], forbidden=[ZIP])
    for host in "abc":
        api.replace(f"{host}:slot", "traits", [])
    assert diary.get("mine")["at_risk"] == f"a:node, a:slot no longer have {SSL}."
    assert diary.claim("mine", "job", expect=409)["code"] == AT_RISK
    api.replace("a:slot", "traits", [SSL, ZIP])
    assert f"a:slot now has {ZIP}" in diary.get("mine")["at_risk"]
    api.provider("a:other", "a:node", [SSL], FPGA_CONTEXT=1)

    (placement,) = diary.claim("mine", "job")

    assert api.by_name(placement) == {"a:node": CPUS, "a:other": SLOT}
    assert diary.get("mine")["at_risk"] is None


def test_a_claim_heals_a_copy_onto_the_host_that_it_names(api, diary):
    diary.book("mine", CPUS, 0, 5)
    api.set_enabled("a", False)

    assert diary.claim("mine", "job", hosts=["a"], expect=409)["code"] == AT_RISK
    assert hosts_of(diary.claim("mine", "job", hosts=["c"])) == ["c"]


def test_copies_that_must_share_a_host_move_together_or_not_at_all(api, diary):
    for name, host in ("idle", "a"), ("busy", "b"):
        diary.book(name, {"PCPU": 2}, 0, 5, copies=2, affinity="same-host", hosts=[host, "c"])
    diary.claim("busy", "job")
    for host in "ab":
        api.set_enabled(host, False)

    assert places(diary.heal("busy")) == [("b", True)] * 2
    assert hosts_of(diary.claim("idle", "other")) == ["c"]
    assert places(diary.get("idle")) == [("c", False)] * 2


def test_a_copy_that_went_with_its_host_comes_back(api, diary):
    diary.book("pair", CPUS, 1, 5, copies=2)
    api.delete(f"/trees/{uuid_of('a')}?force=true", expect=200)

    healed = diary.heal("pair")

    assert (healed["at_risk"], places(healed)) == (None, [("c", False), ("b", False)])


def test_a_copy_whose_request_was_not_stored_gets_its_equal(api, database, diary):
    diary.book("old", SLOT | CPUS, 1, 5)
    database.write(sa.Connection.execute, sa.update(tables.reservations).values(request=None))
    api.replace("b:slot", "traits", [])
    api.set_enabled("a", False)

    assert places(diary.heal("old")) == [("c", False)]


def test_only_its_owner_heals_a_reservation(api, diary):
    diary.book("mine", CPUS, 1, 5)

    api.post(f"/reservations/{uuid_of('mine')}/heal", token="x:other", roles="tenant", expect=404)


@pytest.mark.engine
def test_healing_races_claims_on_two_workers(server):
    race_for_healing([server(workers=2)], seconds=2)


def test_in_its_window_a_host_is_withheld_from_every_search(api, diary):
    diary.maintain("rack", "a,b", 1, 3)
    diary.advance(1)
    named = f"a is in maintenance rack from {diary.at(1)} until {diary.at(3)}"
    verdicts = schedule_body(CPUS, hosts=["a", "c"])

    assert api.offers("resources=PCPU:4") == [{"c:node": CPUS}]
    assert hosts_of(schedule(api, CPUS)) == ["c"]
    assert api.get("/fleet/usage").json["usage"][-1]["available"] == 4
    (refused,) = api.post("/schedule/verdicts", verdicts, expect=200).json["refused"]
    assert "in maintenance rack" in refused["reason"] and refused["hosts"] == ["a"]
    why = no_fit(api, CPUS, ["job"], hosts=["a"])
    assert (why["blocked_by"], why["near_misses"]) == ("not in maintenance rack", [named])
    assert explain(api, f"resources=PCPU:4&in_tree={uuid_of('a')}")["near_misses"] == [named]
    assert diary.book("after", CPUS, 3, 4, hosts=["a"])["at_risk"] is None
    diary.advance(2)
    assert len(api.offers("resources=FPGA_CONTEXT:1")) == 3


def test_a_shared_disk_can_have_maintenance(api, diary):
    api.provider("disk", traits=[SHARES], aggregates=["storage"], DISK_GB=9)
    diary.book("mine", CPUS | {"DISK_GB": 1}, 0, 1)

    diary.maintain("array", "disk", 0, 2)

    assert api.offers("resources=PCPU:1,DISK_GB:1") == schedule(api, {"DISK_GB": 1}) == []
    assert "disk is in maintenance array" in diary.get("mine")["at_risk"]
    assert diary.refusal("new", {"PCPU": 1, "DISK_GB": 1}, 1, 2)["earliest_start"] == diary.at(2)


@pytest.mark.parametrize("strategy", ["spread", "pack", "tight"])
def test_before_its_window_a_host_ranks_last_unless_the_claim_ends_first(api, diary, strategy):
    api.replace("a", "traits", [ZIP])
    diary.maintain("rack", "a", 5)
    wanted = {"strategy": strategy, "preferred": [ZIP]}

    ranked = schedule(api, CPUS, **wanted)

    assert hosts_of(ranked) == ["b", "c", "a"] and ranked[2]["score"] < ranked[1]["score"]
    assert hosts_of(schedule(api, CPUS, duration=HOUR, **wanted)) == ["a", "b", "c"]
    assert hosts_of(schedule(api, CPUS, duration=9 * HOUR, **wanted)) == ["b", "c"]
    scores = api.post("/schedule/verdicts", schedule_body(CPUS, hosts=["a", "b"])).json["fitting"]
    assert scores["a"] < scores["b"]
    assert hosts_of(schedule(api, CPUS, "xyz", ttl=60, **wanted)) == ["b", "c", "a"]


def test_a_booking_keeps_out_of_maintenance_and_one_that_it_meets_is_at_risk(api, diary):
    diary.book("mine", CPUS, 0, 9)
    diary.book("short", SLOT, 0, 4, hosts=["a"])

    diary.maintain("all", "a,b,c", 4, 6)

    assert "a is in maintenance all" in diary.heal("mine")["at_risk"]
    assert diary.get("short")["at_risk"] is None
    assert "in maintenance all" in diary.move_end("short", 5, 409)["errors"][0]["detail"]
    assert diary.refusal("new", CPUS, 3, 5)["earliest_start"] == diary.at(6)
    assert hosts_of(diary.claim("mine", "job")) == ["a"]  # which serves until then


def test_a_host_that_comes_back_under_its_name_is_still_in_its_window(api, diary):
    diary.maintain("rack", "a,new", 0)
    assert hosts_of(schedule(api, CPUS)) == ["b", "c"]

    api.provider("new", PCPU=4)

    assert hosts_of(schedule(api, CPUS)) == ["b", "c"]


@needs_row_locks
def test_no_claim_that_was_chosen_before_a_window_opened_commits_after_it(api, database, diary):
    body = schedule_body(CPUS, ["job"], hosts=["a"])

    _, answer = overtake(
        database, lambda: diary.maintain("now", "a", 0), lambda: api.post("/schedule", body)
    )

    assert answer.status_code == 409


def test_a_list_is_filtered_by_risk_across_batches_and_pages(api, diary, monkeypatch):
    monkeypatch.setattr(reservations, "_JUDGED_AT_ONCE", 2)
    for hour, host in enumerate("abbbbaba", 1):
        diary.book(f"{hour}", CPUS, hour, hour + 1, hosts=[host])
    api.set_enabled("a", False)

    def pages(address):
        while address:
            page = api.get(address, expect=200).json
            yield [each["uuid"] for each in page["reservations"]]
            address = page["next"]

    for flag, hours in ("true", ["16", "8"]), ("false", ["23", "45", "7"]):
        expected = [[*map(uuid_of, page)] for page in hours]
        assert [*pages(f"/reservations?at_risk={flag}&limit=2")] == expected
    assert "true or false" in api.get("/reservations?at_risk=yes", expect=400).text
