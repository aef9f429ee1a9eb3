"""Writes that race. Whatever their order, capacity is given out once and the books balance."""

import functools
import random
from collections import Counter

import pytest
import requests

from tests.support.calls.api import claim_body, credentials, error_of, uuid_of
from tests.support.storage.racing import race

RACERS = 6
ROUNDS = 5


def statuses(responses):
    return Counter(response.status_code for response in responses)


def claiming(api, consumer, allocations, **fields):
    return functools.partial(api.claim, consumer, allocations, expect=None, **fields)


def balanced_usage(api, provider):
    """The provider's VCPU usage, once it is shown to be the sum of its allocations."""
    held = api.get(f"/resource_providers/{uuid_of(provider)}/allocations").json["allocations"]
    used = api.usages(provider).get("VCPU", 0)
    assert used == sum(each["resources"]["VCPU"] for each in held.values())
    return used


@pytest.mark.usefixtures("verified")
def test_one_claim_gets_the_last_unit(api):
    for host in map(str, range(ROUNDS)):
        api.provider(host, VCPU=1)

        answers = race(*(claiming(api, f"{host}/{n}", {host: {"VCPU": 1}}) for n in range(RACERS)))

        assert statuses(answers) == {204: 1, 409: RACERS - 1}
        codes = {error_of(each)["code"] for each in answers if each.status_code == 409}
        assert codes == {"placement.undefined_code"}
        assert balanced_usage(api, host) == 1


@pytest.mark.usefixtures("verified")
def test_worker_processes_give_out_exactly_the_capacity(api, server):
    api.provider("host", VCPU=17)
    url = server(workers=2)

    def claim_several(racer):
        return [
            requests.post(
                f"{url}/allocations",
                json={uuid_of(f"{racer}/{n}"): claim_body({"host": {"VCPU": 1}})},
                headers=credentials(),
                timeout=60,
            )
            for n in range(ROUNDS)
        ]

    answers = race(*(functools.partial(claim_several, racer) for racer in range(RACERS)))

    assert sum(map(statuses, answers), Counter()) == {204: 17, 409: RACERS * ROUNDS - 17}
    assert balanced_usage(api, "host") == 17


@pytest.mark.usefixtures("verified")
def test_one_write_wins_each_generation_of_a_consumer(api):
    hosts = [f"host{n}" for n in range(RACERS)]
    for host in hosts:
        api.provider(host, VCPU=1)

    for generation in (None, *range(1, ROUNDS)):
        calls = [claiming(api, "guest", {h: {"VCPU": 1}}, generation=generation) for h in hosts]
        answers = dict(zip(hosts, race(*calls), strict=True))

        (winner,) = [host for host in hosts if answers[host].status_code == 204]
        for host in set(hosts) - {winner}:
            assert "consumer generation conflict" in error_of(answers[host])["detail"]
        assert api.held_by("guest") == {winner: {"VCPU": 1}}
        assert sum(balanced_usage(api, host) for host in hosts) == 1


@pytest.mark.usefixtures("verified")
def test_claims_that_fit_are_never_refused_whatever_order_they_name_providers_in(api):
    hosts = ["a", "b", "c"]
    for host in hosts:
        api.provider(host, VCPU=RACERS * ROUNDS)
    rng = random.Random(0)

    for turn in range(ROUNDS):
        wanted = [{host: {"VCPU": 1} for host in rng.sample(hosts, 3)} for _ in range(RACERS)]
        answers = race(*(claiming(api, f"{turn}/{n}", each) for n, each in enumerate(wanted)))
        assert statuses(answers) == {204: RACERS}

    for host in hosts:
        assert balanced_usage(api, host) == RACERS * ROUNDS
        assert api.generation(host) == 1 + RACERS * ROUNDS


@pytest.mark.usefixtures("verified")
def test_racing_deletes_release_a_claim_once(api):
    api.provider("host", VCPU=8)
    api.claim("resident", {"host": {"VCPU": 5}})

    for _ in range(ROUNDS):
        api.claim("guest", {"host": {"VCPU": 1}})
        answers = race(*[lambda: api.delete(f"/allocations/{uuid_of('guest')}")] * RACERS)

        assert statuses(answers) == {204: 1, 404: RACERS - 1}
        assert balanced_usage(api, "host") == 5


@pytest.mark.parametrize(("part", "too_late"), [("", 400), ("/inventories", 409)])
@pytest.mark.usefixtures("verified")
def test_a_claim_and_the_removal_of_what_it_claims_never_both_succeed(api, part, too_late):
    for host in map(str, range(ROUNDS)):
        path = f"/resource_providers/{api.provider(host, VCPU=1)}{part}"

        claim, removal = race(
            claiming(api, f"guest{host}", {host: {"VCPU": 1}}), functools.partial(api.delete, path)
        )

        assert (claim.status_code, removal.status_code) in [(204, 409), (too_late, 204)]
        assert bool(api.held_by(f"guest{host}")) == (claim.status_code == 204)


@pytest.mark.usefixtures("verified")
def test_the_books_balance_after_claims_moves_releases_and_reparenting(api):
    hosts = ["a", "b", "c"]
    consumers = [f"guest{n}" for n in range(4)]
    api.provider("rack")
    for host in hosts:
        api.provider(host, VCPU=4)

    def churn(seed):
        rng = random.Random(seed)
        for _ in range(12):
            consumer, host, dice = rng.choice(consumers), rng.choice(hosts), rng.random()
            path = f"/allocations/{uuid_of(consumer)}"
            if dice < 0.2:
                assert api.delete(path).status_code in (204, 404)
            elif dice < 0.4:
                body = {"name": host, "parent_provider_uuid": rng.choice([None, uuid_of("rack")])}
                api.put(f"/resource_providers/{uuid_of(host)}", body, expect=200)
            else:
                wanted = {each: {"VCPU": rng.randint(1, 3)} for each in rng.sample(hosts, 2)}
                body = claim_body(wanted, api.get(path).json.get("consumer_generation"))
                assert api.put(path, body).status_code in (204, 409)

    race(*(functools.partial(churn, seed) for seed in range(RACERS)))

    held = [api.held_by(consumer) for consumer in consumers]
    used = {host: balanced_usage(api, host) for host in hosts}
    assert used == {h: sum(each[h]["VCPU"] for each in held if h in each) for h in hosts}
    assert max(used.values()) <= 4
    offered = {name for offer in api.offers("resources=VCPU:1") for name in offer}
    assert offered == {host for host in hosts if used[host] < 4}
