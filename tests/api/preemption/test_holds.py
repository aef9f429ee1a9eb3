"""Preempting is giving notice, and the room is held until the victims have left."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from placement.db import tables
from placement.service import verify
from placement.service.consumer_side.ledger import expiry
from tests.support.calls.api import claim_body, error_of, uuid_of
from tests.support.calls.moves import TENANT
from tests.support.calls.preemption import (
    TTL,
    lend,
    let_time_pass,
    preempt,
    release,
    under_notice,
    uuids,
)
from tests.support.calls.scheduling import (
    NO_FIT,
    SHARES,
    SSL,
    explain,
    hosts_of,
    new_consumers,
    no_fit,
    numa_host,
    schedule,
    schedule_body,
    set_topology,
)
from tests.support.storage import databases

pytestmark = pytest.mark.usefixtures("verified")
TWELVE = {"VCPU": 12}


@pytest.fixture
def host(api):
    """Of 16 VCPU, `victim` has 8, and 8 are idle."""
    api.provider("host", VCPU=16)
    lend(api, {"VCPU": 8}, "victim")


def consumer(api, name):
    return api.get(f"/consumers/{uuid_of(name)}", expect=200).json


def renew(api, name, body=None, *, expect):
    return api.post(f"/consumers/{uuid_of(name)}/renew", body or {}, expect=expect)


def code_of(answer):
    return answer["errors"][0]["code"]


def used(api):
    return api.get("/quotas/project", expect=200).json["used"]["VCPU"]


def ended_by(api):
    claims = api.get("/history/claims", expect=200).json["claims"]
    return {each["consumer"]: each["ended_by"] for each in claims}


def test_the_same_request_waits_until_its_victim_has_released(api, host):
    first = preempt(api, TWELVE)

    victim = consumer(api, "victim")
    assert (first["victim_count"], first["victims"]) == (1, uuids("victim"))
    assert first["ready_at"] == victim["expires_at"]
    ready_at, lapses_at = (datetime.fromisoformat(first[e]) for e in ("ready_at", "lapses_at"))
    assert lapses_at - ready_at == timedelta(minutes=1)
    assert victim["preemptible"]
    assert "preempted" in victim["notice"]["reason"]
    assert code_of(renew(api, "victim", expect=409).json) == "placement.consumer.ending"
    assert preempt(api, TWELVE) == first
    assert api.usages("host") == {"VCPU": 8}

    release(api, "victim")

    claimed = preempt(api, TWELVE, expect=200)
    assert preempt(api, TWELVE, expect=200) == claimed
    assert api.usages("host") == {"VCPU": 12}
    assert ended_by(api) == {uuid_of("victim"): "preemption"}


def test_the_room_passes_on_when_the_lease_runs_out(api, database, host):
    preempt(api, TWELVE)
    let_time_pass(database, TTL + 1)

    api.claim("nova", {"host": {"VCPU": 5}}, expect=409)
    assert hosts_of(preempt(api, TWELVE, expect=200)["placements"]) == ["host"]
    assert ended_by(api) == {uuid_of("victim"): "preemption"}


@pytest.mark.parametrize("has_left", [False, True])
def test_no_route_takes_the_held_room_and_any_takes_the_rest(api, host, has_left):
    preempt(api, TWELVE)
    if has_left:
        release(api, "victim")

    api.claim("nova", {"host": {"VCPU": 5}}, expect=409)
    assert api.offers("resources=VCPU:5") == []
    no_fit(api, {"VCPU": 5}, ["later"])
    booking = schedule_body({"VCPU": 5}, duration=60, project_id="p", user_id="u")
    api.post("/reservations", booking, expect=409)
    api.claim("nova", {"host": {"VCPU": 4}})
    if not has_left:
        release(api, "victim")
    preempt(api, TWELVE, expect=200)


def test_a_victim_can_neither_hand_its_room_on_nor_grow_into_the_hold(api, host):
    preempt(api, {"VCPU": 16})

    handing = {"victim": claim_body({}, 1), "heir": claim_body({"host": {"VCPU": 8}})}
    api.post("/allocations", {uuid_of(name): each for name, each in handing.items()}, expect=409)
    api.claim("victim", {"host": {"VCPU": 9}}, generation=1, expect=409)
    api.claim("victim", {"host": {"VCPU": 2}}, generation=1)
    api.claim("nova", {"host": {"VCPU": 1}}, expect=409)
    preempt(api, {"VCPU": 16})


def test_a_request_that_fits_preempts_nobody(api, host):
    assert hosts_of(preempt(api, {"VCPU": 8}, expect=200)["placements"]) == ["host"]
    assert under_notice(api) == []


def test_nobody_is_given_notice_in_vain(api, host):
    schedule(api, {"VCPU": 5}, ["leased"], ttl=60)

    assert code_of(preempt(api, TWELVE, expect=409)) == NO_FIT
    assert under_notice(api) == []


def test_a_lease_that_has_run_out_goes_before_anyone_is_preempted(api, database, host):
    schedule(api, {"VCPU": 8}, ["leased"], ttl=1)
    let_time_pass(database, 2)

    preempt(api, {"VCPU": 8}, expect=200)
    assert under_notice(api) == []


def test_two_preemptors_never_count_on_one_victim(api):
    api.provider("host", VCPU=8)
    lend(api, {"VCPU": 4}, "older")
    lend(api, {"VCPU": 4}, "newer")

    assert preempt(api, {"VCPU": 1}, ["first"])["victims"] == uuids("newer")
    assert preempt(api, {"VCPU": 1}, ["second"])["victims"] == uuids("older")
    assert code_of(preempt(api, {"VCPU": 1}, ["third"], expect=409)) == NO_FIT
    release(api, "older")
    preempt(api, {"VCPU": 1}, ["first"])
    preempt(api, {"VCPU": 1}, ["second"], expect=200)


def test_a_victim_that_no_hold_counts_on_costs_nothing(api, host):
    first = preempt(api, TWELVE, ["first"])
    api.provider("other", VCPU=16)
    lend(api, {"VCPU": 8}, "newer", "other")
    release(api, "first")

    assert preempt(api, TWELVE, ["second"]) == first
    assert under_notice(api) == uuids("victim")


def test_a_cancelled_hold_frees_its_room_and_counts_until_ready_at(api, database, host):
    api.put("/quotas/project", {"limits": TWELVE, "borrow": {"VCPU": 8}}, expect=200)
    preempt(api, TWELVE)
    assert used(api) == 12

    release(api, "urgent")

    api.delete(f"/allocations/{uuid_of('urgent')}", expect=404)
    api.claim("nova", {"host": {"VCPU": 8}}, project="other")
    (error,) = preempt(api, {"VCPU": 8}, expect=409)["errors"]
    assert error["code"] == "placement.quota.exceeded"
    assert "12 count for claims that have preempted others" in error["detail"]
    let_time_pass(database, TTL + 1)
    preempt(api, {"VCPU": 8}, expect=200)
    assert used(api) == 8


@pytest.mark.parametrize("is_swept", [False, True])
def test_a_hold_lapses_a_minute_after_ready_at(api, database, host, is_swept):
    preempt(api, TWELVE)
    api.put("/quotas/project", {"limits": {"VCPU": 20}}, expect=200)
    assert used(api) == 20
    let_time_pass(database, TTL + 50)
    expiry.sweep(database)
    no_fit(api, {"VCPU": 5}, ["later"])

    let_time_pass(database, 11)
    if is_swept:
        expiry.sweep(database)
        assert used(api) == 0

    schedule(api, {"VCPU": 16}, ["later"])
    assert used(api) == 16


def test_a_limit_that_is_lowered_meanwhile_does_not_refuse_the_claim(api, host):
    preempt(api, TWELVE)
    api.put("/quotas/project", {"limits": {"VCPU": 1}}, expect=200)
    release(api, "victim")

    preempt(api, TWELVE, expect=200)


def shrink(api):
    api.replace("host", "inventories", {"VCPU": {"total": 10}})


def retire(api):
    api.delete(f"/trees/{uuid_of('host')}?force=true", expect=200)


FAILURES = {
    "disabled": lambda api: api.set_enabled("host", False),
    "marked": lambda api: api.replace("host", "traits", ["COMPUTE_STATUS_DISABLED"]),
    "shrunk": shrink,
    "retired": retire,
}


@pytest.mark.parametrize("fail", FAILURES.values(), ids=list(FAILURES))
@pytest.mark.parametrize("has_left", [False, True])
def test_the_next_try_chooses_again_if_the_held_host_fails(api, host, fail, has_left):
    api.put("/quotas/project", {"limits": TWELVE, "borrow": {"VCPU": 99}}, expect=200)
    preempt(api, TWELVE)
    api.provider("other", VCPU=16)
    lend(api, {"VCPU": 8}, "second", "other")
    if has_left:
        release(api, "victim")

    fail(api)

    assert preempt(api, TWELVE)["victims"] == uuids("second")
    assert used(api) == 12
    release(api, "second")
    assert hosts_of(preempt(api, TWELVE, expect=200)["placements"]) == ["other"]


def test_a_refusal_after_a_failure_leaves_nothing_held(api, host):
    api.put("/quotas/project", {"limits": TWELVE, "borrow": {"VCPU": 8}}, expect=200)
    preempt(api, TWELVE)
    api.set_enabled("host", False)

    assert code_of(preempt(api, TWELVE, expect=409)) == NO_FIT

    assert used(api) == 0
    api.set_enabled("host", True)
    schedule(api, {"VCPU": 8}, ["later"])


def test_a_gang_keeps_its_sound_hosts_when_one_fails(api):
    for name in "abc":
        api.provider(name, VCPU=4)
        lend(api, {"VCPU": 4}, f"on {name}", name)
    gang = {"VCPU": 4}, ["one", "two"]
    assert preempt(api, *gang)["victims"] == uuids("on b", "on c")
    release(api, "on b")
    api.set_enabled("c", False)

    assert preempt(api, *gang)["victims"] == uuids("on a")
    no_fit(api, {"VCPU": 1}, ["later"])
    release(api, "on a")
    assert sorted(hosts_of(preempt(api, *gang, expect=200)["placements"])) == ["a", "b"]


def test_what_is_held_can_be_deleted_only_by_force(api, host):
    disk = api.provider("disk", traits=[SHARES], aggregates=["storage"], DISK_GB=10)
    api.replace("host", "aggregates", [uuid_of("storage")])
    preempt(api, TWELVE | {"DISK_GB": 10})
    api.claim("nova", {"disk": {"DISK_GB": 1}}, expect=409)

    for path in f"/resource_providers/{disk}", f"/resource_providers/{disk}/inventories":
        assert uuid_of("urgent") in error_of(api.delete(path, expect=409))["detail"]
    api.delete(f"/trees/{disk}", expect=409)
    api.delete(f"/resource_providers/{disk}?force=true", expect=204)

    assert code_of(preempt(api, TWELVE | {"DISK_GB": 10}, expect=409)) == NO_FIT


@pytest.mark.parametrize("is_disabled", [True, False], ids=["disabled", "without its trait"])
def test_another_device_is_held_in_place_of_one_that_fails(api, host, is_disabled):
    for name in "gpu0", "gpu1":
        api.provider(name, "host", [SSL], PGPU=1)
    first = preempt(api, TWELVE | {"PGPU": 1}, required=[SSL])
    (spare,) = api.offers("resources=PGPU:1")
    held = "gpu0" if "gpu1" in spare else "gpu1"
    api.set_enabled(held, False) if is_disabled else api.replace(held, "traits", [])

    assert preempt(api, TWELVE | {"PGPU": 1}, required=[SSL]) == first
    assert api.offers(f"resources=PGPU:1&required={SSL}") == []


def test_a_hold_leaves_a_host_whose_maintenance_would_come_first_if_it_can(api, host):
    first = preempt(api, TWELVE)
    soon = datetime.now(UTC) + timedelta(minutes=2)
    api.put("/maintenance/fans", {"hosts": "host", "start": soon.isoformat()}, expect=200)
    assert preempt(api, TWELVE) == first

    api.provider("other", VCPU=16)
    lend(api, {"VCPU": 8}, "second", "other")

    assert preempt(api, TWELVE)["victims"] == uuids("second")


def test_a_pod_holds_what_its_init_container_needs_beside_the_others(api):
    numa_host(api, "host", [8], total=8)
    cores = {"cores": [[0, 1], [2, 3], [4, 5], [6, 7]]}
    api.put(f"/resource_providers/{uuid_of('host:numa0')}/cpus", cores, expect=200)
    api.put("/pools/whole", {"hosts": "host", "full_cores_only": True}, expect=200)
    lend(api, {"PCPU": 4}, "victim")
    four = {"resources": {"PCPU": 4}}
    pod = {"containers": [four | {"name": "first", "init": True}, four | {"name": "app"}]}
    pod |= {"preempt": True, "consumers": new_consumers(["pod"])}
    api.post("/schedule", pod, expect=202)

    no_fit(api, {"PCPU": 2}, ["later"])

    release(api, "victim")
    api.post("/schedule", pod, expect=200)


def test_a_hold_ends_with_the_gang_that_it_would_join(api, host):
    (first,) = schedule(api, {"VCPU": 1}, ["first"], affinity="same-host")
    preempt(api, TWELVE, gang=first["gang"])
    release(api, "first")

    preempt(api, TWELVE, gang=first["gang"], expect=404)

    schedule(api, {"VCPU": 8}, ["later"])


def test_a_victims_half_cores_do_not_count_towards_whole_ones(api):
    api.provider("host", PCPU=8)
    cores = {"cores": [[0, 1], [2, 3], [4, 5], [6, 7]]}
    api.put(f"/resource_providers/{uuid_of('host')}/cpus", cores, expect=200)
    for name in "first", "second":
        api.claim(name, {"host": {"PCPU": 1}})
        lend(api, {"PCPU": 1}, f"beside {name}")
    for name in "first", "second":
        release(api, f"beside {name}")
    gang = lend(api, {"PCPU": 1}, ["one", "two", "three", "four"])
    assert sorted(each["cpus"]["app"] for each in gang) == ["1", "3", "4", "5"]
    api.put("/pools/whole", {"hosts": "host", "full_cores_only": True}, expect=200)
    preempt(api, {"PCPU": 4})

    no_fit(api, {"PCPU": 2}, ["later"])

    release(api, "one", "two", "three", "four")
    assert preempt(api, {"PCPU": 4}, expect=200)["placements"][0]["cpus"] == {"app": "4-7"}


def test_a_gang_goes_whole_and_takes_no_new_member(api):
    for name in "ab":
        api.provider(name, VCPU=5)
    placed = lend(api, {"VCPU": 4}, ["one", "two"])
    gang, on_a = placed[0]["gang"], hosts_of(placed).index("a")
    plain = api.post("/schedule", schedule_body({"VCPU": 1}, ["three"], gang=gang), expect=400)
    assert error_of(plain)["detail"].startswith("preemptible: ")

    assert preempt(api, {"VCPU": 4}, hosts=["a"])["victims"] == uuids("one", "two")

    joining = schedule_body({"VCPU": 1}, ["three"], gang=gang, preemptible=True, ttl=TTL)
    assert "has been preempted" in error_of(api.post("/schedule", joining, expect=409))["detail"]
    release(api, ["one", "two"][on_a])
    preempt(api, {"VCPU": 4}, hosts=["a"])
    release(api, ["two", "one"][on_a])
    preempt(api, {"VCPU": 4}, hosts=["a"], expect=200)


def test_a_consumer_preempts_to_join_its_gang(api):
    for name in "abc":
        api.provider(name, VCPU=8)
    rules = {"affinity": "different-hosts", "hosts": ["c"]}
    (first,) = schedule(api, {"VCPU": 4}, ["first"], **rules)
    for name, amount in ("a", 8), ("b", 8), ("c", 4):
        lend(api, {"VCPU": amount}, f"on {name}", name)

    assert preempt(api, {"VCPU": 4}, gang=first["gang"])["victims"] == uuids("on b")
    release(api, "on b")

    (second,) = preempt(api, {"VCPU": 4}, gang=first["gang"], expect=200)["placements"]
    assert (second["host"]["name"], second["gang"]) == ("b", first["gang"])


def test_a_consumer_that_waits_counts_as_a_member_of_its_gang(api):
    api.provider("home", VCPU=1)
    (first,) = schedule(api, {"VCPU": 1}, ["first"], affinity="different-hosts")
    for name in "ab":
        api.provider(name, VCPU=9)
        for number in "12":
            lend(api, {"VCPU": 4}, f"{name}{number}", name)
    joining = {"gang": first["gang"]}

    assert preempt(api, {"VCPU": 4}, ["second"], **joining)["victims"] == uuids("b2")
    assert preempt(api, {"VCPU": 4}, ["third"], **joining)["victims"] == uuids("a2")
    no_fit(api, {"VCPU": 1}, ["fourth"], **joining)


def test_a_hold_that_its_own_gang_breaks_goes_on_counting(api):
    for name in "abcd":
        api.provider(name, VCPU=4)
    set_topology(api, ["rack"], {"r1": "a,b", "r2": "c,d"})
    rules = {"slice": {"size": 2, "within": "rack"}, "affinity": "different-hosts"}
    placed = schedule(api, {"VCPU": 1}, [*"ABCD"], **rules)
    api.put("/quotas/project", {"limits": {"VCPU": 7}, "borrow": {"VCPU": 4}}, expect=200)
    release(api, "B")
    lend(api, {"VCPU": 4}, "victim", "b")
    preempt(api, {"VCPU": 4}, gang=placed[0]["gang"])

    release(api, "A", "D")

    refusal = preempt(api, {"VCPU": 4}, gang=placed[0]["gang"], expect=409)
    assert code_of(refusal) == "placement.quota.exceeded"
    assert api.get("/holds", expect=200).json["holds"] == []


def test_a_victim_that_is_moving_frees_its_old_place_for_the_hold(api, host):
    api.provider("small", VCPU=8)
    api.post(f"/consumers/{uuid_of('victim')}/move", {}, expect=200)
    preempt(api, TWELVE)

    api.post(f"/consumers/{uuid_of('victim')}/move/finish", {}, expect=200)

    api.claim("nova", {"host": {"VCPU": 5}}, expect=409)
    release(api, "victim")
    preempt(api, TWELVE, expect=200)


def test_a_waiting_consumer_belongs_to_one_request(api, host):
    preempt(api, {"VCPU": 6}, ["one", "two"])

    for resources, names in ({"VCPU": 7}, ["one", "two"]), ({"VCPU": 6}, ["one"]):
        taken = preempt(api, resources, names, expect=409)
        assert code_of(taken) == "placement.schedule.consumer_taken"
    plain = api.post("/schedule", schedule_body({"VCPU": 1}, ["one"]), expect=409)
    assert code_of(plain.json) == "placement.schedule.consumer_taken"
    release(api, "two")
    preempt(api, {"VCPU": 6}, ["one"], expect=200)


def test_a_tenant_needs_limits_and_is_not_told_whom_it_preempts(api):
    api.provider("host", VCPU=16, MEMORY_MB=16)
    others = schedule_body({"VCPU": 8}, ["victim"], preemptible=True, ttl=TTL)
    others["consumers"][0]["project_id"] = "other"
    api.post("/schedule", others, expect=200)
    wanted = TWELVE | {"MEMORY_MB": 1}
    api.put("/quotas/project", {"limits": TWELVE, "borrow": {"MEMORY_MB": 1}}, expect=200)

    for names in ["urgent"], []:
        (error,) = preempt(api, wanted, names, caller=TENANT, expect=409)["errors"]
        assert error["code"] == "placement.quota.needed"
        assert "none on MEMORY_MB" in error["detail"]
    api.put("/quotas/project", {"limits": wanted}, expect=200)

    (placement,) = preempt(api, wanted, [], caller=TENANT, expect=200)["placements"]
    answer = preempt(api, wanted, caller=TENANT)
    for each in placement, answer:
        assert each["victim_count"] == 1
        assert "victims" not in each
    api.delete(f"/allocations/{uuid_of('urgent')}", token="user:other", roles="tenant", expect=404)
    api.delete(f"/allocations/{uuid_of('urgent')}", **TENANT, expect=204)


def test_a_quota_refuses_before_anyone_is_given_notice(api, host):
    api.put("/quotas/project", {"limits": {"VCPU": 11}, "borrow": {"VCPU": 8}}, expect=200)

    assert code_of(preempt(api, TWELVE, expect=409)) == "placement.quota.exceeded"
    assert preempt(api, TWELVE, [], project_id="project", expect=200)["placements"] == []
    assert under_notice(api) == []


def test_a_dry_run_changes_nothing(api, database, host):
    before = database.read(databases.contents)

    (needing,) = preempt(api, TWELVE, [], expect=200)["placements"]
    (fitting,) = preempt(api, {"VCPU": 8}, [], expect=200)["placements"]

    assert (needing["victim_count"], needing["victims"]) == (1, uuids("victim"))
    assert (fitting["victim_count"], fitting["victims"]) == (0, [])
    assert database.read(databases.contents) == before


def test_a_refusal_says_when_preempting_would_help(api, host):
    assert "preempt" in no_fit(api, TWELVE, ["urgent"])["hint"]
    dry_run = api.post("/schedule", schedule_body(TWELVE), expect=200).json
    assert "preempt" in dry_run["explanation"]["hint"]
    assert "hint" not in no_fit(api, TWELVE, ["urgent"], preemptible=True, ttl=TTL)
    api.claim("nova", {"host": {"VCPU": 5}})
    assert "hint" not in no_fit(api, TWELVE, ["urgent"])


def test_a_refusal_says_that_room_is_held(api, host):
    preempt(api, TWELVE)

    words = "host has 4 VCPU held for a claim that has preempted others"
    assert no_fit(api, {"VCPU": 5}, ["later"])["near_misses"][0] == words
    assert explain(api, "resources=VCPU:5")["near_misses"][0] == words
    assert words not in no_fit(api, {"VCPU": 9}, ["later"])["near_misses"]


def test_the_waiting_consumers_are_listed(api, host):
    answer = preempt(api, {"VCPU": 6}, ["one", "two"])
    del answer["victims"]

    first = api.get("/holds?limit=1", expect=200).json
    second = api.get(first["next"], **TENANT, expect=200).json

    who = {"project_id": "project", "user_id": "user"}
    where = {"host": {"uuid": uuid_of("host"), "name": "host"}}
    expected = [{"consumer": each} | who | where | answer for each in uuids("one", "two")]
    assert (first["holds"] + second["holds"], second["next"]) == (expected, None)
    assert api.get("/holds", token="user:other", roles="tenant", expect=200).json["holds"] == []
    assert api.get("/holds?project_id=other", expect=200).json["holds"] == []
    retire(api)
    assert api.get("/holds", expect=200).json["holds"][0]["host"] is None


BAD = {
    "ttl: it is required": {"preemptible": True},
    "max_preemptible_ttl": {"preemptible": True, "ttl": 3601},
    "preempt: it cannot go with preemptible": {"preemptible": True, "preempt": True, "ttl": 5},
    "preemptible: it cannot go with duration": {"preemptible": True, "ttl": 5, "duration": 5},
    "preempt: it cannot go with duration": {"preempt": True, "duration": 5},
    "preempt: it cannot go with reservation": {"preempt": True, "reservation": uuid_of("r")},
    "count: it cannot go with preempt": {"preempt": True, "count": True},
    "preempt: ": {"preempt": "yes"},
}


@pytest.mark.parametrize(("words", "fields"), BAD.items(), ids=list(BAD))
def test_bad_input_is_named(api, words, fields):
    response = api.post("/schedule", schedule_body({"VCPU": 1}, **fields), expect=400)

    assert words in error_of(response)["detail"]


def test_a_renewal_keeps_to_the_longest_notice(api, host):
    schedule(api, {"VCPU": 1}, ["leased"], ttl=5)

    assert error_of(renew(api, "victim", {"ttl": 3601}, expect=400))["limit_option"]
    renew(api, "victim", {"ttl": 3600}, expect=200)
    renew(api, "leased", {"ttl": 3601}, expect=200)
    for flag, name in ("true", "victim"), ("false", "leased"):
        found = api.get(f"/consumers?preemptible={flag}", expect=200).json["consumers"]
        assert [each["uuid"] for each in found] == uuids(name)


def test_a_class_that_a_hold_counts_keeps_its_name(api):
    api.provider("host", CUSTOM_OLD=1)
    lend(api, {"CUSTOM_OLD": 1}, "victim")
    preempt(api, {"CUSTOM_OLD": 1})

    api.put("/resource_classes/CUSTOM_OLD", {"name": "CUSTOM_NEW"}, version="1.6", expect=409)


DAMAGE = {
    "awaited": sa.update(tables.hold_amounts).values(awaited=1),
    "held": sa.update(tables.inventories).values(held=0),
    "is over": sa.update(tables.holds).values(cancelled=True),
    "notice": sa.update(tables.consumers).values(notice=None),
}


@pytest.mark.parametrize(("words", "damage"), DAMAGE.items(), ids=list(DAMAGE))
def test_verify_finds_and_repairs_damage(api, database, host, words, damage):
    preempt(api, TWELVE)
    database.write(sa.Connection.execute, damage)

    assert words in database.read(verify.find_differences)[0].description
    database.write(verify.repair)
