"""Concurrent claims of one caller, which one transaction places and commits."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import pytest
import sqlalchemy as sa

from placement.model.errors import Unavailable
from placement.service.consumer_side.operations import schedule as service
from placement.service.consumer_side.placing import group_commit
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import (
    NO_FIT,
    NUMA,
    SHARES,
    hosts_of,
    numa_host,
    schedule,
    schedule_body,
)
from tests.support.storage.racing import holding_tree, needs_row_locks, race

pytestmark = pytest.mark.usefixtures("verified")

CPU = {"VCPU": 1}
BLOCKER = {"CUSTOM_GATE": 1}


@pytest.fixture
def in_one_batch(api, monkeypatch):
    """Return a function that posts bodies while another claim is under way, and gives the answers.

    They arrive in order. `meanwhile` runs once their batch has first chosen a host.
    """
    api.provider("gate", CUSTOM_GATE=100)
    monkeypatch.setattr(group_commit, "_PATIENCE_SECONDS", 60)
    monkeypatch.setattr(group_commit, "BATCH_SECONDS", 60)
    monkeypatch.setattr(group_commit, "_BUSY", 0)
    choose, waiting = service.choose, api.app._group_commit._waiting

    def post(*bodies, meanwhile=None):
        has_begun, may_end, rivals = threading.Event(), threading.Event(), [meanwhile]

        def choose_slowly(fleet, request, *others, **options):
            outcome = choose(fleet, request, *others, **options)
            if request.totals == BLOCKER:
                has_begun.set()
                may_end.wait()
            elif rivals and (rival := rivals.pop()):
                rival()
            return outcome

        monkeypatch.setattr(service, "choose", choose_slowly)
        with ThreadPoolExecutor(1 + len(bodies)) as threads:
            answers = [threads.submit(schedule, api, BLOCKER, ["blocker"])]
            has_begun.wait()
            for body in bodies:
                answers.append(threads.submit(api.post, "/schedule", body))
                while sum(map(len, [*waiting.values()])) < len(answers) - 1:
                    time.sleep(0.001)
            may_end.set()
        api.delete(f"/allocations/{uuid_of('blocker')}", expect=204)
        return [each.result() for each in answers][1:]

    return post


def pods(count, resources=CPU, **fields):
    return [schedule_body(resources, [f"pod{number}"], **fields) for number in range(count)]


def hosts_in(answers):
    """Each answer's host, or else its error's code."""
    return [
        hosts_of(each.json["placements"])[0] if each.status_code == 200 else error_of(each)["code"]
        for each in answers
    ]


def test_waiting_claims_share_one_commit(api, database, in_one_batch):
    for number in range(4):
        api.provider(f"host{number}", VCPU=8)
    commits = []
    sa.event.listen(database.writer, "commit", listener := lambda _: commits.append(None))
    try:
        answers = in_one_batch(*pods(4, strategy="spread"))
    finally:
        sa.event.remove(database.writer, "commit", listener)

    assert hosts_in(answers) == ["host0", "host1", "host2", "host3"]
    assert len(commits) == 3  # with the claim and the release of the blocker
    assert [each.json["placements"][0]["gang"] for each in answers] == [None] * 4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("strategy", ["spread", "pack"])
def test_a_batch_gets_what_its_claims_would_get_in_turn(api, in_one_batch, strategy, seed):
    rng = random.Random(seed)
    api.provider("disk", traits=[SHARES], aggregates=["san"], DISK_GB=5)
    for number in range(4):
        numa_host(api, f"host{number}", [rng.randint(2, 8), rng.randint(0, 8)], total=8)
        api.replace(f"host{number}", "aggregates", [uuid_of("san")])
    fields = {"strategy": strategy, "topology_policy": "single-numa-node"}
    asked = [{"PCPU": rng.randint(1, 4), **rng.choice([{}, {"DISK_GB": 2}])} for _ in range(6)]
    bodies = [schedule_body(each, [f"pod{at}"], **fields) for at, each in enumerate(asked)]

    def outcome(answers):
        found = [each.json.get("placements") or each.status_code for each in answers]
        for at in range(len(bodies)):
            api.delete(f"/allocations/{uuid_of(f'pod{at}')}")
        return found

    assert outcome(in_one_batch(*bodies)) == outcome([api.post("/schedule", e) for e in bodies])


def test_tight_fills_one_host_before_the_next(api, in_one_batch):
    for number in range(3):
        api.provider(f"host{number}", VCPU=4)

    assert hosts_in(in_one_batch(*pods(6))) == ["host0"] * 4 + ["host1"] * 2


def test_each_claim_gets_cpus_and_a_lease_of_its_own(api, in_one_batch):
    api.provider("host", PCPU=4)
    cores = {"cores": [[0], [1], [2], [3]]}
    api.put(f"/resource_providers/{uuid_of('host')}/cpus", cores, expect=200)
    leased, plain = pods(2, {"PCPU": 2})

    answers = in_one_batch(leased | {"ttl": 60}, plain)

    assert sorted(each.json["placements"][0]["cpus"]["app"] for each in answers) == ["0-1", "2-3"]
    shown = [api.get(f"/consumers/{uuid_of(name)}", expect=200).json for name in ("pod0", "pod1")]
    assert [each["ttl"] for each in shown] == [60, None]


def test_a_claim_that_does_not_fit_is_refused_alone(api, in_one_batch):
    api.provider("host", VCPU=3)
    bodies = [schedule_body({"VCPU": n}, [f"pod{at}"]) for at, n in enumerate([2, 2, 1])]

    answers = in_one_batch(*bodies)

    assert hosts_in(answers) == ["host", NO_FIT, "host"]
    assert error_of(answers[1])["explanation"]["ever_fits"] is True


def test_an_unknown_name_fails_only_its_own_claim(api, in_one_batch):
    api.provider("host", VCPU=3)
    odd = [
        schedule_body(CPU, ["odd"], required=["CUSTOM_NONE"]),
        schedule_body(CPU, ["a"], pool="x"),
    ]

    for body in odd:
        answers = in_one_batch(body, *pods(2))

        assert [each.status_code for each in answers] == [400, 200, 200]
        for name in ("pod0", "pod1"):
            api.delete(f"/allocations/{uuid_of(name)}", expect=204)


def test_a_consumer_that_is_asked_for_again_is_claimed_once(api, in_one_batch):
    api.provider("host", VCPU=8)
    (body,), other = pods(1), schedule_body({"VCPU": 2}, ["pod0"])

    first, repeat, different = in_one_batch(body, body, other)
    replay, new = in_one_batch(*pods(2))

    assert first.json == repeat.json == replay.json
    assert (different.status_code, new.status_code) == (409, 200)
    assert api.usages("host") == {"VCPU": 2}


def test_a_refused_claim_does_not_get_the_place_of_another_with_its_uuid(api, in_one_batch):
    api.provider("host", VCPU=8)
    (body,), too_large = pods(1), schedule_body({"VCPU": 9}, ["pod0"])

    answers = in_one_batch(too_large, body)

    assert [each.status_code for each in answers] == [409, 200]


@needs_row_locks
def test_a_claim_is_not_held_up_by_anothers_locked_host(api, database, in_one_batch, monkeypatch):
    monkeypatch.setattr(group_commit, "BATCH_SECONDS", 0.1)
    for name in ("held", "free"):
        api.provider(name, VCPU=8)
    bodies = [schedule_body(CPU, [f"on {name}"], hosts=[name]) for name in ("held", "free")]

    with ThreadPoolExecutor(1) as thread, holding_tree(database, "held"):
        answers = thread.submit(in_one_batch, *bodies)
        while api.usages("free") == {"VCPU": 0}:
            assert not answers.done()
            time.sleep(0.01)

    assert hosts_in(answers.result()) == ["held", "free"]


def test_a_batch_whose_time_is_up_leaves_each_claim_its_own_deadline(
    api, in_one_batch, monkeypatch
):
    monkeypatch.setattr(group_commit, "BATCH_SECONDS", 0.05)
    api.provider("host", VCPU=8)
    batches = mock.Mock(wraps=service.schedule_batch)
    monkeypatch.setattr(service, "schedule_batch", batches)

    answers = in_one_batch(*pods(3), meanwhile=partial(time.sleep, 0.06))

    assert hosts_in(answers) == ["host"] * 3
    assert batches.call_count == 1


def test_a_quota_admits_as_many_as_it_has_room_for(api, in_one_batch):
    api.provider("host", VCPU=8)
    api.put("/quotas/project", {"limits": {"VCPU": 2}}, expect=200)

    answers = in_one_batch(*pods(4))

    assert sorted(hosts_in(answers)) == ["host"] * 2 + ["placement.quota.exceeded"] * 2


def test_each_claim_of_a_batch_obeys_the_bound_of_its_kind(api, in_one_batch, monkeypatch):
    api.provider("host", VCPU=8, PGPU=8)
    bounds = {"limits": {"VCPU": 0, "PGPU": 1}, "borrow": {"VCPU": 1, "PGPU": 0}}
    api.put("/quotas/project", bounds, expect=200)
    alone = mock.Mock(wraps=service.schedule)
    monkeypatch.setattr(service, "schedule", alone)
    spot = {"preemptible": True, "ttl": 60}
    asked = [(CPU, spot), (CPU, {}), ({"PGPU": 1}, spot), ({"PGPU": 1}, {})]

    answers = in_one_batch(*(schedule_body(e, [f"job{n}"], **f) for n, (e, f) in enumerate(asked)))

    assert hosts_in(answers) == ["host", *["placement.quota.exceeded"] * 2, "host"]
    ran_alone = {each.args[1].consumers[0].uuid for each in alone.call_args_list}
    assert ran_alone - {uuid_of("blocker")} == {uuid_of("job1"), uuid_of("job2")}


def test_later_claims_see_what_a_rival_has_left_of_a_locked_host(api, in_one_batch):
    for number in range(2):
        api.provider(f"host{number}", VCPU=5)
    api.claim("first", {"host0": CPU})
    rival = partial(api.claim, "rival", {"host0": {"VCPU": 2}})

    answers = in_one_batch(*pods(3, strategy="pack"), meanwhile=rival)

    assert hosts_in(answers) == ["host0", "host0", "host1"]


def test_no_later_claim_gets_a_node_that_was_disabled_before_the_lock(api, in_one_batch):
    api.provider("host")
    api.provider("cpus", "host", [NUMA], VCPU=8)
    api.provider("gpus", "host", [NUMA], PGPU=1)
    bodies = [*pods(1, strategy="pack"), schedule_body({"PGPU": 1}, ["job"], strategy="pack")]

    answers = in_one_batch(*bodies, meanwhile=partial(api.set_enabled, "gpus", False))

    assert hosts_in(answers) == ["host", NO_FIT]


def test_many_claims_at_once_take_exactly_the_room_there_is(api):
    for number in range(3):
        api.provider(f"host{number}", VCPU=4)

    answers = race(*(partial(api.post, "/schedule", each) for each in pods(16)))

    assert sorted(hosts_in(answers)) == sorted(["host0", "host1", "host2", NO_FIT] * 4)


class Blocked:
    """A GroupCommit in which the caller "slow" has a claim under way."""

    def __init__(self):
        self.group, self._threads = group_commit.GroupCommit(), ThreadPoolExecutor(4)

    def __enter__(self):
        has_begun, self.may_end = threading.Event(), threading.Event()
        self.submit("slow", lambda: (has_begun.set(), self.may_end.wait()))
        has_begun.wait()
        return self

    def __exit__(self, *_):
        self.may_end.set()
        self._threads.shutdown()

    def submit(self, caller, alone, together=None):
        return self._threads.submit(self.group.run, caller, "request", alone, together)


def test_another_caller_does_not_wait(monkeypatch):
    monkeypatch.setattr(group_commit, "_PATIENCE_SECONDS", 600)
    with Blocked() as blocked:
        assert blocked.submit("other", lambda: "placed").result(60) == "placed"


def test_a_claim_does_not_wait_for_the_end_of_a_slow_one():
    with Blocked() as blocked:
        assert blocked.submit("slow", lambda: "placed").result(60) == "placed"


def test_no_claim_waits_in_a_worker_that_mostly_waits_for_its_database(monkeypatch):
    monkeypatch.setattr(group_commit, "_PATIENCE_SECONDS", 600)
    blocked = Blocked()
    for _ in range(20):
        blocked.submit("slow", partial(time.sleep, 0.01)).result()

    with blocked:
        assert blocked.submit("slow", lambda: "placed").result(60) == "placed"


def test_a_commit_whose_outcome_is_unknown_is_not_repeated_alone(monkeypatch):
    monkeypatch.setattr(group_commit, "_PATIENCE_SECONDS", 600)

    def together(_requests):
        raise Unavailable("lost")

    with Blocked() as blocked:
        answers = [blocked.submit("slow", lambda: "again", together) for _ in range(2)]
        while len(blocked.group._waiting.get("slow", ())) < len(answers):
            time.sleep(0.001)

    assert [str(each.exception()) for each in answers] == ["lost", "lost"]
    assert (blocked.group._waiting, blocked.group._leaders) == ({}, {})
