"""Retiring a host removes all of it or nothing, and leaves the books right."""

import pytest

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import SHARES
from tests.support.storage import databases
from tests.support.storage.racing import overtake

OLD = f"/trees/{uuid_of('old')}"
ON_OLD = {"node": {"PCPU": 1}}


@pytest.fixture(autouse=True)
def fleet(api):
    api.provider("old", traits=["COMPUTE_NODE"], aggregates=["rack"], MEMORY_MB=64)
    node = api.provider("node", "old", PCPU=2)
    api.provider("gpu", "node", PGPU=1)
    api.put(f"/resource_providers/{node}/cpus", {"cores": [[0], [1]]}, expect=200)
    api.set_enabled("gpu", False)


def test_nothing_of_the_tree_is_left(api, database):
    api.claim("guest", ON_OLD)

    answer = api.delete(f"{OLD}?force=true", expect=200).json

    assert answer == {"providers": 3, "consumers": [uuid_of("guest")], "reservations": []}
    filled = {name for name, rows in database.read(databases.contents).items() if rows}
    assert filled <= {
        "resource_classes",
        "traits",
        "named_locks",
        "shards",
        "past_claims",
        "events",
    }
    api.delete(OLD, expect=404)


def test_a_refusal_names_its_cause_and_changes_nothing(api, database):
    api.claim("guest", ON_OLD)
    before = database.read(databases.contents)

    in_use = error_of(api.delete(OLD, expect=409))
    inner = error_of(api.delete(f"/trees/{uuid_of('node')}?force=true", expect=400))
    api.delete(f"{OLD}?force=False", expect=409)
    api.delete(f"{OLD}?force=maybe", expect=400)
    for role in ("agent", "scheduler", "reader"):
        api.delete(f"{OLD}?force=true", roles=role, expect=403)

    assert in_use["code"] == "placement.resource_provider.inuse"
    assert uuid_of("guest") in in_use["detail"]
    assert uuid_of("old") in inner["detail"]
    assert database.read(databases.contents) == before


def test_only_a_consumer_on_another_host_keeps_anything(api):
    api.provider("new", VCPU=4)
    api.provider("nfs", traits=[SHARES], aggregates=["rack"], DISK_GB=100)
    elsewhere = {"new": {"VCPU": 1}, "nfs": {"DISK_GB": 10}}
    api.claim("evacuated", ON_OLD | elsewhere, project="theirs", type="POD")
    api.claim("stranded", ON_OLD | {"nfs": {"DISK_GB": 20}})
    api.claim("bystander", {"nfs": {"DISK_GB": 1}})

    answer = api.delete(f"{OLD}?force=true", expect=200).json

    assert answer["consumers"] == sorted(map(uuid_of, ["evacuated", "stranded"]))
    assert (api.held_by("evacuated"), api.held_by("stranded")) == (elsewhere, {})
    assert (api.usages("new"), api.usages("nfs")) == ({"VCPU": 1}, {"DISK_GB": 11})
    kept = api.get(f"/consumers/{uuid_of('evacuated')}").json
    assert [kept[key] for key in ("project_id", "consumer_type", "consumer_generation")] == [
        "theirs",
        "POD",
        2,
    ]


@pytest.mark.parametrize(("force", "status", "held"), [(False, 409, ON_OLD), (True, 200, {})])
@pytest.mark.usefixtures("verified")
def test_a_claim_that_commits_first_is_seen(api, database, force, status, held):
    _, answer = overtake(
        database, lambda: api.claim("guest", ON_OLD), lambda: api.delete(f"{OLD}?force={force}")
    )

    assert (answer.status_code, api.held_by("guest")) == (status, held)


@pytest.mark.usefixtures("verified")
def test_a_claim_that_comes_second_finds_no_host(api, database):
    overtake(
        database,
        lambda: api.delete(OLD, expect=200),
        lambda: api.claim("guest", ON_OLD, expect=400),
    )

    assert api.get("/consumers").json["consumers"] == []
