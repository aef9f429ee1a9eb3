"""Booking, claiming in the window, and what becomes of bookings when the fleet changes."""

import pytest
import sqlalchemy as sa

from placement.db import tables
from placement.model.settings import HistorySettings
from placement.service import verify
from placement.service.consumer_side.ledger import bookings, expiry
from tests.support.calls.api import claim_body, error_of, uuid_of
from tests.support.calls.reservations import AT_RISK, NOT_ACTIVE, Diary, race_for_bookings
from tests.support.calls.scheduling import (
    NO_FIT,
    NUMA,
    SHARES,
    SSL,
    explain,
    hosts_of,
    new_consumers,
    no_fit,
    schedule,
)
from tests.support.storage import databases
from tests.support.storage.racing import needs_row_locks, overtake, race

pytestmark = pytest.mark.usefixtures("verified")

SLOT, CPUS = {"FPGA_CONTEXT": 1}, {"PCPU": 4}
NODE = f"/resource_providers/{uuid_of('node')}"


@pytest.fixture
def diary(api, database):
    api.provider("host")
    api.provider("node", "host", [NUMA], PCPU=8)
    api.put(f"{NODE}/cpus", {"cores": [[n, n + 4] for n in range(4)]}, expect=200)
    api.provider("slot", "node", FPGA_CONTEXT=1)
    return Diary(api, database)


def lease_of(api, consumer):
    return api.get(f"/consumers/{uuid_of(consumer)}", expect=200).json


def test_every_reading_of_free_room_leaves_out_what_is_booked(api, diary):
    diary.book("first", {"PCPU": 5}, 24, 30)
    diary.book("second", {"PCPU": 6}, 30, 40)
    api.claim("guest", {"node": {"PCPU": 1}})

    summary = api.candidates("resources=PCPU:1")["provider_summaries"][uuid_of("node")]
    usage = {e["resource_class"]: e for e in api.get("/fleet/usage").json["usage"]}["PCPU"]
    refusal = api.claim("more", {"node": {"PCPU": 2}}, expect=409)

    assert summary["resources"]["PCPU"] == {"capacity": 8, "used": 7}
    assert api.offers("resources=PCPU:2") == schedule(api, {"PCPU": 2}) == []
    assert api.get("/resource_providers?resources=PCPU:2").json["resource_providers"] == []
    assert "1 of 8 are in use, and 6 are booked" in error_of(refusal)["detail"]
    assert api.usages("node") == {"PCPU": 1}
    assert [usage[key] for key in ("used", "booked", "free", "largest_on_one_node")] == [1, 6, 1, 1]
    assert 'placement_booked{pool="",resource_class="PCPU"} 6.0' in api.get("/metrics").text


def test_a_slot_can_be_programmed_while_it_is_booked_but_not_once_it_is_claimed(api, diary):
    diary.book("tuesday", SLOT | CPUS, 24, 32, topology_policy="single-numa-node")
    api.put(f"/traits/{SSL}", expect=201)
    api.replace("slot", "traits", [SSL])
    assert diary.claim("tuesday", "job", expect=409)["code"] == NOT_ACTIVE

    diary.advance(24)
    (placement,) = diary.claim("tuesday", "job")

    assert placement["cpus"] == {"app": "0-1,4-5"}
    assert diary.claim("tuesday", "job") == [placement]
    assert diary.get("tuesday")["placements"] == [placement | {"at_risk": None}]
    assert lease_of(api, "job")["expires_at"] == diary.at(32)
    api.replace("slot", "traits", [], expect=409)
    diary.advance(8)
    api.replace("slot", "traits", [])


@pytest.mark.parametrize("is_swept", [False, True])
def test_back_to_back_windows_hand_over(api, database, diary, is_swept):
    diary.book("first", {"PCPU": 8}, 0, 1)
    diary.book("second", {"PCPU": 8}, 1, 2)
    diary.claim("first", "early")
    diary.advance(1)
    if is_swept:
        expiry.sweep(database)

    assert diary.claim("first", "late", expect=409)["code"] == NOT_ACTIVE
    diary.get("first", expect=404)
    assert diary.claim("second", "next")[0]["cpus"] == {"app": "0-7"}
    (past,) = api.get("/history/claims").json["claims"]
    assert (past["consumer"], past["ended_by"]) == (uuid_of("early"), "expiry")


def test_a_claim_does_not_wait_for_the_end_of_a_window_that_is_not_in_its_way(api, database, diary):
    diary.book("over", CPUS, 0, 1)
    diary.book("mine", CPUS, 0, 2)
    diary.claim("over", "early")
    diary.advance(1)

    diary.claim("mine", "job")

    assert len(database.read(expiry.holdings)) == 2  # the window and its claim


def test_the_claim_of_a_window_that_is_over_is_never_given_out_again(api, diary):
    """Until it is ended, two windows' claims can together be more than the peak."""
    api.provider("small", CUSTOM_GOLD=6)
    for name, amount, start in ("over", 2, 0), ("next", 2, 1), ("large", 4, 3):
        diary.book(name, {"CUSTOM_GOLD": amount}, start, start + 1)
    diary.claim("over", "early")
    diary.advance(1)
    diary.claim("next", "job")
    diary.cancel("large")

    api.claim("guest", {"small": {"CUSTOM_GOLD": 4}})

    assert (api.usages("small"), api.held_by("early")) == ({"CUSTOM_GOLD": 6}, {})


@needs_row_locks
def test_a_claim_takes_another_copy_if_the_first_is_lost_before_its_lock(api, database, diary):
    for name in "h0", "h1":
        api.provider(name, CUSTOM_GOLD=1)
    diary.book("pair", {"CUSTOM_GOLD": 1}, 0, 1, copies=2)

    _, (placement,) = overtake(
        database, lambda: api.set_enabled("h0", False), lambda: diary.claim("pair", "job")
    )

    assert placement["host"]["name"] == "h1"


def test_an_ended_reservation_is_kept_for_a_month_even_without_a_history(api, database, diary):
    api.post("/reservations", body := diary.body("old", SLOT, 0, 1), expect=201)
    diary.advance(1)
    assert "ended at" in api.post("/reservations", body, expect=409).text
    for hours, status in (2, 409), (31 * 24, 404):
        diary.advance(hours)
        expiry.sweep(database)
        bookings.forget_old(database, HistorySettings(days=0))
        assert diary.claim("old", "job", expect=status)["status"] == status


def test_a_lease_follows_the_end_and_never_passes_it(api, diary):
    diary.book("mine", {"PCPU": 1}, 0, 2, copies=3)
    for name, lease in ("open", {}), ("long", {"ttl": 86_400}), ("short", {"ttl": 60}):
        diary.claim("mine", name, **lease)
    short = lease_of(api, "short")["expires_at"]

    def ends():
        return [lease_of(api, each)["expires_at"] for each in ("open", "long", "short")]

    for name in "open", "long":
        api.post(f"/consumers/{uuid_of(name)}/renew", expect=200)
    assert ends() == [diary.at(2), diary.at(2), short]
    diary.move_end("mine", 5)
    assert ends() == [diary.at(5), diary.at(5), short]


def test_a_copy_whose_lease_has_run_out_can_be_claimed_again(diary):
    diary.book("mine", SLOT, 0, 5)
    diary.claim("mine", "first", ttl=60)
    assert "and 0 are unclaimed" in diary.claim("mine", "second", expect=409)["detail"]

    diary.advance(1)

    assert hosts_of(diary.claim("mine", "second")) == ["host"]


def test_a_claim_can_name_the_host_of_its_copy(api, diary):
    api.provider("other", PCPU=4)
    diary.book("both", CPUS, 0, 1, copies=2, affinity="different-hosts")

    assert hosts_of(diary.claim("both", "a", hosts=["other"])) == ["other"]
    assert diary.claim("both", "b", hosts=["other"], expect=409)["code"] == NO_FIT
    assert hosts_of(diary.claim("both", "b", in_tree=uuid_of("slot"))) == ["host"]


def test_the_claim_of_a_copy_may_shrink_but_not_grow_or_move(api, diary):
    diary.book("mine", CPUS, 0, 1)
    diary.claim("mine", "job")

    for allocations, project in (
        ({"node": {"PCPU": 5}}, "project"),
        ({"node": CPUS, "slot": SLOT}, "project"),
        ({"node": CPUS}, "another"),
    ):
        refusal = api.claim("job", allocations, generation=1, project=project, expect=409)
        assert "cannot grow, move or change its project" in error_of(refusal)["detail"]
    api.claim("job", {"node": {"PCPU": 1}}, generation=1)

    api.claim("guest", {"node": {"PCPU": 5}}, expect=409)
    assert lease_of(api, "job")["reservation"] == uuid_of("mine")


def test_a_claim_handed_to_another_consumer_needs_room_of_its_own(api, diary):
    diary.book("mine", SLOT, 0, 1)
    diary.claim("mine", "job")
    body = {uuid_of("job"): claim_body({}, 1), uuid_of("migration"): claim_body({"slot": SLOT})}

    api.post("/allocations", body, expect=409)


def test_whole_cores_are_kept_for_a_booking(api, diary):
    for name in "a", "b", "c":  # each on a core of its own
        api.claim(name, {"node": {"PCPU": 2}})
    for name in "a", "b":
        api.claim(name, {"node": {"PCPU": 1}}, generation=1)
    api.delete(f"/allocations/{uuid_of('c')}", expect=204)
    api.put("/pools/whole", {"hosts": "host", "full_cores_only": True}, expect=200)

    diary.book("mine", CPUS, 0, 1)

    api.claim("guest", {"node": {"PCPU": 2}}, expect=409)
    assert diary.refusal("more", {"PCPU": 2}, 0, 1)["earliest_start"] == diary.at(1)
    assert diary.claim("mine", "job")[0]["cpus"] == {"app": "2-3,6-7"}


def test_a_booking_counts_against_the_quota_until_it_ends_and_only_once(api, database, diary):
    def used():
        return api.get("/quotas/project").json["used"]["PCPU"]

    diary.book("first", CPUS, 0, 1)
    diary.claim("first", "job")
    api.put("/quotas/project", {"limits": {"PCPU": 6}}, expect=200)
    assert used() == 4
    assert diary.refusal("second", CPUS, 0, 6)["code"] == "placement.quota.exceeded"
    api.put("/quotas/project", {"limits": {"PCPU": 3}}, expect=200)
    assert diary.move_end("first", 2, 409)["errors"][0]["code"] == "placement.quota.exceeded"

    diary.advance(1)
    diary.book("second", {"PCPU": 3}, 5, 6)
    expiry.sweep(database)
    assert used() == 3
    diary.cancel("second")
    assert used() == 0


def test_a_repeat_and_a_dry_run_book_nothing(database, diary):
    made = diary.book("mine", CPUS, 3, 4, earliest=True)
    before = database.read(databases.contents)

    again = diary.book("mine", CPUS, 3, 4, earliest=True, expect=200)
    tried = diary.book("new", {"PCPU": 3}, 3, 4, dry_run=True, count=True, expect=200)

    assert again | {"now": None} == made | {"now": None}
    assert (hosts_of(tried["placements"]), tried["how_many"]) == (["host"], 1)
    assert "another request" in diary.refusal("mine", CPUS, 3, 5)["detail"]
    assert database.read(databases.contents) == before


def test_an_explanation_names_the_last_reservation_in_the_way(api, diary):
    diary.book("large", {"PCPU": 7}, 2, 4)
    diary.book("small", {"PCPU": 1}, 8, 9)
    diary.book("before", {"PCPU": 2}, 1, 2)
    window = f"from {diary.at(2)} until {diary.at(4)}"
    named = f"node has 7 PCPU booked by reservation {uuid_of('large')} of project project, {window}"
    as_tenant = {"token": "ann:theirs", "roles": "tenant"}
    body = diary.body("new", CPUS, 3, 5, project="theirs")
    api.put("/quotas/theirs", {"limits": CPUS}, expect=200)

    assert no_fit(api, CPUS, ["job"])["near_misses"][0] == named
    assert no_fit(api, {"PCPU": 1}, ["a", "b"])["near_misses"][1] == named
    assert explain(api, "resources=PCPU:4")["near_misses"][0] == named
    assert diary.move_end("before", 3, 409)["explanation"]["near_misses"] == [named]
    hidden = api.post("/reservations", body, expect=409, **as_tenant).json
    assert hidden["explanation"]["near_misses"] == [
        f"node has 7 PCPU booked by a reservation, {window}",
        "host has 1 PCPU free; 4 wanted",
    ]
    assert hidden["earliest_start"] == diary.at(4)


def test_waiting_does_not_help_against_a_claim_or_past_the_limit(api, make_api, database, diary):
    diary.book("long", SLOT, 0, 30)
    api.claim("guest", {"node": {"PCPU": 5}})
    nearsighted = Diary(make_api(max_days_ahead=1), database)

    assert diary.refusal("new", SLOT | CPUS, 1, 2, earliest=True)["earliest_start"] is None
    assert nearsighted.refusal("new", SLOT, 1, 2, earliest=True)["earliest_start"] is None


def test_a_search_past_its_budget_settles_for_the_end_of_all_bookings(make_api, database, diary):
    diary.book("first", SLOT, 1, 2)
    diary.book("second", SLOT, 5, 6)
    hurried = Diary(make_api(search_budget=1000), database)
    hurried.at = diary.at

    for each, hour, is_exact in ((diary, 2, True), (hurried, 6, False)):
        error = each.refusal("new", SLOT, 1, 2)
        assert (error["earliest_start"], error["earliest_start_exact"]) == (
            diary.at(hour),
            is_exact,
        )
    assert "search_budget" in str(hurried.book("new", SLOT, 1, 2, earliest=True, expect=400))


def test_a_search_past_its_budget_never_says_that_waiting_cannot_help(make_api, database, diary):
    diary.book("first", SLOT, 1, 2)
    diary.book("far", SLOT, 50, 60)
    hurried = Diary(make_api(search_budget=1000, max_days_ahead=1), database)

    assert "search_budget" in str(hurried.book("new", SLOT, 1, 2, expect=400))


def test_the_list_is_filtered_and_paged(api, diary):
    api.provider("other", VCPU=1, aggregates=["rack"])
    api.provider("disk", traits=[SHARES], aggregates=["rack"], DISK_GB=9)
    api.put("/pools/p", {"hosts": "other"}, expect=200)
    diary.book("c", {"DISK_GB": 1, "VCPU": 1}, 5, 6, project="theirs")
    diary.book("a", SLOT, 0, 2)
    diary.book("b", CPUS, 2, 4)

    def listed(query):
        found = []
        for path in (paths := [f"/reservations?limit=1&{query}"]):
            page = api.get(path, expect=200).json
            found += [each["uuid"] for each in page["reservations"]]
            paths += filter(None, [page["next"]])
        return "".join(next(name for name in "abc" if uuid_of(name) == each) for each in found)

    queries = "", "host=slot", "provider=slot", "host=disk", "pool=p", "project_id=theirs"
    assert [*map(listed, queries)] == ["abc", "ab", "a", "c", "c", "c"]
    assert listed(f"since={diary.at(2)}&until={diary.at(5)}") == "b"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda api: api.set_enabled("host", False), "host is disabled."),
        (lambda api: api.replace("host", "traits", ["COMPUTE_STATUS_DISABLED"]), "host is marked"),
        (lambda api: api.replace("node", "inventories", {"PCPU": {"total": 3}}), "1 PCPU too few"),
        (
            lambda api: api.replace("node", "inventories", {"PCPU": {"total": 8, "max_unit": 2}}),
            "node no longer gives 4 PCPU at once",
        ),
    ],
)
def test_a_change_of_the_fleet_puts_a_copy_at_risk_until_it_is_undone(api, diary, change, cause):
    diary.book("mine", CPUS, 0, 1)

    change(api)

    error = diary.claim("mine", "job", expect=409)
    assert error["code"] == AT_RISK
    assert cause in error["detail"]
    assert cause in diary.get("mine")["at_risk"]
    assert diary.move_end("mine", 2, 409)["errors"][0]["code"] == NO_FIT
    api.set_enabled("host", True)
    api.replace("host", "traits", [])
    api.replace("node", "inventories", {"PCPU": {"total": 8}})
    assert diary.get("mine")["at_risk"] is None
    diary.claim("mine", "job")


def test_a_shrinking_puts_only_the_windows_at_risk_that_no_longer_fit(api, diary):
    diary.book("two", CPUS, 0, 1, copies=2)
    diary.book("one", CPUS, 1, 2)

    api.replace("node", "inventories", {"PCPU": {"total": 6}})

    assert [bool(diary.get(each)["at_risk"]) for each in ("two", "one")] == [True, False]
    diary.claim("two", "first")
    assert diary.claim("two", "second", expect=409)["code"] == AT_RISK
    diary.book("more", {"PCPU": 2}, 1, 2)


@pytest.mark.parametrize(("name", "part"), [("host", "aggregates"), ("disk", "traits")])
def test_a_copy_is_at_risk_once_its_disk_is_not_shared_with_its_host(api, diary, name, part):
    api.replace("host", "aggregates", [uuid_of("rack")])
    api.provider("disk", traits=[SHARES], aggregates=["rack"], DISK_GB=10)
    assert diary.book("mine", CPUS | {"DISK_GB": 1}, 0, 1)["at_risk"] is None

    api.replace(name, part, [])

    assert "disk is no longer shared with host." in diary.get("mine")["at_risk"]
    assert diary.claim("mine", "job", expect=409)["code"] == AT_RISK


def test_a_reshape_may_shrink_a_booked_inventory_only_as_far_as_its_bookings_fit(api, diary):
    diary.book("mine", CPUS, 5, 6)

    def reshape(**inventory):
        own = {"inventories": {"PCPU": inventory}}
        own["resource_provider_generation"] = api.generation("node")
        return api.post("/reshaper", {"inventories": {uuid_of("node"): own}, "allocations": {}})

    assert "1 PCPU too few" in error_of(reshape(total=3))["detail"]
    assert reshape(total=8, max_unit=2).status_code == 409
    assert reshape(total=4).status_code == 204


def test_a_claim_passes_over_a_copy_that_is_at_risk(api, diary):
    api.provider("other", PCPU=4)
    made = diary.book("both", CPUS, 0, 1, copies=2, affinity="different-hosts")
    first, second = hosts_of(made["placements"])
    api.set_enabled(first, False)

    assert hosts_of(diary.claim("both", "job")) == [second]


def test_what_is_booked_is_not_deleted_moved_reshaped_or_renamed(api, database, diary):
    api.provider("card", "host", CUSTOM_GOLD=1)
    diary.book("mine", SLOT | {"CUSTOM_GOLD": 1}, 5, 6)
    slot = f"/resource_providers/{uuid_of('slot')}"
    emptied = {"inventories": {}, "resource_provider_generation": api.generation("slot")}
    before = database.read(databases.contents)

    refusals = [
        api.delete(slot),
        api.delete(f"{slot}/inventories"),
        api.delete(f"/trees/{uuid_of('host')}"),
        api.put(NODE, {"name": "node", "parent_provider_uuid": None}),
        api.post("/reshaper", {"inventories": {uuid_of("slot"): emptied}, "allocations": {}}),
        api.put("/resource_classes/CUSTOM_GOLD", {"name": "CUSTOM_LEAD"}, version="1.6"),
    ]

    for each in refusals:
        assert (each.status_code, uuid_of("mine") in each.text) == (409, True), each.text
    assert database.read(databases.contents) == before


@pytest.mark.parametrize("path", ["/trees", "/resource_providers"])
def test_force_takes_only_the_copies_on_what_goes(api, diary, path):
    api.provider("other", PCPU=8)
    api.put("/quotas/project", {"limits": {"PCPU": 50}}, expect=200)
    diary.book("both", CPUS, 0, 1, copies=2, affinity="different-hosts")
    diary.book("there", CPUS, 0, 1, hosts=["other"])
    diary.claim("both", "a", "b")

    assert api.delete(f"{path}/{uuid_of('other')}?force=true").status_code < 300

    left = diary.get("both")
    assert hosts_of(left["placements"]) == ["host"]
    assert left["at_risk"] == "1 of 2 copies went with providers that were deleted."
    assert diary.claim("both", "c", expect=409)["code"] == AT_RISK
    diary.get("there", expect=404)
    assert api.get("/quotas/project").json["used"] == {"PCPU": 4}
    assert [each["ended_by"] for each in api.get("/history/claims").json["claims"]] == ["retire"]


def test_bad_input_is_named(api, database, diary):
    diary.book("mine", CPUS, 2, 4)
    good, claim = diary.body("new", CPUS, 2, 4), {"reservation": uuid_of("mine")}
    open_ended = {key: value for key, value in good.items() if key != "end"}
    cases = [
        ("end: ", good | {"end": diary.at(2)}),
        ("start: ", good | {"start": diary.at(0)}),
        ("start: Has no time zone", good | {"start": diary.at(2).removesuffix("Z")}),
        ("end: Must be a time", good | {"end": 7}),
        ("start: Must be a time", good | {"start": "0001-01-01T00:00:00+01:00"}),
        ("max_days_ahead", good | {"start": diary.at(9000), "end": diary.at(9001)}),
        ("max_days_booked", good | {"end": "9999-12-31T23:59:59Z"}),
        ("max_days_booked", open_ended | {"duration": 91 * 86_400}),
        ("duration: give either", open_ended),
        ("duration: give either", good | {"duration": 60}),
        ("max_consumers", good | {"copies": 2**31 - 1}),
        ("ttl: Unknown", good | {"ttl": 60}),
    ]
    claims = [
        ("consumers: it is required", claim),
        ("groups: it cannot go", claim | {"groups": good["groups"]}),
        (
            "is of project project",
            claim | {"consumers": [new_consumers("a")[0] | {"project_id": "x"}]},
        ),
    ]
    before = database.read(databases.contents)

    for path, own in ("/reservations", cases), ("/schedule", claims):
        for words, body in own:
            assert words in error_of(api.post(path, body, expect=400))["detail"]
    assert "not after the start" in str(diary.move_end("mine", 1, 400))
    assert "max_days_booked" in str(diary.move_end("mine", 2200, 400))
    assert database.read(databases.contents) == before


def test_verify_finds_and_repairs_what_is_held(database, diary):
    diary.book("mine", {"PCPU": 2}, 0, 1, copies=3)
    diary.claim("mine", "job")
    database.write(sa.Connection.execute, sa.update(tables.inventories).values(held=0))
    unclaimed = sa.update(tables.copies).where(tables.copies.c.number == 2)
    database.write(sa.Connection.execute, unclaimed.values(consumer=uuid_of("nobody")))

    found = [each.description for each in database.write(verify.repair)]

    assert found == [
        f"Reservation {uuid_of('mine')}: copies.consumer is {uuid_of('nobody')}, "
        "and should be None",
        "node, PCPU: inventories.held is 0, and should be 4",
    ]


def test_a_worker_sees_what_another_has_booked_and_reads_only_that(
    make_api, database, diary, statements
):
    other = Diary(make_api(), database)
    other.at = diary.at
    diary.book("first", SLOT, 1, 2)
    other.book("second", SLOT, 2, 3)
    assert diary.refusal("new", SLOT, 1, 2)["earliest_start"] == diary.at(3)

    statements.clear()
    diary.book("new", SLOT, 3, 4, dry_run=True, expect=200)

    assert [each for each in statements if "bookings" in str(each)] == []


@needs_row_locks
@pytest.mark.parametrize("rival", ["claim", "booking", "extension"])
def test_a_booking_that_is_overtaken_is_refused(api, database, diary, rival):
    if rival == "extension":
        diary.book("rival", SLOT, 1, 2)
    first = {
        "claim": lambda: api.claim("guest", {"slot": SLOT}),
        "booking": lambda: diary.book("rival", SLOT, 1, 3),
        "extension": lambda: diary.move_end("rival", 3),
    }[rival]

    _, error = overtake(database, first, lambda: diary.refusal("mine", SLOT, 2, 4))

    assert error["code"] == NO_FIT


def test_racing_requests_book_once_and_claim_each_copy_once(api, diary):
    body = diary.body("mine", {"PCPU": 2}, 0, 1, copies=3)

    made = race(*[lambda: api.post("/reservations", body).status_code] * 4)
    claimed = race(*(lambda name=name: diary.claim("mine", name, expect=None) for name in "abcde"))

    assert sorted(made) == [200, 200, 200, 201]
    assert len({each[0]["cpus"]["app"] for each in claimed if isinstance(each, list)}) == 3
    assert [each["code"] for each in claimed if isinstance(each, dict)] == [NO_FIT] * 2


def test_bookings_race_claims_and_expiry_on_two_workers(server):
    race_for_bookings([server(workers=2)], seconds=2)
