"""A caller that is kept to its project: by the role tenant, or by an operator's policy rule."""

import re

import pytest
from oslo_config import cfg

from placement.api.app import create_app
from placement.api.auth import authenticators
from placement.api.auth.policy import Policy
from tests.support.calls import apps
from tests.support.calls.api import Api, claim_body, uuid_of
from tests.support.calls.route_table import GUARDED
from tests.support.calls.scheduling import schedule_body
from tests.support.storage import databases

TENANT = {"token": "ann:mine", "roles": "tenant"}
MEMBER = {"token": "ann:mine", "roles": "member"}
OWN_PROJECT = "role:admin or (role:member and project_id:%(project_id)s)"


def request(consumer, project, user="ann", amount=1):
    owned = {"uuid": uuid_of(consumer), "project_id": project, "user_id": user}
    return schedule_body({"PCPU": amount}, ttl=600) | {"consumers": [owned]}


def booking(name, project):
    return schedule_body(
        {"VCPU": 1}, uuid=uuid_of(name), project_id=project, user_id="ann", duration=600
    )


@pytest.fixture(autouse=True)
def _two_projects(api):
    """Each project has a quota, a lease with CPU ids, a past claim, and a reservation."""
    host = api.provider("host", PCPU=6, VCPU=2)
    api.put(f"/resource_providers/{host}/cpus", {"cores": [[n] for n in range(6)]}, expect=200)
    for project in "mine", "theirs":
        api.put(f"/quotas/{project}", {"limits": {"PCPU": 50}}, expect=200)
        for consumer in project, f"past {project}":
            api.post("/schedule", request(consumer, project), expect=200)
        api.delete(f"/allocations/{uuid_of(f'past {project}')}", expect=204)
        api.post("/reservations", booking(f"booked {project}", project), expect=201)


@pytest.fixture
def with_rules(database, database_url, tmp_path):
    def make(check, rules=None):
        names = rules or {each.rule for each in GUARDED}
        (tmp_path / "policy.yaml").write_text("".join(f'"{n}": "{check}"\n' for n in names))
        conf = cfg.ConfigOpts()
        conf(["--config-dir", str(tmp_path)], default_config_files=[])
        settings = apps.settings_for(database_url)
        return Api(create_app(settings, database, authenticators.noauth2, Policy(conf)))

    return make


def reads(api, caller, endpoints):
    """The text of every answer to a GET, with the other project's names wherever they fit."""
    values = {"consumer_uuid": uuid_of("theirs"), "project_id": "theirs", "uuid": uuid_of("host")}
    values["reservation_uuid"] = uuid_of("booked theirs")
    queries = {"/history/usage": "?since=2020-01-01", "/usages": "?project_id=mine"}
    for each in (each for each in endpoints if each.method == "GET"):
        path = re.sub(r"{(\w+)}", lambda name: values.get(name[1], "PCPU"), each.path)
        query = "?resources=VCPU:2" if "candidates" in path else queries.get(path, "")
        answer = api.get(path + query, **caller)
        assert answer.status_code in (403, 404) or "{consumer" not in each.path
        yield answer.text if answer.status_code == 200 else ""


def require_only_mine(texts):
    everything = " ".join(texts)
    for shown in "mine", uuid_of("mine"), uuid_of("past mine"), uuid_of("booked mine"):
        assert shown in everything
    for hidden in "theirs", uuid_of("theirs"), uuid_of("past theirs"), uuid_of("booked theirs"):
        assert hidden not in everything


def test_no_route_shows_a_tenant_another_project_even_if_the_policy_admits_it(api, with_rules):
    refusal = api.post("/schedule", request("new", "mine", amount=6), expect=409, **TENANT)

    require_only_mine([*reads(api, TENANT, GUARDED), refusal.text])
    require_only_mine(reads(with_rules("@"), TENANT, GUARDED))


def test_a_tenant_is_told_which_cpus_others_hold(api):
    def cpus(**caller):
        return api.get("/trees", expect=200, **caller).json["trees"][0]["providers"][0]["cpus"]

    held = cpus()["assigned"]

    assert "assigned_to_others" not in cpus()
    assert cpus(**TENANT)["assigned"] == {uuid_of("mine"): held[uuid_of("mine")]}
    assert cpus(**TENANT)["assigned_to_others"] == held[uuid_of("theirs")]


def test_a_rule_on_an_extension_compares_with_the_consumers_project(with_rules):
    extensions = [each for each in GUARDED if each.extension]

    require_only_mine(reads(with_rules(OWN_PROJECT), MEMBER, extensions))


@pytest.mark.parametrize("caller", [TENANT, MEMBER], ids=["tenant", "rule"])
def test_naming_another_project_is_403_and_its_consumer_404(api, database, with_rules, caller):
    api = api if caller is TENANT else with_rules(OWN_PROJECT)
    mixed = request("new", "mine")
    mixed["consumers"] += request("other", "theirs")["consumers"]
    before = database.read(databases.contents)

    api.post("/schedule", mixed, expect=403, **caller)
    api.post("/schedule", schedule_body({"PCPU": 1}, project_id="theirs"), expect=403, **caller)
    api.post(f"/consumers/{uuid_of('theirs')}/renew", expect=404, **caller)
    api.get("/quotas/theirs", expect=403, **caller)
    api.post("/reservations", booking("new", "theirs"), expect=403, **caller)
    theirs = uuid_of("booked theirs")
    api.put(f"/reservations/{theirs}", {"end": "2099-01-01T00:00Z"}, expect=404, **caller)
    api.delete(f"/reservations/{theirs}", expect=404, **caller)
    claim = {"reservation": theirs, "consumers": request("new", "mine")["consumers"]}
    api.post("/schedule", claim, expect=404, **caller)
    for path in (
        "/reservations?",
        "/consumers?",
        "/history/claims?",
        "/history/usage?since=2020-01-01&",
    ):
        api.get(f"{path}project_id=theirs", expect=403, **caller)

    assert database.read(databases.contents) == before
    api.post("/schedule", request("new", "mine"), expect=200, **caller)
    api.post(f"/consumers/{uuid_of('new')}/renew", expect=200, **caller)


def test_a_tenant_releases_only_its_own_and_never_writes_allocations(api, with_rules):
    api.delete(f"/allocations/{uuid_of('theirs')}", expect=404, **TENANT)
    api.delete(f"/allocations/{uuid_of('mine')}", expect=204, **TENANT)
    body = claim_body({}, 1, project="mine")
    with_rules("@").put(f"/allocations/{uuid_of('theirs')}", body, expect=403, **TENANT)

    assert api.held_by("theirs") == {"host": {"PCPU": 1}}


def test_a_caller_that_a_rule_keeps_to_its_own_cannot_retire_a_host(with_rules):
    with_rules(OWN_PROJECT).delete(f"/trees/{uuid_of('host')}?force=true", expect=403, **MEMBER)
    with_rules("@").delete(
        f"/resource_providers/{uuid_of('host')}?force=true", expect=403, **TENANT
    )


def test_a_rule_on_a_route_of_1_39_compares_with_the_callers_own_project(with_rules):
    with_rules(OWN_PROJECT).delete(f"/allocations/{uuid_of('theirs')}", expect=204, **MEMBER)


def test_a_rule_can_keep_a_caller_to_its_own_user(api, with_rules):
    api.post("/schedule", request("bob's", "mine", "bob"), expect=200)
    strict = with_rules("project_id:%(project_id)s and user_id:%(user_id)s")

    listed = strict.get("/consumers", expect=200, **MEMBER).json["consumers"]

    assert [each["uuid"] for each in listed] == [uuid_of("mine")]
    strict.post("/schedule", request("new", "mine", "bob"), expect=403, **MEMBER)
    with_rules("user_id:%(user_id)s").get("/quotas", expect=403, **MEMBER)


def test_a_role_that_the_policy_makes_a_tenant_is_kept_to_its_project(with_rules):
    require_only_mine(reads(with_rules("role:member", ["tenant_api"]), MEMBER, GUARDED))


def test_a_tenant_that_is_also_a_scheduler_is_not_kept_to_its_project(api):
    def schedules_for(roles):
        return api.get("/identity", token="ann:mine", roles=roles).json["schedules_for"]

    assert schedules_for("tenant") == {"project_id": "mine", "user_id": None}
    assert schedules_for("tenant,scheduler") == {"project_id": None, "user_id": None}
