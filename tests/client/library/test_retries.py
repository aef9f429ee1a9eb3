"""What the client sends again, and what it never does."""

import json
import time

import pytest
from werkzeug import Response

from placement.cli import claiming
from placement.cli.jobs.lease import Lease
from placement.client import ApiError, Client, ConcurrentUpdate, Retries, Unavailable, Unreachable
from tests.support.calls.api import uuid_of


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    return pauses


def test_a_read_waits_as_long_as_it_is_told(gateway, client, pauses):
    gateway.refusals = [Response("busy", 503, {"Retry-After": "2"}), Response("<html>", 502)]

    assert client.list_providers() == []
    assert [int(pause) for pause in pauses] == [2, 0]


def test_a_very_long_wait_is_left_to_the_caller(gateway, client):
    gateway.refusals = [Response("busy", 503, {"Retry-After": "3600"})]

    with pytest.raises(Unavailable) as raised:
        client.list_providers()

    assert (raised.value.retry_after, len(gateway.requests)) == (3600, 1)


@pytest.mark.parametrize(("status", "releases"), [(429, 0), (503, 1)])
def test_a_job_gives_back_only_what_it_may_have_got(gateway, client, status, releases):
    client, wanted = client.with_options(retries=Retries(1)), {"groups": {}}
    gateway.refusals = [Response("no", status)]

    with pytest.raises(Unavailable), Lease(client, 60, print).held(wanted, ("project", "user")):
        pass

    assert len(gateway.requests) == 1 + releases


def test_even_a_post_is_repeated_if_it_never_left(idle_socket, pauses):
    with pytest.raises(Unreachable, match="refused") as raised:
        Client(idle_socket[1], "admin").create_provider("host")

    assert not raised.value.sent
    assert len(pauses) == 3
    assert pauses == sorted(pauses)


def test_a_post_that_timed_out_is_not_repeated(idle_socket, pauses):
    idle, url = idle_socket
    idle.listen()

    with pytest.raises(Unreachable, match="timed out") as raised:
        Client(url, "admin", timeout=0.2).create_provider("host")

    assert (raised.value.sent, pauses) == (True, [])


def test_a_post_whose_answer_is_lost_is_not_repeated(gateway, client):
    gateway.losses = ["POST"]

    with pytest.raises(Unavailable):
        client.create_provider("host")

    assert len(gateway.requests) == 1


def test_a_claim_and_its_release_survive_lost_answers(api, gateway, client):
    api.provider("host", VCPU=4)
    gateway.losses = ["POST", "DELETE"]
    consumer = {"uuid": uuid_of("job"), "project_id": "p", "user_id": "u"}

    client.schedule({"groups": {"app": {"resources": {"VCPU": 1}}}, "consumers": [consumer]})
    assert api.usages("host") == {"VCPU": 1}
    client.delete_allocations(uuid_of("job"))
    assert (api.usages("host"), gateway.losses) == ({"VCPU": 0}, [])


def test_a_change_whose_answer_is_lost_is_not_made_twice(api, gateway, client):
    host = api.provider("host", VCPU=4)
    gateway.losses = ["PUT"]

    def grow(inventories):
        inventories["VCPU"]["total"] += 1
        return inventories

    with pytest.raises(Unavailable):
        client.update_inventories(host, grow)

    assert client.get_inventory(host, "VCPU")["total"] == 5


def test_an_update_keeps_what_a_rival_wrote(api, client):
    host = api.provider("host")

    def add(traits):
        if not traits:
            api.replace("host", "traits", ["HW_CPU_X86_AVX"])
        return traits | {"HW_NUMA_ROOT"}

    assert set(client.update_provider_traits(host, add)["traits"]) == {
        "HW_CPU_X86_AVX",
        "HW_NUMA_ROOT",
    }


def test_an_update_that_changes_nothing_writes_nothing(api, gateway, client):
    host = api.provider("host", traits=["HW_NUMA_ROOT", "HW_CPU_X86_AVX"], VCPU=1)

    client.update_provider_traits(host, lambda traits: traits)
    client.update_inventories(host, lambda inventories: inventories)

    assert [request.method for request in gateway.requests] == ["GET", "GET"]


def test_conflicts_are_not_retried_forever(api, gateway, client):
    host = api.provider("host", VCPU=1)
    brief = client.with_options(retries=Retries(conflict_attempts=3, first_pause=0))

    with pytest.raises(ConcurrentUpdate):
        brief.retry_on_conflict(lambda: brief.set_provider_traits(host, [], 0))

    assert len(gateway.requests) == 3


@pytest.mark.parametrize(
    ("status", "message"), [(307, "redirects to .*/elsewhere"), (200, "not JSON"), (500, "<html>")]
)
def test_an_answer_of_another_server_is_an_error(gateway, client, status, message):
    location = {"Location": f"{gateway.url}/elsewhere"} if status == 307 else {}
    gateway.refusals = [Response("<html>", status, location)]

    with pytest.raises(ApiError, match=message):
        client.list_providers()

    assert len(gateway.requests) == 1


@pytest.mark.parametrize(
    ("status", "code"), [(429, "placement.too_many_requests"), (503, "placement.search.timed_out")]
)
def test_even_a_post_is_repeated_if_the_service_was_busy(gateway, client, pauses, status, code):
    body = json.dumps({"errors": [{"detail": "Later.", "code": code}]})
    gateway.refusals = [Response(body, status, {"Retry-After": "2"})]

    assert client.create_provider("host")["name"] == "host"
    assert [int(pause) for pause in pauses] == [2]


def test_a_command_that_waits_outlasts_a_busy_service(gateway, client, pauses):
    gateway.refusals = [Response("busy", 429, {"Retry-After": "30"})]

    assert claiming.waiting(client.list_providers, 600, lambda _: None) == []
    assert [pause > 30 for pause in pauses] == [True]
