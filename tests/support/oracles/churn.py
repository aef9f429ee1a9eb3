"""Clients that race over a small fleet by every kind of write, and note what they were told."""

import contextlib
import itertools
import random
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import urllib3

from placement.model.descriptions.applying import uuid_of
from placement.model.fleet.cpus import parse_cpu_list
from placement.service import verify
from tests.support.calls.api import claim_body, credentials
from tests.support.calls.scheduling import NUMA, SHARES, schedule_body

HOSTS = [f"h{n}" for n in range(3)]
NODES = [f"{host}:numa{n}" for host in HOSTS for n in range(2)]
UNKNOWN, UNSENT = "outcome unknown", "nothing changed"
_CLIENTS, _MOST_HELD, _PATIENCE_SECONDS = 8, 3, 120


def _node(number):
    first = 4 * number
    return {
        "name": f"numa{number}",
        "traits": [NUMA],
        "inventories": {"PCPU": {"total": 4}},
        "cpus": {"cores": [[first, first + 1], [first + 2, first + 3]]},
    }


def _flat(name, resource_class, total, **more):
    return {"name": name, "inventories": {resource_class: {"total": total}}, **more}


_RACK = {"aggregates": [uuid_of("rack")]}
_DOOMED = _flat("doomed", "VCPU", 4, descendants=[_flat("doomed:gpu", "PGPU", 2)], **_RACK)
_FLEET = [
    {"hosts": ",".join(HOSTS), "descendants": [_node(0), _node(1)], **_RACK},
    _flat("disk", "DISK_GB", 30, traits=[SHARES], **_RACK),
    _flat("card", "FPGA_CONTEXT", 2),
    _flat("left", "VGPU", 3, descendants=[{"name": "right"}]),
    _DOOMED,
]


class Answer(NamedTuple):
    status: int | str
    body: Any = None


class Churn:
    """`urls` are API servers on one database. A client reads each write back from any one."""

    def __init__(self, urls):
        self._urls, self._http = urls, urllib3.PoolManager(maxsize=_CLIENTS + 1, retries=False)
        self._lock = threading.Lock()
        self._possible = {}  # for some consumers, together: each state that they may be in
        self._cpu_holders = {}
        self._rounds = itertools.count()
        self.outcomes = Counter()  # by action and status
        self.faults = []
        self.ask("POST", "/fleet/apply", {"trees": _FLEET}, expect=200)

    def ask(self, method, path, body=None, *, url=None, expect=None):
        url = url or random.choice(self._urls)
        try:
            response = self._http.request(
                method, url + path, json=body, headers=credentials(), timeout=_PATIENCE_SECONDS
            )
            answer = Answer(response.status, response.json() if response.data else None)
        except urllib3.exceptions.HTTPError:
            answer = Answer(UNKNOWN)
        if answer.status == 503:
            assert response.headers["Retry-After"]
            answer = Answer(UNSENT if "Nothing was" in response.data.decode() else UNKNOWN)
        assert expect in (None, answer.status), (method, path, answer)
        return answer

    @contextlib.contextmanager
    def running(self):
        stop = threading.Event()
        with ThreadPoolExecutor(_CLIENTS) as threads:
            clients = [_Client(self, next(self._rounds)) for _ in range(_CLIENTS)]
            self._running = [threads.submit(client.run, stop) for client in clients]
            try:
                yield
            finally:
                stop.set()
        for each in self._running:
            each.result()

    def wait_for_writes(self, count):
        """Until that many more have been acknowledged."""
        deadline, goal = time.monotonic() + _PATIENCE_SECONDS, self.count(200, 204) + count
        while self.count(200, 204) < goal and not any(each.done() for each in self._running):
            assert time.monotonic() < deadline, self.outcomes
            time.sleep(0.02)

    def count(self, *statuses):
        with self._lock:
            return sum(n for (_, status), n in self.outcomes.items() if status in statuses)

    def summary(self):
        return (
            f"{self.count(200, 204)} writes acknowledged, {self.count(400, 404, 409)} refused, "
            f"{self.count(UNSENT)} met an outage and {self.count(UNKNOWN)} had an unknown outcome"
        )

    def write(self, action, expected, *request):
        answer = self.ask(*request)
        with self._lock:
            self.outcomes[action, answer.status] += 1
        if answer.status not in (*expected, UNKNOWN, UNSENT):
            self.faults.append(f"{action} gave {answer}")
        return answer

    def note(self, consumers, *states):
        """Each state has every consumer's allocations, or is None for any that all of them hold."""
        for each in consumers:
            self._possible.pop((each,), None)
        self._possible[consumers] = states
        if len(states) == 1:
            self._compare(consumers)

    def take_cpus(self, consumer, host, cpus):
        for cpu in cpus:
            if (holder := self._cpu_holders.setdefault((host, cpu), consumer)) != consumer:
                self.faults.append(f"CPU {cpu} of {host} went to {consumer} and {holder}")

    def give_up_cpus(self, consumer):
        for place, holder in self._cpu_holders.copy().items():
            if holder == consumer:
                del self._cpu_holders[place]

    def look_for_overbooking(self, url=None):
        answer = self.ask("GET", "/trees", url=url)
        for tree in answer.body["trees"] if answer.status == 200 else ():
            for provider in tree["providers"]:
                for name, each in provider["inventories"].items():
                    if not 0 <= each["used"] <= each["capacity"]:
                        self.faults.append(f"{provider['name']} has {each} of {name}")

    def check(self, database, url=None):
        """All that was acknowledged is there, nothing else is, and the books balance."""
        url = url or self._urls[0]
        self.ask("GET", "/healthcheck", url=url, expect=200)
        for consumers in self._possible:
            assert self._compare(consumers, url)
        self.look_for_overbooking(url)
        assert self.faults == []
        assert database.read(verify.find_differences) == []

    def _compare(self, consumers, url=None):
        answers = [self.ask("GET", f"/allocations/{each}", url=url) for each in consumers]
        if any(answer.status != 200 for answer in answers):
            return False
        found, possible = [_amounts(answer.body) for answer in answers], self._possible[consumers]
        if found not in possible and not (None in possible and all(found)):
            self.faults.append(f"{consumers} hold {found}, and not one of {possible}")
        return True


def _amounts(body):
    return {provider: each["resources"] for provider, each in body["allocations"].items()}


def _claim(allocations):
    return claim_body({uuid_of(name): amounts for name, amounts in allocations.items()})


def _new_consumer():
    return str(uuid.uuid4())


class _Client:
    """It leaves a consumer alone once a write to it has had an unknown outcome."""

    def __init__(self, churn, seed):
        self._churn, self._random = churn, random.Random(seed)
        self._held = {}

    def run(self, stop):
        often = [self.claim, self.schedule, self.release, self.migrate]
        seldom = [self.lease, self.move_card, self.reshape, self.retire, self.claim_the_unsteady]
        actions = [*often, *often, *seldom, self._churn.look_for_overbooking]
        while not stop.is_set():
            (self.release if len(self._held) > _MOST_HELD else self._random.choice(actions))()
        for _ in list(self._held):
            self.release()

    def claim(self):
        cpus = {self._random.choice(NODES): {"PCPU": self._random.randint(1, 3)}}
        card = {"card": {"FPGA_CONTEXT": 1}} if self._random.random() < 0.3 else {}
        consumer, body = _new_consumer(), _claim(cpus | card | {"disk": {"DISK_GB": 1}})
        answer = self._churn.write("claim", (204, 409), "PUT", f"/allocations/{consumer}", body)
        self._settle(answer, {consumer: {}}, [_amounts(body)])

    def schedule(self):
        gang = [_new_consumer() for _ in range(self._random.randint(1, 3))]
        body = schedule_body({"PCPU": 2, "DISK_GB": 1}, gang, topology_policy="best-effort")
        answer = self._churn.write("schedule", (200, 409), "POST", "/schedule", body)
        placements = answer.body["placements"] if answer.status == 200 else []
        for each in placements:
            cpus = parse_cpu_list(each["cpus"]["app"])
            self._churn.take_cpus(each["consumer"], each["host"]["name"], cpus)
        self._settle(answer, {each: {} for each in gang}, list(map(_amounts, placements)) or None)

    def release(self):
        if self._held:
            consumer, amounts = self._let_go()
            answer = self._churn.write("release", (204,), "DELETE", f"/allocations/{consumer}")
            self._settle(answer, {consumer: amounts}, [{}])

    def migrate(self):
        """Another consumer takes over, in one write."""
        if self._held:
            (old, amounts), new = self._let_go(), _new_consumer()
            body = {old: claim_body({}, generation=1), new: claim_body(amounts)}
            answer = self._churn.write("migrate", (204,), "POST", "/allocations", body)
            self._settle(answer, {old: amounts, new: {}}, [{}, amounts])

    def lease(self):
        consumer = _new_consumer()
        body = schedule_body({"PCPU": 1}, [consumer], ttl=1)
        if self._churn.write("lease", (200, 409), "POST", "/schedule", body).status == 200:
            self._churn.write("renew", (200, 404), "POST", f"/consumers/{consumer}/renew")

    def move_card(self):
        parent = self._random.choice([None, *map(uuid_of, NODES)])
        body = {"name": "card", "parent_provider_uuid": parent}
        self._churn.write("move", (200,), "PUT", f"/resource_providers/{uuid_of('card')}", body)

    def claim_the_unsteady(self):
        """What a reshape moves, or a retirement takes away."""
        name, amounts = self._random.choice(
            [("left", {"VGPU": 1}), ("right", {"VGPU": 1}), ("doomed:gpu", {"PGPU": 1})]
        )
        path, body = f"/allocations/{_new_consumer()}", _claim({name: amounts})
        self._churn.write("claim the unsteady", (204, 400, 409), "PUT", path, body)

    def reshape(self):
        """The inventory changes sides with all that is allocated from it, less one consumer."""
        tree = self._churn.ask("GET", "/trees?name=left")
        if tree.status != 200:
            return
        target, source = sorted(
            tree.body["trees"][0]["providers"], key=lambda p: len(p["inventories"])
        )
        held = self._churn.ask("GET", f"/resource_providers/{source['uuid']}/allocations")
        if held.status != 200:
            return
        body = {
            "inventories": {
                each["uuid"]: {
                    "resource_provider_generation": each["generation"],
                    "inventories": new,
                }
                for each, new in ((source, {}), (target, {"VGPU": {"total": 3}}))
            },
            "allocations": {
                consumer: claim_body(
                    {target["uuid"]: share["resources"]} if at else {}, share["consumer_generation"]
                )
                for at, (consumer, share) in enumerate(held.body["allocations"].items())
            },
        }
        self._churn.write("reshape", (204, 409), "POST", "/reshaper", body)

    def retire(self):
        force = self._random.choice(["true", "false"])
        path = f"/trees/{uuid_of('doomed')}?force={force}"
        self._churn.write("retire", (200, 404, 409), "DELETE", path)
        self._churn.write("rebuild", (200,), "POST", "/fleet/apply", {"trees": [_DOOMED]})

    def _let_go(self):
        consumer = self._random.choice(list(self._held))
        self._churn.give_up_cpus(consumer)
        return consumer, self._held.pop(consumer)

    def _settle(self, answer, before, after):
        if answer.status == UNKNOWN:
            self._churn.note(tuple(before), list(before.values()), after)
            return
        now = after if answer.status in (200, 204) else before.values()
        for consumer, amounts in zip(before, now, strict=True):
            self._churn.note((consumer,), [amounts])
            if amounts:
                self._held[consumer] = amounts
