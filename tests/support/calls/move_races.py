"""Callers that move and resize beside claims, releases and expiry, through real servers."""

import contextlib
import functools
import itertools
import random
import threading
import uuid
from collections import Counter

from placement.client import Client, Conflict, NotFound
from placement.model.fleet.cpus import parse_cpu_list
from tests.support.calls.moves import sized
from tests.support.calls.scheduling import NUMA, SHARES
from tests.support.storage.racing import race

_PROJECT, _HOSTS, _RACK = "moving", [f"moving{number}" for number in range(3)], str(uuid.uuid4())
_STEPS = "move", "finish", "cancel", "resize", "expiry"
_MOST_ROUNDS_FOR_EACH_STEP = 2000


def _fleet():
    nodes = [
        {
            "name": f"$host:numa{number}",
            "traits": [NUMA],
            "inventories": {"PCPU": {"total": 4}},
            "cpus": {"cores": [[4 * number + each] for each in range(4)]},
        }
        for number in range(2)
    ]
    disk = {"name": "moving-disk", "traits": [SHARES], "inventories": {"DISK_GB": {"total": 99}}}
    trees = [{"hosts": ",".join(_HOSTS), "descendants": nodes}, disk]
    return {"trees": [each | {"aggregates": [_RACK]} for each in trees]}


def _consumer(name=None):
    return {"uuid": name or str(uuid.uuid4()), "project_id": _PROJECT, "user_id": "user"}


def _step(client, consumer, step, body=None):
    method, path = {"finish": ("POST", "move/finish"), "cancel": ("DELETE", "move")}.get(
        step, ("POST", step)
    )
    return client.request(method, f"/consumers/{consumer}/{path}", body)


class _Race:
    """A CPU is noted after it was given, and struck out before it is given up."""

    def __init__(self, clients, rounds):
        self._clients, self._rounds = clients, rounds
        self._holders, self._lock = {}, threading.Lock()
        self._contested = [str(uuid.uuid4()) for _ in range(2)]
        self._leases, self._has_failed = [], False
        self.done = Counter()

    def run(self):
        callers = [self.own, self.own, self.own, self.contest, self.contest, self.lease, self.watch]
        race(*map(functools.partial, itertools.repeat(self._repeat), callers, itertools.count()))

    def _repeat(self, caller, seed):
        chance = random.Random(seed)
        for number in range(self._rounds + _MOST_ROUNDS_FOR_EACH_STEP):
            if self._has_failed or (number >= self._rounds and all(map(self.done.get, _STEPS))):
                return
            try:
                caller(chance)
            except BaseException:
                self._has_failed = True
                raise

    def _call(self, chance, consumer, step, body=None):
        answer = _step(chance.choice(self._clients), consumer, step, body)
        self.done[step] += 1
        return answer and answer.get("placement")

    def _schedule(self, chance, consumer, **fields):
        body = {"groups": self._size(chance), "consumers": [_consumer(consumer)], **fields}
        return chance.choice(self._clients).schedule(body)["placements"][0]

    def _size(self, chance):
        return sized(PCPU=chance.randint(1, 4), DISK_GB=chance.randint(1, 3))

    def _note(self, consumer, *placements):
        """The consumer is sure of the CPUs of these placements, and of no others."""
        with self._lock:
            self._holders = {cpu: own for cpu, own in self._holders.items() if own != consumer}
            for each in placements:
                cpus = parse_cpu_list(each["cpus"]["app"])
                amounts = (own["resources"].get("PCPU", 0) for own in each["allocations"].values())
                assert len(cpus) == sum(amounts), each
                for cpu in cpus:
                    holder = self._holders.setdefault((each["host"]["name"], cpu), consumer)
                    assert holder == consumer, f"CPU {cpu} of {each} is held by {holder}"

    def own(self, chance):
        """A consumer that no one else touches, so that it holds just what it was told."""
        consumer = str(uuid.uuid4())
        try:
            place = self._schedule(chance, consumer)
        except Conflict:
            return
        for _ in range(3):
            self._note(consumer, place)
            with contextlib.suppress(Conflict):
                place = self._change(chance, consumer, place)
            held = chance.choice(self._clients).request("GET", f"/allocations/{consumer}")
            found = {name: own["resources"] for name, own in held["allocations"].items()}
            assert found == {name: own["resources"] for name, own in place["allocations"].items()}
        if chance.random() < 0.3:
            with contextlib.suppress(Conflict):
                self._note(consumer, place, self._call(chance, consumer, "move"))
        self._note(consumer)
        chance.choice(self._clients).delete_allocations(consumer)

    def _change(self, chance, consumer, old):
        if chance.random() < 0.3:
            self._note(consumer)
            return self._call(chance, consumer, "resize", {"groups": self._size(chance)})
        body = chance.choice([{}, {"groups": self._size(chance)}])
        new = self._call(chance, consumer, "move", body)
        self._note(consumer, old, new)
        step, kept = chance.choice([("finish", new), ("cancel", old)])
        self._note(consumer, kept)
        self._call(chance, consumer, step)
        return kept

    def contest(self, chance):
        """Any step at all, on a consumer that others take steps on too."""
        for _ in range(5):
            consumer = chance.choice([*self._contested, *self._leases[-1:]])
            step = chance.choice(["schedule", "release", "move", *_STEPS[:-1]])
            with contextlib.suppress(Conflict, NotFound):
                if step == "release" and consumer in self._contested:
                    chance.choice(self._clients).delete_allocations(consumer)
                elif step == "schedule" and consumer in self._contested:
                    self._schedule(chance, consumer)
                elif step in _STEPS:
                    body = {"groups": self._size(chance)} if step == "resize" else None
                    self._call(chance, consumer, step, body)

    def lease(self, chance):
        """One lease at a time moves to and fro until it runs out."""
        if self._leases:
            try:
                for step in "finish", "move":
                    with contextlib.suppress(Conflict):
                        self._call(chance, self._leases[-1], step)
                return
            except NotFound:
                self.done["expiry"] += 1
        with contextlib.suppress(Conflict):
            self._leases.append(self._schedule(chance, None, ttl=1)["consumer"])

    def watch(self, chance):
        for name, inventory in _inventories(chance.choice(self._clients)):
            assert 0 <= inventory["used"] <= inventory["capacity"], name


def _inventories(client):
    trees = client.request("GET", "/trees")["trees"]
    own = (
        each for tree in trees if tree["name"].startswith("moving") for each in tree["providers"]
    )
    return [(each["name"], inventory) for each in own for inventory in each["inventories"].values()]


def race_for_moves(urls, rounds):
    """Assert that nothing is overbooked, no CPU has two holders, and releases leave nothing."""
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(url, "admin")) for url in urls]
        first = clients[0]
        first.request("POST", "/fleet/apply", _fleet())
        first.set_quota(_PROJECT, {"PCPU": 1000, "DISK_GB": 1000})

        (running := _Race(clients, rounds)).run()

        assert running.done.keys() == set(_STEPS)
        for each in list(first.consumers(project_id=_PROJECT)):
            with contextlib.suppress(NotFound):
                first.delete_allocations(each["uuid"])
        everything = {
            "groups": sized(PCPU=8, DISK_GB=33),
            "consumers": [_consumer() for _ in _HOSTS],
        }
        placements = first.schedule(everything)["placements"]
        assert [each["cpus"] for each in placements] == [{"app": "0-7"}] * len(_HOSTS)
        assert first.get_quota(_PROJECT)["used"] == {"PCPU": 24, "DISK_GB": 99}


def race_for_a_host_of_a_gang(urls, rounds):
    """Assert that just one gets the spare host, of the members and a newcomer who all want it."""
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(url, "admin")) for url in urls]
        hosts, size = [f"ganged{number}" for number in range(4)], {"groups": sized(VGPU=1)}
        tree = {"hosts": ",".join(hosts), "inventories": {"VGPU": {"total": 9}}}
        clients[0].request("POST", "/fleet/apply", {"trees": [tree]})
        founding = size | {
            "affinity": "different-hosts",
            "consumers": [_consumer() for _ in range(3)],
        }
        founders = clients[0].schedule(founding)["placements"]
        host_of = {each["consumer"]: each["host"]["name"] for each in founders}

        def enter(client, consumer):
            with contextlib.suppress(Conflict):
                if consumer in host_of:
                    return _step(client, consumer, "move")["placement"]
                joining = size | {"gang": founders[0]["gang"], "consumers": [_consumer()]}
                return client.schedule(joining)["placements"][0]

        for number in range(rounds):
            (spare,) = set(hosts) - set(host_of.values())
            entrants = zip(itertools.cycle(clients), [*host_of, *[None] * (number % 2)])
            answers = race(*(functools.partial(enter, *each) for each in entrants))
            winners = [each for each in answers if each]
            assert [each["host"]["name"] for each in winners] == [spare]
            if (winner := winners[0]["consumer"]) in host_of:
                _step(clients[0], winner, "finish")
                host_of[winner] = spare
            else:
                clients[0].delete_allocations(winner)
