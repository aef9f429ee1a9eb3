"""An operator's move counts the larger place once. A tenant's counts both, and is of its own."""

import pytest

from placement.service import verify
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.moves import (
    OVER_QUOTA,
    TENANT,
    allocations_body,
    cancel,
    finish,
    move,
    resize,
    shown,
    sized,
)
from tests.support.calls.scheduling import SHARES, schedule, schedule_body

pytestmark = pytest.mark.usefixtures("verified")


@pytest.fixture(autouse=True)
def _fleet(api):
    api.provider("disk", None, [SHARES], ["rack"], DISK_GB=100)
    for name in "old", "new":
        api.provider(name, aggregates=["rack"], VCPU=100, PGPU=2)
    schedule(api, {"VCPU": 4, "DISK_GB": 5}, ["vm"], hosts=["old"])


@pytest.fixture
def used(api, database):
    def read(kind="VCPU"):
        assert database.read(verify.find_differences) == []
        return api.get("/quotas/project", expect=200).json["used"][kind]

    return read


def limit(api, **limits):
    api.put("/quotas/project", {"limits": limits}, expect=200)


def of(vcpus, **more):
    return sized(VCPU=vcpus, DISK_GB=5, **more)


# Who moves, the new size, and the use during the move.
MOVES = [(None, 4, 4), (None, 6, 6), (None, 1, 4), (TENANT, 4, 8), (TENANT, 6, 10), (TENANT, 1, 5)]


@pytest.mark.parametrize(("caller", "size", "during"), MOVES)
def test_a_move_needs_just_the_quota_that_it_uses(api, used, caller, size, during):
    if during > 4:
        limit(api, VCPU=during - 1)
        assert move(api, "vm", 409, caller, groups=of(size))["code"] == OVER_QUOTA
    limit(api, VCPU=during, DISK_GB=5)

    for end, after in (cancel, 4), (finish, size):
        move(api, "vm", caller=caller, groups=of(size))
        assert (used(), used("DISK_GB")) == (during, 5)
        refusal = api.post("/schedule", schedule_body({"VCPU": 1}, ["more"]), expect=409)
        assert error_of(refusal)["code"] == OVER_QUOTA
        end(api, "vm", caller=caller)
        assert (used(), used("DISK_GB")) == (after, 5)


@pytest.mark.parametrize(("caller", "size", "during"), MOVES)
def test_a_quota_that_is_set_during_a_move_counts_the_same(api, used, caller, size, during):
    move(api, "vm", caller=caller, groups=of(size))

    limit(api, VCPU=0)

    assert used() == during
    finish(api, "vm", caller=caller)
    assert used() == size


@pytest.mark.parametrize("caller", [None, TENANT])
def test_a_release_during_a_move_leaves_no_use(api, used, caller):
    limit(api, VCPU=20)
    move(api, "vm", caller=caller, groups=of(6))

    api.delete(f"/allocations/{uuid_of('vm')}", expect=204, **TENANT)

    assert used() == 0


def test_an_operator_moves_a_project_that_is_over_its_quota(api, used):
    limit(api, VCPU=0, DISK_GB=0)

    move(api, "vm")

    assert used() == 4


def test_each_class_counts_at_its_larger_amount(api, used):
    limit(api, VCPU=4, PGPU=1)
    assert move(api, "vm", 409, groups=of(1, PGPU=2))["code"] == OVER_QUOTA

    move(api, "vm", groups=of(1, PGPU=1))

    assert (used(), used("PGPU")) == (4, 1)


@pytest.mark.parametrize("caller", [None, TENANT])
def test_a_resize_needs_quota_only_for_what_it_gains(api, used, caller):
    limit(api, VCPU=6)
    assert resize(api, "vm", of(7), 409, caller)["code"] == OVER_QUOTA
    resize(api, "vm", of(6), caller=caller)
    assert used() == 6

    limit(api, VCPU=0)
    resize(api, "vm", of(5), caller=caller)

    assert used() == 5


def test_a_tenant_does_not_find_the_consumer_of_another_project(api):
    stranger = {"token": "user:other", "roles": "tenant"}
    assert resize(api, "vm", of(1), 404, stranger)["status"] == 404
    move(api, "vm", 404, stranger)
    move(api, "vm")

    for step in move, finish, cancel:
        step(api, "vm", 404, stranger)

    assert shown(api, "vm")["moving_to"]
    assert api.get("/consumers?moving=true", expect=200, **stranger).json["consumers"] == []


def test_a_tenant_chooses_hosts_but_gives_no_allocations(api):
    planned = allocations_body({"new": {"VCPU": 4}, "disk": {"DISK_GB": 5}})

    move(api, "vm", 403, TENANT, allocations=planned, generation=1)

    assert move(api, "vm", caller=TENANT, hosts=["new"])["allocations"] == planned


@pytest.mark.parametrize("role", ["reader", "agent"])
def test_other_roles_move_nothing(api, role):
    caller = {"roles": role}

    for step in move, finish, cancel:
        step(api, "vm", 403, caller)

    assert resize(api, "vm", of(1), 403, caller)["status"] == 403
