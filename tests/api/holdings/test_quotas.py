"""Quotas, on every route that claims."""

import pytest

from placement.model.changes import ChangeSet, Claim
from placement.service.consumer_side.ledger import quotas
from placement.service.consumer_side.ledger.commit import commit
from tests.support.calls.api import claim_body, error_of, uuid_of
from tests.support.calls.quotas import race_for_a_quota
from tests.support.calls.scheduling import age_leases, schedule, schedule_body
from tests.support.storage import databases
from tests.support.storage.racing import needs_row_locks, overtake, race

pytestmark = pytest.mark.usefixtures("verified")


def limit(api, project="project", expect=200, **limits):
    return api.put(f"/quotas/{project}", {"limits": limits}, expect=expect)


def used(api, project="project"):
    return api.get(f"/quotas/{project}", expect=200).json["used"]


@pytest.fixture
def host(api):
    api.provider("host", VCPU=100, PGPU=100)
    api.claim("first", {"host": {"PGPU": 3, "VCPU": 1}})
    limit(api, PGPU=4)
    return api


def test_a_quota_counts_what_was_held_before_it_and_is_replaced_whole(host):
    assert host.get("/quotas").json["quotas"] == [
        {"project_id": "project", "limits": {"PGPU": 4}, "used": {"PGPU": 3}}
        | {"borrow": {}, "borrowed": {}}
    ]
    assert limit(host, VCPU=0).json["used"] == {"VCPU": 1}

    host.delete("/quotas/project", expect=204)
    host.delete("/quotas/project", expect=404)
    host.get("/quotas/project", expect=404)


@pytest.mark.parametrize("project", ["team%2Fa b", "Project", "VCPU", uuid_of("job"), "é"])
def test_any_text_names_a_project_of_its_own(host, project):
    limit(host, project, PGPU=2)
    body = schedule_body({"PGPU": 2, "VCPU": 1}, ["job"])
    body["consumers"][0]["project_id"] = project.replace("%2F", "/")

    host.post("/schedule", body, expect=200)

    assert (used(host, project), used(host)) == ({"PGPU": 2}, {"PGPU": 3})


def test_every_route_is_refused_by_name_and_writes_nothing(host, database):
    body = claim_body({"host": {"PGPU": 2}})
    stock = {"inventories": {"VCPU": {"total": 9}, "PGPU": {"total": 9}}}
    stock["resource_provider_generation"] = host.generation("host")
    reshape = {"inventories": {uuid_of("host"): stock}, "allocations": {uuid_of("job"): body}}
    before = database.read(databases.contents)

    for answer in (
        host.put(f"/allocations/{uuid_of('job')}", body, expect=409),
        host.post("/allocations", {uuid_of("job"): body}, expect=409),
        host.post("/reshaper", reshape, expect=409),
        host.post("/schedule", schedule_body({"PGPU": 1}, ["job", "other"]), expect=409),
    ):
        error = error_of(answer)
        assert error["code"] == "placement.quota.exceeded"
        assert error["detail"] == (
            "The quota of project project is 4 PGPU: 3 are in use, and 2 more are wanted."
        )
        assert [error["quota"][key] for key in ("limit", "used", "wanted")] == [4, 3, 2]
    assert database.read(databases.contents) == before


def test_a_project_over_a_lowered_limit_may_shrink_or_move_but_not_grow(host):
    limit(host, PGPU=1)

    host.claim("first", {"host": {"PGPU": 4}}, generation=1, expect=409)
    host.claim("first", {"host": {"PGPU": 2, "VCPU": 9}}, generation=1)
    move = {uuid_of("first"): claim_body({}, 2), uuid_of("next"): claim_body({"host": {"PGPU": 2}})}
    host.post("/allocations", move, expect=204)

    assert used(host) == {"PGPU": 2}


def test_a_consumer_that_changes_project_takes_its_use_along(host):
    limit(host, "other", PGPU=2)
    host.claim("first", {"host": {"PGPU": 3}}, generation=1, project="other", expect=409)
    host.claim("first", {"host": {"PGPU": 2}}, generation=1, project="other")

    assert (used(host), used(host, "other")) == ({"PGPU": 0}, {"PGPU": 2})


def test_two_changes_at_once_keep_each_others_limits(host):
    def change(**limits):
        return lambda: host.request("PATCH", "/quotas/project", {"limits": limits}, expect=200)

    race(change(VCPU=1), change(DISK_GB=1), change(PGPU=None))

    assert used(host) == {"VCPU": 1, "DISK_GB": 0}


def test_a_repeat_is_answered_although_the_quota_is_full(host):
    assert schedule(host, {"PGPU": 1}, ["job"]) == schedule(host, {"PGPU": 1}, ["job"])


@pytest.mark.parametrize(("amount", "ever_fits"), [(2, True), (5, False)])
def test_a_dry_run_says_that_the_quota_would_refuse(host, amount, ever_fits):
    body = schedule_body({"PGPU": amount})

    for answer in (
        host.post("/schedule", body | {"project_id": "project"}, expect=200).json,
        host.post("/schedule", body, token="user:project", roles="tenant", expect=200).json,
    ):
        assert answer["placements"] == []
        assert answer["explanation"]["blocked_by"] == "within the quota of project project"
        assert answer["explanation"]["ever_fits"] == ever_fits
    assert schedule(host, {"PGPU": amount})


def test_a_count_stops_at_the_quota(host):
    body = schedule_body({"PGPU": 1}, count=True, project_id="project")

    assert host.post("/schedule", body, expect=200).json["how_many"] == 1


@pytest.mark.parametrize("route", ["schedule", "put"])
def test_a_lease_that_has_run_out_never_causes_a_refusal(host, database, route):
    host.provider("other", PGPU=9)
    schedule(host, {"PGPU": 1}, ["old"], ttl=60, hosts=["other"])
    age_leases(database, 61)

    if route == "put":
        host.claim("job", {"host": {"PGPU": 1}})
    else:
        schedule(host, {"PGPU": 1}, ["job"], hosts=["host"])

    assert used(host) == {"PGPU": 4}


def test_a_limit_follows_its_class_through_a_renaming_and_keeps_it_from_deletion(api):
    api.put("/resource_classes/CUSTOM_OLD", expect=201)
    limit(api, CUSTOM_OLD=1)
    api.put("/resource_classes/CUSTOM_OLD", {"name": "CUSTOM_NEW"}, version="1.2", expect=200)

    assert used(api) == {"CUSTOM_NEW": 0}
    assert "quota of project" in api.delete("/resource_classes/CUSTOM_NEW", expect=409).text


@pytest.mark.parametrize(
    "limits", [{"PGPU": -1}, {"PGPU": 1.5}, {"PGPU": "2"}, {"PGPU": 2**64}, {"CUSTOM_NONE": 1}]
)
def test_a_bad_limit_is_named_and_changes_nothing(host, limits):
    assert next(iter(limits)) in limit(host, expect=400, VCPU=1, **limits).text
    assert used(host) == {"PGPU": 3}


def test_another_projects_quota_costs_a_claim_no_statement(api, statements):
    api.provider("host", PGPU=9)

    def count(consumer):
        statements.clear()
        schedule(api, {"PGPU": 1}, [consumer])
        api.delete(f"/allocations/{uuid_of(consumer)}", expect=204)
        return len(statements)

    count("first")
    before = count("second")
    limit(api, "other", PGPU=1)
    count("third")

    assert count("fourth") == before


@needs_row_locks
def test_a_new_limit_counts_a_claim_that_has_found_no_quota_and_not_yet_committed(api, database):
    host = api.provider("host", PGPU=9)
    claim = Claim(uuid_of("job"), {host: {"PGPU": 2}}, "project", "user")
    database.wariness.note(["project"])  # so that it looks before its commit

    _, quota = overtake(
        database,
        lambda: database.write(commit, ChangeSet(claims=[claim])),
        lambda: database.write(quotas.replace, "project", {"PGPU": 5}),
    )

    assert quota.used == {"PGPU": 2}


def test_sixteen_racing_schedulers_fill_a_quota_exactly(server):
    race_for_a_quota([server(workers=2)])
