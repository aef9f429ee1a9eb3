"""Preemptors that race each other, their victims, the sweeper and plain claims."""

import functools
from collections import Counter

import pytest

from placement.service.consumer_side.ledger import expiry
from placement.service.consumer_side.search.preemption import finding
from tests.support.calls.api import claim_body, uuid_of
from tests.support.calls.preemption import TTL, lend, let_time_pass, preempt, release, uuids
from tests.support.calls.preemption_races import race_for_preemption
from tests.support.calls.scheduling import schedule_body
from tests.support.oracles.effort import EFFORT
from tests.support.storage.racing import overtake, race

pytestmark = pytest.mark.usefixtures("verified")


def scheduling(amount, *names, **fields):
    return "POST", "/schedule", schedule_body({"VCPU": amount}, names, **fields)


def putting(name, amount, generation=None):
    body = claim_body({"host": {"VCPU": amount}}, generation)
    return "PUT", f"/allocations/{uuid_of(name)}", body


CALLS = {
    "preempt": scheduling(12, "urgent", preempt=True),
    "rival": scheduling(12, "rival", preempt=True),
    "other request": scheduling(11, "urgent", preempt=True),
    "renew": ("POST", f"/consumers/{uuid_of('victim')}/renew", {"ttl": 2 * TTL}),
    "release": ("DELETE", f"/allocations/{uuid_of('victim')}"),
    "cancel": ("DELETE", f"/allocations/{uuid_of('urgent')}"),
    "claim": scheduling(5, "plain"),
    "put": putting("nova", 5),
    "grow": putting("victim", 13, generation=1),
}
HELD, READY = ["preempt"], ["preempt", "release"]
# The calls so far, the one that commits first, the one that starts just before that, the second's
# status, and the VCPU that are then in use and set aside.
OVERTAKEN = [
    ([], "preempt", "preempt", 202, (8, 4)),
    ([], "preempt", "rival", 409, (8, 4)),
    ([], "preempt", "other request", 409, (8, 4)),
    ([], "preempt", "renew", 409, (8, 4)),
    ([], "preempt", "release", 204, (0, 12)),
    ([], "preempt", "claim", 409, (8, 4)),
    ([], "preempt", "put", 409, (8, 4)),
    ([], "preempt", "grow", 409, (8, 4)),
    ([], "release", "preempt", 200, (12, 0)),
    ([], "claim", "preempt", 409, (13, 0)),
    ([], "put", "preempt", 409, (13, 0)),
    ([], "grow", "preempt", 202, (13, 0)),
    (HELD, "release", "claim", 409, (0, 12)),
    (HELD, "release", "put", 409, (0, 12)),
    (HELD, "release", "cancel", 204, (0, 0)),
    (HELD, "cancel", "release", 204, (0, 0)),
    (HELD, "cancel", "cancel", 404, (8, 0)),
    (READY, "preempt", "preempt", 200, (12, 0)),
    (READY, "preempt", "cancel", 204, (0, 0)),
    (READY, "preempt", "put", 409, (12, 0)),
    (READY, "cancel", "preempt", 200, (12, 0)),
]


@pytest.fixture
def fleet(api):
    """Of 16 VCPU, `victim` has 8."""
    api.provider("host", VCPU=16)
    api.put("/quotas/project", {"limits": {"VCPU": 99}, "borrow": {"VCPU": 99}}, expect=200)
    lend(api, {"VCPU": 8}, "victim")
    return api


def call(api, what):
    return functools.partial(api.request, *(CALLS[what] if isinstance(what, str) else what))


def taken(api):
    """The VCPU that are in use, and those that are set aside."""
    trees = api.get("/trees").json["trees"]
    found = [tree["providers"][0]["inventories"]["VCPU"] for tree in trees]
    return sum(each["used"] for each in found), sum(each["booked"] for each in found)


def under_notice(api):
    """When each one's lease ends, by uuid."""
    consumers = api.get("/consumers").json["consumers"]
    return {each["uuid"]: each["expires_at"] for each in consumers if each["notice"]}


def statuses(answers):
    return Counter(each.status_code for each in answers)


@pytest.fixture
def after_the_search(monkeypatch):
    """Calls put in this list commit when a preemptor has chosen, and has locked nothing yet."""
    calls, find = [], finding.find

    def find_and_be_overtaken(*arguments):
        found = find(*arguments)
        if calls:
            (answer,) = race(calls.pop())
            assert answer.status_code < 300, answer.text
        return found

    monkeypatch.setattr(finding, "find", find_and_be_overtaken)
    return calls


def lend_hosts(api, count):
    for number in range(count):
        api.provider(f"host{number}", VCPU=4)
        lend(api, {"VCPU": 4}, f"victim{number}", f"host{number}")


@pytest.mark.parametrize(
    ("before", "first", "second", "status", "after"),
    OVERTAKEN,
    ids=[", then ".join([*before, first, second]) for before, first, second, *_ in OVERTAKEN],
)
def test_the_later_call_sees_the_earlier(fleet, database, before, first, second, status, after):
    for each in before:
        assert call(fleet, each)().status_code < 300

    earlier, later = overtake(database, call(fleet, first), call(fleet, second))

    assert (earlier.status_code < 300, later.status_code) == (True, status), later.text
    assert taken(fleet) == after


@pytest.mark.parametrize(
    ("other", "status", "after"),
    [
        ("preempt", 202, (8, 4)),
        ("rival", 409, (8, 4)),
        ("renew", 202, (8, 4)),
        ("release", 200, (12, 0)),
        ("put", 409, (13, 0)),
        ("grow", 202, (13, 0)),
    ],
)
def test_a_choice_that_is_out_of_date_is_made_again(fleet, after_the_search, other, status, after):
    after_the_search.append(call(fleet, other))

    answer = call(fleet, "preempt")()

    assert (answer.status_code, taken(fleet), after_the_search) == (status, after, [])
    if status == 202:
        assert under_notice(fleet) == {uuid_of("victim"): answer.json["ready_at"]}


def test_one_who_joins_a_gang_after_the_search_goes_with_it(api, after_the_search):
    api.provider("host", VCPU=16)
    gang = lend(api, {"VCPU": 4}, ["one", "two"])[0]["gang"]
    api.provider("small", VCPU=1)
    join = scheduling(1, "three", gang=gang, hosts=["small"], preemptible=True, ttl=TTL)
    after_the_search.append(call(api, join))

    held = preempt(api, {"VCPU": 12})

    assert held["victims"] == sorted(under_notice(api)) == uuids("one", "two", "three")


def test_a_renewal_that_comes_first_puts_off_ready_at(fleet, database):
    renewed, held = overtake(database, call(fleet, "renew"), call(fleet, "preempt"))

    assert (renewed.status_code, held.status_code) == (200, 202)
    assert held.json["ready_at"] == renewed.json["expires_at"]


@pytest.mark.parametrize("first", ["join", "preempt"])
def test_one_who_joins_a_gang_is_refused_or_goes_with_it(api, database, first):
    api.provider("host", VCPU=16)
    gang = lend(api, {"VCPU": 4}, ["one", "two"])[0]["gang"]
    api.provider("small", VCPU=1)  # so that no tree's lock stands between the two
    join = scheduling(1, "three", gang=gang, hosts=["small"], preemptible=True, ttl=2 * TTL)
    calls = call(api, join), call(api, "preempt")
    order = 1 if first == "join" else -1

    joined, held = overtake(database, *calls[::order])[::order]

    members = uuids("one", "two", "three") if first == "join" else uuids("one", "two")
    assert joined.status_code == (200 if first == "join" else 409)
    assert held.json["victims"] == sorted(ends := under_notice(api)) == members
    assert held.json["ready_at"] == max(ends.values())


@pytest.mark.parametrize(("hosts", "size"), [(1, 1), (4, 1), (5, 2)])
def test_racing_preemptors_share_no_victim_and_leave_none_unused(api, hosts, size):
    lend_hosts(api, hosts)
    requests = [
        scheduling(4, *(f"urgent{number}.{each}" for each in range(size)), preempt=True)
        for number in range(6)
    ]

    answers = race(*(call(api, each) for each in requests))

    assert statuses(answers) == {202: hosts // size, 409: 6 - hosts // size}
    victims = sorted(uuid for each in answers for uuid in each.json.get("victims", ()))
    assert victims == sorted(under_notice(api))
    assert len(victims) == hosts // size * size
    release(api, *victims)
    again = race(
        *(call(api, e) for e, own in zip(requests, answers, strict=True) if own.status_code == 202)
    )
    assert (statuses(again), taken(api)) == ({200: hosts // size}, (4 * hosts, 0))


def test_one_preemptor_gets_a_gang_that_each_wants_on_another_host(api):
    for number in range(4):
        api.provider(f"host{number}", VCPU=4)
    lend(api, {"VCPU": 4}, list("abcd"))
    requests = [scheduling(4, f"urgent{n}", preempt=True, hosts=[f"host{n}"]) for n in range(4)]

    answers = race(*(call(api, each) for each in requests))

    assert statuses(answers) == {202: 1, 409: 3}
    assert sorted(under_notice(api)) == uuids(*"abcd")


@pytest.mark.parametrize("names", [["urgent"], ["one", "two"]], ids=["one", "gang"])
def test_duplicates_make_one_hold_and_then_one_claim(api, names):
    lend_hosts(api, 6)
    api.put("/quotas/project", {"limits": {"VCPU": 4 * len(names)}, "borrow": {"VCPU": 99}})
    duplicates = [call(api, scheduling(4, *names, preempt=True))] * 5

    held = race(*duplicates)

    assert [(each.status_code, each.json) for each in held] == [(202, held[0].json)] * 5
    assert held[0].json["victims"] == sorted(under_notice(api))
    assert held[0].json["victim_count"] == len(names)
    release(api, *held[0].json["victims"])

    claimed = race(*duplicates)

    assert [(each.status_code, each.json) for each in claimed] == [(200, claimed[0].json)] * 5
    assert (under_notice(api), taken(api)) == ({}, (24, 0))


def test_racing_preemptors_fill_a_quota_exactly(api):
    lend_hosts(api, 6)
    api.put("/quotas/project", {"limits": {"VCPU": 8}, "borrow": {"VCPU": 99}}, expect=200)
    requests = [scheduling(4, f"urgent{n}", preempt=True, hosts=[f"host{n}"]) for n in range(6)]

    answers = race(*(call(api, each) for each in requests))

    assert (statuses(answers), len(under_notice(api))) == ({202: 2, 409: 4}, 2)


def test_victims_that_leave_at_once_all_hand_their_room_over(api):
    api.provider("host", VCPU=16)
    for name in "abcd":
        lend(api, {"VCPU": 4}, name)
    preempt(api, {"VCPU": 14})
    leaving = [functools.partial(release, api, name) for name in "abcd"]

    *_, put, claim = race(*leaving, call(api, "put"), call(api, "claim"))

    assert (put.status_code, claim.status_code, taken(api)) == (409, 409, (0, 14))


def test_the_room_of_a_lease_that_runs_out_goes_to_the_hold_whoever_ends_it(fleet, database):
    call(fleet, "preempt")()
    let_time_pass(database, TTL + 1)
    sweep = functools.partial(expiry.sweep, database)

    *answers, _, _ = race(
        *(call(fleet, e) for e in ("preempt", "put", "claim", "renew")), sweep, sweep
    )

    assert [each.status_code for each in answers] == [200, 409, 409, 404]
    assert taken(fleet) == (12, 0)


def test_a_hold_that_lapses_goes_to_one_of_its_waiter_and_a_rival(fleet, database):
    call(fleet, "preempt")()
    let_time_pass(database, TTL + 61)
    sweep = functools.partial(expiry.sweep, database)

    *answers, _, _ = race(call(fleet, "preempt"), call(fleet, "rival"), sweep, sweep)

    assert (statuses(answers), taken(fleet)) == ({200: 1, 409: 1}, (12, 0))
    assert fleet.get("/quotas/project").json["used"] == {"VCPU": 12}


def test_preemptors_race_victims_and_claims_on_two_workers(server, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "error::RuntimeWarning")  # as a wrong lock order is

    race_for_preemption([server(workers=2)], rounds=4 * EFFORT)
