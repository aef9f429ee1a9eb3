"""A consumer keeps its request, gang and name, and those that join a gang obey its rules."""

import functools

import pytest
import sqlalchemy as sa

from placement.db.tables import consumers, gang_requests, reservations
from placement.service.consumer_side.ledger import gangs
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import (
    SHARES,
    age_leases,
    hosts_of,
    new_consumers,
    no_fit,
    schedule,
    schedule_body,
)
from tests.support.storage.racing import race

CPU = {"VCPU": 1}
RACK_A, RACK_B = uuid_of("rack a"), uuid_of("rack b")

pytestmark = pytest.mark.usefixtures("verified")


@pytest.fixture(autouse=True)
def hosts(api):
    for number in range(4):
        api.provider(f"host{number}", VCPU=8)


def kept(api, consumer):
    found = api.get(f"/consumers/{uuid_of(consumer)}", expect=200).json
    return {key: found[key] for key in ("name", "gang", "request")}


def listed(api, query):
    return {each["uuid"] for each in api.get(f"/consumers?{query}", expect=200).json["consumers"]}


def found_gang(api, members, **fields):
    placements = schedule(api, CPU, members, **fields)
    (gang,) = {each["gang"] for each in placements}
    return gang, hosts_of(placements)


def release(api, consumer):
    api.delete(f"/allocations/{uuid_of(consumer)}", expect=204)


def test_a_consumer_keeps_its_request_and_is_found_by_its_name(api):
    fields = schedule_body(CPU, forbidden=["HW_CPU_X86_AVX"], ttl=60, hosts=["host1"])
    named = [new_consumers(["job"])[0] | {"name": "Jöb 1%"}]
    (placement,) = api.post("/schedule", fields | {"consumers": named}).json["placements"]
    api.claim("guest", {"host0": CPU})

    assert placement["gang"] is None
    assert kept(api, "job") == {"name": "Jöb 1%", "gang": None, "request": fields}
    assert kept(api, "guest") == {"name": None, "gang": None, "request": None}
    assert (listed(api, "name=Jöb 1%25"), listed(api, "name=jöb 1%25")) == ({uuid_of("job")}, set())


def test_a_gangs_request_is_stored_once_and_a_repeat_has_the_same_gang(api, database):
    gang, _ = found_gang(api, "abc")

    assert found_gang(api, "abc")[0] == gang
    assert kept(api, "b") == {"name": None, "gang": gang, "request": schedule_body(CPU)}
    assert listed(api, f"gang={gang}") == set(map(uuid_of, "abc"))
    stored = sa.union_all(sa.select(gang_requests.c.request), sa.select(consumers.c.request))
    assert len([*filter(None, database.read(lambda each: each.scalars(stored).all()))]) == 1


@pytest.mark.parametrize("members", ["a", "ab"])
def test_only_a_write_that_changes_a_total_clears_the_request(api, members):
    schedule(api, CPU, members, hosts=["host0"])
    before = kept(api, "a")

    api.claim("a", {"host1": CPU}, generation=1)
    assert kept(api, "a") == before
    api.claim("a", {"host1": {"VCPU": 2}}, generation=2)
    assert kept(api, "a") == before | {"request": None}


def test_a_replacement_keeps_off_the_hosts_of_the_living_members(api, database):
    gang, (_, second, _) = found_gang(api, "abc", affinity="different-hosts", ttl=60)
    release(api, "b")
    again = schedule_body(CPU, "abc", affinity="different-hosts", ttl=60)
    assert gang in error_of(api.post("/schedule", again, expect=409))["detail"]

    joined = schedule(api, CPU, "de", gang=gang)

    assert {each["gang"] for each in joined} == {gang}
    assert set(hosts_of(joined)) == {second, "host3"}
    assert kept(api, "d")["request"] == schedule_body(CPU, gang=gang)
    assert (
        no_fit(api, CPU, "f", gang=gang)["blocked_by"] == "a host that no member of the gang is on"
    )
    why = no_fit(api, CPU, "f", gang=gang)
    assert (why["ever_fits"], why["near_misses"][0]) == (
        True,
        "4 hosts are ruled out by the gang's members",
    )
    age_leases(database, 61)
    assert len(schedule(api, CPU, "fg", gang=gang)) == 2


def test_a_gang_on_one_host_grows_there_or_not_at_all(api):
    gang, hosts = found_gang(api, "a", affinity="same-host", strategy="spread")

    assert hosts_of(schedule(api, {"VCPU": 6}, "b", gang=gang, strategy="spread")) == hosts
    assert api.post("/schedule", schedule_body(CPU, gang=gang, count=True)).json["how_many"] == 1
    assert no_fit(api, CPU, "cd", gang=gang)["near_misses"]
    api.claim("b", {"host3": CPU}, generation=1)
    refusal = error_of(api.post("/schedule", schedule_body(CPU, "c", gang=gang), expect=409))
    assert "no longer on one host" in refusal["detail"]


def test_a_gang_grows_in_the_aggregate_that_its_members_are_in(api):
    for number, rack in enumerate([RACK_A, RACK_A, RACK_B, RACK_B]):
        api.replace(f"host{number}", "aggregates", [rack])
    gang, _ = found_gang(api, "a", same_aggregate=[RACK_A, RACK_B], hosts=["host2"])

    assert set(hosts_of(schedule(api, CPU, gang=gang))) == {"host2", "host3"}
    api.replace("host2", "aggregates", [])
    refusal = error_of(api.post("/schedule", schedule_body(CPU, "b", gang=gang), expect=409))
    assert "no longer all in one" in refusal["detail"]


def test_those_that_claim_a_reservations_copies_are_a_gang_under_its_rules(api):
    owner = {"uuid": uuid_of("booked"), "project_id": "project", "user_id": "user"}
    booking = schedule_body(CPU, copies=3, duration=60, affinity="different-hosts", **owner)
    api.post("/reservations", booking, expect=201)
    for name in "ab":
        claim = {"reservation": owner["uuid"], "consumers": new_consumers(name)}
        gang = api.post("/schedule", claim, expect=200).json["placements"][0]["gang"]

    shown = api.get(f"/reservations/{owner['uuid']}").json["placements"]
    assert [each.get("gang") for each in shown] == [gang, gang, None]
    assert hosts_of(schedule(api, CPU, "c", gang=gang)) == ["host3"]
    release(api, "a"), release(api, "b")
    no_fit(api, CPU, "d", gang=gang)
    assert api.post("/schedule", claim, expect=200).json["placements"][0]["gang"] == gang


def test_the_copies_of_a_reservation_whose_request_is_not_stored_are_no_gang(api, database):
    owner = {"uuid": uuid_of("booked"), "project_id": "project", "user_id": "user"}
    api.post("/reservations", schedule_body(CPU, copies=2, duration=60, **owner), expect=201)
    database.write(sa.Connection.execute, sa.update(reservations).values(request=None))

    claim = {"reservation": owner["uuid"], "consumers": new_consumers("ab")}
    assert [e["gang"] for e in api.post("/schedule", claim).json["placements"]] == [None, None]


def test_a_member_that_has_only_a_sharing_provider_is_on_the_host_that_it_was_given(api):
    api.provider("disk", traits=[SHARES], DISK_GB=9)
    for name in "disk", "host0", "host1":
        api.replace(name, "aggregates", [RACK_A])
    fields = {"hosts": ["host0", "host1"], "affinity": "different-hosts"}
    (first,) = schedule(api, {"DISK_GB": 1}, "a", **fields)

    joined = schedule(api, {"DISK_GB": 1}, "b", gang=first["gang"], **fields)

    assert hosts_of([first, *joined]) == ["host0", "host1"]


def test_calls_that_join_at_once_see_each_other(api, make_api):
    gang, hosts = found_gang(api, "a", affinity="different-hosts")
    joins = [functools.partial(schedule, make_api(), CPU, name, gang=gang) for name in "bcd"]

    hosts += [host for each in race(*joins) for host in hosts_of(each)]

    assert sorted(hosts) == ["host0", "host1", "host2", "host3"]


def test_a_gang_that_cannot_be_joined_is_refused_with_the_cause(api):
    gang, _ = found_gang(api, "ab", affinity="different-hosts")
    stranger = [new_consumers("c")[0] | {"project_id": "other"}]

    def refusal(expect, **fields):
        body = schedule_body(CPU, "c", gang=gang) | fields
        return error_of(api.post("/schedule", body, expect=expect))["detail"]

    assert refusal(400, affinity="any").startswith(f"affinity: gang {gang} has different-hosts")
    assert refusal(400, same_aggregate=[RACK_A]).startswith("same_aggregate:")
    assert "project other" in refusal(404, consumers=stranger)
    api.post("/schedule", schedule_body(CPU, gang=gang, project_id="other"), expect=404)
    assert uuid_of("none") in refusal(404, gang=uuid_of("none"))
    release(api, "a"), release(api, "b")
    assert gang in refusal(404)


def test_a_stored_request_is_deleted_once_no_consumer_needs_it(api, database):
    gang, _ = found_gang(api, "ab")
    schedule(api, CPU, "c", gang=gang), schedule(api, CPU, "d", gang=gang)

    def left_after_releasing(names):
        for name in names:
            release(api, name)
        gangs.forget_unused(database)
        return len(database.read(lambda each: each.execute(sa.select(gang_requests)).all()))

    assert [left_after_releasing(each) for each in ("ab", "c", "d")] == [3, 2, 0]


def test_a_page_ends_early_where_a_large_request_is_repeated(api):
    names = ["host0", *(f"{number:0200}" for number in range(4000))]
    schedule(api, CPU, "abcdefgh", hosts=names)

    first = api.get("/consumers", expect=200).json
    second = api.get(first["next"], expect=200).json

    assert [len(first["consumers"]), len(second["consumers"]), second["next"]] == [6, 2, None]
