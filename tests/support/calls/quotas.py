"""Schedulers that race for one project's quota, through real servers."""

import contextlib
import itertools
import uuid

from placement.client import Client, QuotaExceeded
from tests.support.storage.racing import race

SCHEDULERS, LIMIT, CLASS = 16, 75, "VGPU"


def race_for_a_quota(urls):
    """Assert that the schedulers fill a quota exactly, which is set while they already claim.

    Each takes three units at a time until it is refused, and some release one claim on the way.
    """
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(url, "admin")) for url in urls]
        for number in range(8):
            host = clients[0].create_provider(f"quota-host{number}")["uuid"]
            clients[0].set_inventories(host, {CLASS: {"total": 1000}}, 0)
        is_set = []

        def claim(client):
            consumer = {"uuid": str(uuid.uuid4()), "project_id": "racing", "user_id": "user"}
            client.schedule({"groups": {"job": {"resources": {CLASS: 3}}}, "consumers": [consumer]})
            return consumer["uuid"]

        def scheduler(number, client):
            def run():
                if not number:
                    client.delete_allocations(claim(client))
                    is_set.append(client.set_quota("racing", {CLASS: LIMIT}))
                while not is_set:
                    with contextlib.suppress(QuotaExceeded):
                        client.delete_allocations(claim(client))
                held = []
                with contextlib.suppress(QuotaExceeded):
                    while True:
                        held.append(claim(client))
                        assert client.get_quota("racing")["used"][CLASS] <= LIMIT
                        if len(held) == 2 and number % 2:
                            client.delete_allocations(held[0])
                return len(held) - (len(held) >= 2 and number % 2)

            return run

        counts = race(*map(scheduler, range(SCHEDULERS), itertools.cycle(clients)))

        assert 3 * sum(counts) == LIMIT
        for client in clients:
            assert client.get_quota("racing")["used"] == {CLASS: LIMIT}
            assert client.get_usages("racing", consumer_type="all")["all"][CLASS] == LIMIT
