"""Committing several kinds of change at once, the fleet after a change set, and lock order."""

import pytest

from placement.db import locks
from placement.db.search.cache import TreeCache
from placement.model.changes import ChangeSet, Claim
from placement.model.errors import NoRoom
from placement.model.holdings.reservations import ALWAYS
from placement.model.identity import ANYONE, Author
from placement.model.requests.queries import Group
from placement.model.requests.scheduling import NewConsumer, ScheduleRequest
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.operations.schedule import dry_run
from placement.service.consumer_side.placing import results
from placement.service.consumer_side.placing.attempt import Caller
from placement.service.consumer_side.placing.contention import lock_plans
from placement.service.consumer_side.placing.driver import Driver
from placement.service.consumer_side.search.choosing import choose
from placement.service.consumer_side.search.learning import Learner
from placement.service.consumer_side.search.snapshot import Worker
from tests.support.calls import apps
from tests.support.calls.api import claim_body, uuid_of
from tests.support.calls.scheduling import age_leases, schedule, schedule_body
from tests.support.storage import databases

BOOKED = uuid_of("booked")

pytestmark = pytest.mark.usefixtures("verified")


@pytest.fixture
def driver(database, database_url):
    worker = Worker(database, apps.settings_for(database_url), TreeCache(1000), Learner())
    return Driver(worker, Caller(Author("test")))


@pytest.fixture
def full(api):
    """Two equal hosts of 8 VCPU, each with 4 claimed and 4 booked, and a full quota."""
    for name in "a", "b":
        api.provider(name, VCPU=8)
        api.claim(f"on {name}", {name: {"VCPU": 4}})
    owner = {"uuid": BOOKED, "project_id": "project", "user_id": "user"}
    api.post(
        "/reservations", schedule_body({"VCPU": 4}, copies=2, duration=60, **owner), expect=201
    )
    api.put("/quotas/project", {"limits": {"VCPU": 16}}, expect=200)


def claim(consumer, host, amount):
    return Claim(uuid_of(consumer), {uuid_of(host): {"VCPU": amount}}, "project", "user")


def swap(amount):
    freed = {"releases": [uuid_of("on a")], "dropped_copies": {(BOOKED, 0)}}
    return ChangeSet(claims=[claim("new", "a", amount)], **freed)


@pytest.mark.usefixtures("full")
def test_a_claim_can_take_the_room_and_the_quota_that_its_change_set_frees(api, driver):
    driver.commit(lambda _: swap(8))

    assert (api.held_by("on a"), api.held_by("new")) == ({}, {"a": {"VCPU": 8}})
    assert len(api.get(f"/reservations/{BOOKED}").json["placements"]) == 1


@pytest.mark.usefixtures("full")
def test_a_change_set_that_does_not_fit_frees_nothing(database, driver):
    before = database.read(databases.contents)

    with pytest.raises(NoRoom):
        driver.commit(lambda _: swap(9))

    assert database.read(databases.contents) == before


AFTERWARDS = {
    "nothing": (ChangeSet(), {}),
    "a release": (ChangeSet(releases=[uuid_of("on b")]), {"b": 4}),
    "a copy is dropped": (ChangeSet(dropped_copies={(BOOKED, 0)}), {"a": 4}),
    "both, and a claim": (swap(3), {"a": 5}),
}


@pytest.mark.usefixtures("full")
@pytest.mark.parametrize(("changes", "room"), AFTERWARDS.values(), ids=list(AFTERWARDS))
def test_a_snapshot_after_a_change_set_answers_as_its_commit_does(database, driver, changes, room):
    request = ScheduleRequest({"app": Group((("VCPU", 1),))}, count=True, project_id="project")

    def answers(fleet):
        found = dry_run(fleet, request, ANYONE)
        booking = choose(fleet, request, fleet.stats(request), ALWAYS).ranked_plans
        assert [e.plan.root.name for e in booking] == [e.host_name for e in found.placements]
        return {each.host_name: found.how_many.at_least for each in found.placements}

    before = database.read(databases.contents)
    assert driver.run(lambda fleet: answers(fleet.after(changes))) == room
    assert database.read(databases.contents) == before
    assert driver.run(answers) == {}
    driver.commit(lambda _: changes)
    assert driver.run(answers) == room


@pytest.mark.usefixtures("full")
def test_a_use_case_can_choose_hosts_as_if_consumers_were_gone_and_commit_both(api, driver):
    old = [uuid_of("on a"), uuid_of("on b")]
    new = (NewConsumer(uuid_of("new"), "project", "user"),)
    request = ScheduleRequest({"app": Group((("VCPU", 3),))}, consumers=new)

    def replace(fleet):
        locking.consumers(fleet.writer_before_reading, old)
        after = fleet.after(ChangeSet(releases=old))
        plans, trees = lock_plans(fleet, choose(after, request, after.stats(request)))
        claims = results.claims_for(request, [results.placement_of(e, None) for e in plans], None)
        return ChangeSet(releases=old, claims=claims, trees=trees)

    assert [each.host_name for each in driver.commit(replace).placements] == ["a"]
    assert [api.usages(each) for each in "ab"] == [{"VCPU": 3}, {"VCPU": 0}]


@pytest.mark.parametrize(("version", "status"), [("1.39", 409), ("1.27", 204)])
def test_a_put_on_a_lease_that_has_run_out_finds_the_consumer_gone(api, database, version, status):
    api.provider("host", VCPU=8)
    schedule(api, {"VCPU": 1}, ["pod"], ttl=60)
    age_leases(database, 61)
    body = claim_body({"host": {"VCPU": 2}}, generation=1)
    keys = body if status == 409 else ("allocations", "project_id", "user_id")

    api.put(
        f"/allocations/{uuid_of('pod')}", {k: body[k] for k in keys}, version=version, expect=status
    )

    history = api.get("/history/claims").json["claims"]
    assert [(each["ended_by"], each["resources"]) for each in history] == [("expiry", {"VCPU": 1})]
    leases = [each["expires_at"] for each in api.get("/consumers").json["consumers"]]
    assert leases == [None] * (status == 204)


def test_a_large_gang_writes_the_shared_rows_last_and_in_few_statements(api, statements):
    fleet = {"trees": [{"hosts": "h[1-40]", "inventories": {"VCPU": {"total": 2}}}]}
    api.post("/fleet/apply", fleet, expect=200)
    api.put("/quotas/project", {"limits": {"VCPU": 99}}, expect=200)
    statements.clear()

    schedule(api, {"VCPU": 1}, map(str, range(40)), affinity="different-hosts")

    first = next(n for n, each in enumerate(statements) if "INSERT INTO shards" in each)
    assert len(statements) - first <= 5
    many = [each for each in statements if "UPDATE" in each and "inventories" in each]
    assert [each.count("UNION ALL") for each in many] == [39 * (databases.ENGINE[0] == "m")]


def test_a_wrong_lock_order_fails(api, database):
    for name in "a", "b":
        api.provider(name)

    def lock_backwards(connection):
        for name in "b", "a":
            locking.tree_of(connection, name)

    def lock_a_consumer_late(connection):
        locking.tree_of(connection, "a")
        locking.consumers(connection, [uuid_of("job")])

    for work in lock_backwards, lock_a_consumer_late:
        with pytest.raises(locks.OutOfOrder):
            database.write(work)
