"""Preemptors that race each other, their victims and plain claims, through real servers."""

import contextlib
import random
import time
import uuid
from collections import Counter

from placement.client import Client, Conflict, NotFound, Retries
from tests.support.calls.api import claim_body
from tests.support.calls.moves import sized
from tests.support.storage.racing import race

_LENDER, _URGENT, _PLAIN = "lender", "urgent", "plain"
_HOSTS, _SIZE, _CLASS = [f"lending{number}" for number in range(4)], 4, "SRIOV_NET_VF"
_PATIENCE_SECONDS = 60


def _request(project, amount, count=1, **fields):
    consumers = [
        {"uuid": str(uuid.uuid4()), "project_id": project, "user_id": "user"} for _ in range(count)
    ]
    return {"groups": sized(**{_CLASS: amount}), "consumers": consumers, **fields}


def _uuids(request):
    return [each["uuid"] for each in request["consumers"]]


class _Round:
    """Each step is a race, after which the answers must agree with each other and the books."""

    def __init__(self, clients, seed):
        self._clients, self._chance = clients, random.Random(seed)
        self._gang, self._lent, self._holds = None, [], []
        self.done = Counter()

    def _ask(self, method, path, body=None):
        """Return a call, which gives the answer, or None for a refusal."""
        client = self._chance.choice(self._clients)

        def call():
            with contextlib.suppress(Conflict, NotFound):
                return client.request(method, path, body) or {}

        return call

    def _schedule(self, request):
        return self._ask("POST", "/schedule", request)

    def _release(self, consumer):
        return self._ask("DELETE", f"/allocations/{consumer}")

    def _consumers(self, project):
        return {each["uuid"]: each for each in self._clients[0].consumers(project_id=project)}

    def _inventories(self):
        trees = self._ask("GET", "/trees")()["trees"]
        own = (each for each in trees if each["name"] in _HOSTS)
        return {each["uuid"]: each["providers"][0]["inventories"][_CLASS] for each in own}

    def _grabs(self):
        host = self._chance.choice(sorted(self._inventories()))
        body = claim_body({host: {_CLASS: 1}}, project=_PLAIN)
        return self._ask("PUT", f"/allocations/{uuid.uuid4()}", body), self._schedule(
            _request(_PLAIN, 1)
        )

    def lend(self):
        """Leave one unit idle on each host."""
        lease = {"preemptible": True, "ttl": 600}
        requests = [
            _request(_LENDER, _SIZE - 1, 2, hosts=_HOSTS[:2], **lease),
            *(_request(_LENDER, n, hosts=[host], **lease) for host in _HOSTS[2:] for n in (1, 2)),
        ]
        answers = [self._schedule(each)() for each in requests]
        assert all(answers)
        self._gang = answers[0]["placements"][0]["gang"]
        self._lent = [own for each in requests for own in _uuids(each)]

    def preempt(self):
        chance = self._chance
        sizes = [(chance.randint(3, _SIZE), count) for count in (1, 1, 2)]
        requests = [_request(_URGENT, *each, preempt=True) for each in sizes]
        renewals = [(e, {"ttl": chance.randint(700, 3000)}) for e in chance.sample(self._lent, 3)]
        joining = _request(_LENDER, 1, gang=self._gang, preemptible=True, ttl=3600)

        answers = race(
            *(self._schedule(each) for each in requests * 2),
            *(self._ask("POST", f"/consumers/{own}/renew", body) for own, body in renewals),
            self._schedule(joining),
            self._release(chance.choice(self._lent)),
            chance.choice(self._grabs()),
        )

        lent = self._consumers(_LENDER)
        renewed = {each["uuid"]: each["expires_at"] for each in answers[6:9] if each}
        for request, *both in zip(requests, answers[:3], answers[3:6], strict=True):
            # One of the two may have come before the room, or the victim, that the other found.
            if held := [each for each in both if each and "ready_at" in each]:
                assert held[0] == held[-1]
                self._holds.append((request, held[0]))
        victims = [own for _, held in self._holds for own in held["victims"]]
        assert len(victims) == len(set(victims))
        assert {own for own, each in lent.items() if each["notice"]} == lent.keys() & victims
        for _, held in self._holds:
            ends = {own: each["expires_at"] for own, each in lent.items()} | renewed
            assert all(ends[own] <= held["ready_at"] for own in ends.keys() & held["victims"])
        assert len({bool(each["notice"]) for each in lent.values() if each["gang"]}) == 1
        self.done["held"] += len(self._holds)

    def hand_over(self):
        """No hold loses its room, though others grab all that they can as the victims leave."""
        leaving = [own for _, held in self._holds for own in held["victims"]]
        polls = [self._schedule(request) for request, _ in self._holds]

        answers = race(*polls, *map(self._release, leaving), *self._grabs(), *self._grabs())

        assert all(answers[: len(polls)])
        while self._schedule(_request(_PLAIN, 1))():
            pass
        claims = [self._schedule(request) for request, _ in self._holds]
        for answer in race(*claims[1:], *claims[1:], *self._grabs())[:-2]:
            assert answer["placements"]
            self.done["claimed"] += 1
        if claims:  # which may be cancelled, or released, as it claims
            race(claims[0], self._release(_uuids(self._holds[0][0])[0]))
        for each in self._inventories().values():
            assert each["used"] + each["booked"] <= _SIZE

    def clear(self):
        waiting = [own for request, _ in self._holds for own in _uuids(request)]
        living = [own for each in (_LENDER, _URGENT, _PLAIN) for own in self._consumers(each)]
        for own in living + waiting:
            self._release(own)()
        assert {(e["used"], e["booked"]) for e in self._inventories().values()} == {(0, 0)}

    def outlast(self):
        """The sweepers, the waiters and plain claims all meet leases as they run out."""
        lease = {"preemptible": True, "ttl": 1}
        requests = [_request(_URGENT, _SIZE, hosts=[host], preempt=True) for host in _HOSTS[:2]]
        for request in requests:
            assert self._schedule(_request(_LENDER, _SIZE, hosts=request["hosts"], **lease))()
            assert self._schedule(request)()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            rival = self._schedule(_request(_PLAIN, 1, hosts=_HOSTS[:2]))
            *answers, grabbed = race(*map(self._schedule, requests), rival)
            assert all(answers) and not grabbed and time.monotonic() < deadline
            if all("placements" in each for each in answers):
                return


def race_for_preemption(urls, rounds):
    """Assert that no victim is shared or outlasts `ready_at`, and that each hold gets its room."""
    with contextlib.ExitStack() as stack:
        once = Retries(attempts=1)  # so that no 5xx is hidden
        clients = [stack.enter_context(Client(url, "admin", retries=once)) for url in urls]
        tree = {"hosts": ",".join(_HOSTS), "inventories": {_CLASS: {"total": _SIZE}}}
        clients[0].request("POST", "/fleet/apply", {"trees": [tree]})
        for project in _LENDER, _URGENT:
            bounds = {"limits": {_CLASS: 10**6}, "borrow": {_CLASS: 10**6}}
            clients[0].request("PUT", f"/quotas/{project}", bounds)
        done = Counter()

        for seed in range(rounds):
            own = _Round(clients, seed)
            if seed % 20 == 0:
                own.outlast()
                own.clear()
            for step in own.lend, own.preempt, own.hand_over, own.clear:
                step()
            done += own.done

        assert done["held"] >= rounds and done["claimed"], done
