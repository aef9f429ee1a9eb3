"""The typed methods against the real application."""

from datetime import datetime

import pytest

from placement.client import (
    ClientError,
    Conflict,
    Immovable,
    Moving,
    NoFit,
    NotFound,
    NotMoving,
    Unsuitable,
    shapes,
)
from placement.model.errors import PlacementError
from tests.support.calls.api import claim_body, uuid_of
from tests.support.reference.shaped import shaped


def claim_of(name, **resources):
    consumer = {"uuid": uuid_of(name), "project_id": "p", "user_id": "u"}
    return {"groups": {"app": {"resources": resources}}, "ttl": 60, "consumers": [consumer]}


def test_discovery(client):
    assert shaped(client.versions()[0], shapes.Version)["max_version"] == "1.39"
    assert shaped(client.extensions()[0], shapes.Extension)["routes"]
    assert "/schedule" in client.openapi()["paths"]


def test_custom_names(client):
    client.create_class("CUSTOM_A")
    client.ensure_class("CUSTOM_A")
    client.ensure_trait("CUSTOM_T")
    assert "CUSTOM_A" in client.list_classes()
    assert client.list_traits(name="startswith:CUSTOM_", associated=False) == ["CUSTOM_T"]
    assert (client.has_class("CUSTOM_A"), client.has_trait("CUSTOM_T")) == (True, True)

    client.delete_class("CUSTOM_A")
    client.delete_trait("CUSTOM_T")
    assert (client.has_class("CUSTOM_A"), client.has_trait("CUSTOM_T")) == (False, False)


def test_reports(client):
    assert shaped(client.get_report_settings("a&b"), shapes.ReportSettings)["pool"] is None
    outcome = client.report({"reporter": "r", "ttl": 60, "providers": [{"name": "host"}]})

    assert (
        shaped(shaped(outcome, shapes.ReportOutcome)["changes"][0], shapes.Change)["name"] == "host"
    )
    assert shaped(client.apply({}), shapes.Applied) == {"changes": [], "overruled": [], "left": []}


def test_maintenance(api, client):
    api.provider("host", VCPU=2)
    client.schedule(claim_of("job", VCPU=1))
    booking = {"groups": {"app": {"resources": {"VCPU": 1}}}, "duration": 60}
    client.create_reservation(booking | {"project_id": "p", "user_id": "u"})

    made = client.set_maintenance("fans", {"hosts": "host", "start": datetime(2026, 1, 5, 9)})

    assert shaped(made, shapes.MaintenanceImpact) == client.get_maintenance("fans")
    assert shaped(*made["consumers"], shapes.AffectedConsumer)["uuid"] == uuid_of("job")
    assert shaped(*made["reservations"], shapes.AffectedReservation)["copies"] == 1
    assert shaped(*client.list_maintenance(), shapes.Maintenance)["start"] == "2026-01-05T09:00:00Z"
    window = client.get_status(uuid_of("host"))["maintenance"]
    assert shaped(window, shapes.MaintenanceWindow)["state"] == "active"
    client.delete_maintenance("fans")
    assert client.list_maintenance() == []


def test_providers(client):
    root = shaped(client.create_provider("a&b=c d/é"), shapes.Provider)["uuid"]
    child = client.create_provider("child", uuid=uuid_of("child"), parent=root)["uuid"]
    assert client.find_provider("a&b=c d/é")["uuid"] == root
    assert client.rename_provider(child, "node")["parent_provider_uuid"] == root
    assert len(client.list_providers(in_tree=root)) == 2

    client.move_provider(child, "node", None)
    assert client.get_provider(child)["root_provider_uuid"] == child
    client.delete_provider(child)
    assert client.find_provider("node") is None


def test_inventories(api, client):
    host = api.provider("host")
    client.set_inventories(host, {"VCPU": {"total": 4}}, 0)
    added = shaped(client.add_inventory(host, "DISK_GB", {"total": 9}), shapes.ProviderInventory)
    client.set_inventory(host, "VCPU", {"total": 8}, added["resource_provider_generation"])
    client.delete_inventory(host, "DISK_GB")
    assert client.get_inventory(host, "VCPU")["total"] == 8
    assert client.get_provider_usages(host)["usages"] == {"VCPU": 0}

    client.delete_inventories(host)
    assert shaped(client.get_inventories(host), shapes.Inventories)["inventories"] == {}


def test_traits_and_aggregates(api, client):
    host = api.provider("host")
    client.set_provider_traits(host, {"HW_NUMA_ROOT"}, 0)
    client.delete_provider_traits(host)
    client.set_aggregates(host, [uuid_of("a")], api.generation("host"))
    client.update_aggregates(host, lambda old: old | {uuid_of("b")})

    assert client.get_provider_traits(host)["traits"] == []
    assert set(client.get_aggregates(host)["aggregates"]) == {uuid_of("a"), uuid_of("b")}
    history = [shaped(each, shapes.TraitChange) for each in client.trait_history(host, page_size=1)]
    assert sorted(each["added"] for each in history) == [[], ["HW_NUMA_ROOT"]]


def test_state_and_pools(api, client):
    host = api.provider("host1")
    pool = shaped(client.set_pool("all", {"hosts": "host[1-2]"}), shapes.Pool)
    assert client.list_pools(host="host1") == [client.get_pool("all")] == [pool]
    assert client.update_pool("all", add_hosts="host3")["hosts"] == "host[1-3]"
    client.delete_pool("all")
    assert client.list_pools() == []

    client.heartbeat(host, 60, reporter="me", waiting="a drain")
    status = shaped(client.set_status(host, enabled=False), shapes.Status)
    assert (status["enabled"], status["state"], status["waiting"]) == (False, "up", "a drain")
    client.delete_heartbeat(host)
    assert client.get_status(host)["state"] == "unmonitored"


def test_allocations(api, client):
    host = api.provider("host", VCPU=4)
    one, two = uuid_of("one"), uuid_of("two")
    assert shaped(client.candidates("resources=VCPU:4"), shapes.Candidates)["allocation_requests"]
    client.set_allocations(one, claim_body({"host": {"VCPU": 1}}))
    client.set_many_allocations({two: claim_body({"host": {"VCPU": 2}})})
    assert not shaped(client.explain({"resources": "VCPU:4"}), shapes.Explanation)["fits"]
    assert client.get_usages("project") == {"INSTANCE": {"VCPU": 3, "consumer_count": 2}}
    assert {each["uuid"] for each in client.consumers(page_size=1)} == {one, two}

    client.delete_allocations(two)
    claim = shaped(client.get_allocations(one), shapes.Claim)
    claim["allocations"] = {host: {"resources": {"PCPU": 1}}}
    client.reshape(
        {host: client.get_inventories(host) | {"inventories": {"PCPU": {"total": 2}}}}, {one: claim}
    )
    assert client.get_provider_allocations(host)["allocations"][one]["resources"] == {"PCPU": 1}


def test_a_lease_with_cpus(api, client):
    host = api.provider("host", PCPU={"total": 4, "reserved": 2})
    client.set_cpus(host, [(0, 2), (1, 3)], {0, 2})

    (placement,) = client.schedule(claim_of("job", PCPU=2))["placements"]

    job = shaped(placement, shapes.Placement)["consumer"]
    assert shaped(client.get_cpus(host), shapes.Cpus)["assigned"] == {job: "1,3"}
    assert shaped(client.renew(job, 90), shapes.Consumer) == client.get_consumer(job)
    with pytest.raises(NoFit) as raised:
        client.schedule(claim_of("late", PCPU=2))
    assert raised.value.explanation["ever_fits"]


def test_moves(api, client):
    api.provider("old", VCPU=4)
    job = client.schedule(claim_of("job", VCPU=1))["placements"][0]["consumer"]
    api.provider("new", VCPU=4)
    with pytest.raises(NotMoving):
        client.finish_move(job)

    place = shaped(client.move(job, hosts=["new"], attempt="mine"), shapes.Placement)

    (moving,) = client.consumers(moving=True)
    assert shaped(moving["moving_to"], shapes.Destination)["allocations"] == place["allocations"]
    assert list(client.consumers(moving=False)) == []
    with pytest.raises(Moving):
        client.move(job, hosts=["new"], attempt="yours")
    client.cancel_move(job)
    client.move(job)
    assert shaped(client.finish_move(job), shapes.Consumer)["hosts"] == [place["host"]]
    shaped(client.resize(job, {"app": {"resources": {"VCPU": 3}}}), shapes.Placement)
    assert api.held_by("job") == {"new": {"VCPU": 3}}


def test_a_refused_move_raises_its_own_class(api, client):
    api.provider("old", VCPU=4)
    client.schedule(claim_of("job", VCPU=2))
    client.schedule(claim_of("pinned", VCPU=1) | {"movable": False})
    too_little = {api.provider("new", VCPU=4): {"resources": {"VCPU": 1}}}
    generation = client.get_consumer(uuid_of("job"))["consumer_generation"]

    with pytest.raises(Immovable):
        client.move(uuid_of("pinned"))
    with pytest.raises(Unsuitable):
        client.move(uuid_of("job"), allocations=too_little, generation=generation)


def test_each_step_of_a_move_is_sent_again_when_its_answer_is_lost(api, client, gateway):
    api.provider("old", VCPU=4)
    job = client.schedule(claim_of("job", VCPU=1))["placements"][0]["consumer"]
    api.provider("new", VCPU=4)
    steps = [
        ("POST", lambda: client.move(job, attempt="first")),
        ("DELETE", lambda: client.cancel_move(job)),
        ("POST", lambda: client.move(job, attempt="second")),
        ("POST", lambda: client.finish_move(job)),
        ("POST", lambda: client.resize(job, {"app": {"resources": {"VCPU": 2}}})),
    ]

    for method, step in steps:
        gateway.losses.append(method)
        step()

    assert (gateway.losses, api.held_by("job")) == ([], {"new": {"VCPU": 2}})


def test_an_error_carries_what_the_service_said(api, client):
    api.provider("host")

    with pytest.raises(Conflict) as raised:
        client.create_provider("host")

    error = raised.value
    assert isinstance(error, PlacementError)
    assert (error.status, error.code) == (409, "placement.duplicate_name")
    assert str(error) == f"{error.detail} (HTTP 409, {error.request_id})"
    assert error.request_id.startswith("req-")


@pytest.mark.parametrize(
    ("name", "error"), [("CUSTOM_T?x", NotFound), ("..", ClientError), ("", ClientError)]
)
def test_a_name_cannot_change_the_route(client, name, error):
    client.ensure_trait("CUSTOM_T")

    with pytest.raises(error):
        client.delete_trait(name)

    assert client.has_trait("CUSTOM_T")
