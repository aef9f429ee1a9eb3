"""A full quota lets Nova move instances, by the writes that Nova makes, and nothing else."""

import pytest

from tests.support.calls.api import claim_body, error_of, uuid_of
from tests.support.calls.scheduling import schedule_body

pytestmark = pytest.mark.usefixtures("verified")
SIZE = {"VCPU": 4}


@pytest.fixture(autouse=True)
def _at_the_quota(api):
    for host in "c1", "c2", "c3":
        api.provider(host, VCPU=100, PGPU=2)
    api.provider("c1:node", "c1", VCPU=100)
    api.provider("disk", traits=["MISC_SHARES_VIA_AGGREGATE"], DISK_GB=100)
    for instance in "vm", "other":
        api.claim(instance, {"c1": SIZE})
    limit(api, VCPU=8, PGPU=0)


def limit(api, **limits):
    api.put("/quotas/project", {"limits": limits}, expect=200)


def body_for(api, consumer, allocations):
    generation = api.get(f"/allocations/{uuid_of(consumer)}").json.get("consumer_generation")
    return claim_body(allocations, generation=generation)


def write(api, expect=204, **by_consumer):
    body = {uuid_of(name): body_for(api, name, own) for name, own in by_consumer.items()}
    answer = api.post("/allocations", body, expect=expect)
    assert expect == 204 or error_of(answer)["code"] == "placement.quota.exceeded"


def hand_over(api, source, target):
    write(api, **{source: {}, target: api.held_by(source)})


def used(api):
    return api.get("/quotas/project").json["used"]["VCPU"]


@pytest.mark.parametrize("most", [8, 0])
@pytest.mark.parametrize("is_confirmed", [True, False])
def test_instances_migrate_at_once_and_end_where_the_use_began(api, most, is_confirmed):
    limit(api, VCPU=most)
    for instance in "vm", "other":
        hand_over(api, instance, f"{instance} migration")
        api.claim(instance, {"c2": SIZE})
    assert used(api) == 16
    write(api, 409, new={"c2": {"VCPU": 1}})

    for instance in "vm", "other":
        if is_confirmed:
            write(api, **{f"{instance} migration": {}})
        else:
            hand_over(api, f"{instance} migration", instance)

    assert (used(api), api.held_by("vm")) == (8, {"c2" if is_confirmed else "c1": SIZE})


def test_a_migration_may_try_another_host(api):
    hand_over(api, "vm", "migration")
    for host in "c2", "c3":
        write(api, vm={host: SIZE})
        write(api, vm={})


def test_a_resize_needs_quota_only_for_what_it_gains(api):
    limit(api, VCPU=10, PGPU=0)
    hand_over(api, "vm", "migration")

    write(api, 409, vm={"c2": {"VCPU": 7}})
    write(api, 409, vm={"c2": {"VCPU": 4, "PGPU": 1}})
    write(api, vm={"c1": {"VCPU": 6}})
    write(api, 409, vm={"c1": {"VCPU": 8}})


def test_an_instance_is_evacuated_again_while_its_first_host_is_still_down(api):
    limit(api, VCPU=8)
    shared = {"disk": {"DISK_GB": 5}}
    write(api, vm={"c1": SIZE} | shared)

    write(api, vm={"c1": SIZE, "c2": SIZE} | shared)
    write(api, 409, vm={"c1": SIZE, "c2": SIZE, "c3": {"VCPU": 8}} | shared)
    write(api, vm={"c1": SIZE, "c2": SIZE, "c3": SIZE} | shared)

    assert used(api) == 16


@pytest.mark.parametrize(
    "allocations",
    [
        {"c1": {"VCPU": 8}},
        {"c1": SIZE, "c1:node": SIZE},
        {"c1": SIZE, "c2": {"VCPU": 5}},
        {"c1": SIZE, "c2": {"VCPU": 2}, "c3": {"VCPU": 2}},
        {"c2": SIZE, "c3": SIZE},
    ],
)
def test_growth_is_no_evacuation(api, allocations):
    write(api, 409, vm=allocations)


def test_an_instance_is_evacuated_to_a_host_that_shares_its_disk(api):
    api.provider("c4", VCPU=4, MEMORY_MB=8)
    api.provider("c5", traits=["MISC_SHARES_VIA_AGGREGATE"], VCPU=4, MEMORY_MB=8, DISK_GB=9)
    size = SIZE | {"MEMORY_MB": 8}
    write(api, vm={"c4": size})

    write(api, vm={"c4": size, "c5": size})


def test_the_place_that_an_evacuation_left_behind_pays_for_no_resize(api):
    write(api, vm={"c1": SIZE, "c2": SIZE})
    hand_over(api, "vm", "migration")

    write(api, 409, vm={"c3": {"VCPU": 8}})
    write(api, vm={"c3": SIZE})


@pytest.mark.parametrize("version", ["1.28", "1.39"])
def test_a_job_that_grows_by_a_host_needs_quota(api, version):
    address = f"/allocations/{uuid_of('vm')}"
    api.put(address, body_for(api, "vm", {"c1": SIZE}) | {"consumer_type": "JOB"}, expect=204)
    grown = body_for(api, "vm", {"c1": SIZE, "c2": SIZE}) | {"consumer_type": "JOB"}
    if version == "1.28":
        del grown["consumer_type"]

    refusal = api.put(address, grown, version=version, expect=409)

    assert error_of(refusal)["code"] == "placement.quota.exceeded"


def test_a_stand_in_serves_only_its_own_instance_and_only_while_it_stays(api):
    hand_over(api, "vm", "migration")

    write(api, 409, stranger={"c2": SIZE})
    write(api, 409, vm={"c2": SIZE}, migration={}, stranger={"c2": SIZE})
    write(api, migration={}, stranger={"c2": {"VCPU": 2}}, second={"c2": {"VCPU": 2}})
    write(api, 409, vm={"c2": SIZE})


def test_a_tenant_gains_nothing_by_the_uuid_of_a_migrating_instance(api):
    hand_over(api, "vm", "migration")
    tenant = {"token": "user:project", "roles": "tenant"}

    refusal = api.post("/schedule", schedule_body(SIZE, ["vm"]), expect=409, **tenant)
    api.put(f"/allocations/{uuid_of('vm')}", claim_body({"c2": SIZE}), expect=403, **tenant)

    assert (error_of(refusal)["code"], used(api)) == ("placement.quota.exceeded", 8)
