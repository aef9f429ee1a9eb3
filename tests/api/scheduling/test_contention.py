"""Searches and /schedule claims beside other writes."""

import contextlib
import itertools

import pytest
import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.database import Database
from placement.service.consumer_side.operations import schedule as service
from tests.support.calls import apps
from tests.support.calls.api import Api, uuid_of
from tests.support.calls.scheduling import NUMA, SHARES, explain, hosts_of, no_fit, schedule
from tests.support.storage import databases
from tests.support.storage.racing import holding_tree, needs_row_locks, overtake

pytestmark = pytest.mark.usefixtures("verified")

CPU = {"VCPU": 1}
DISK = {"DISK_GB": 1}


def add_hosts(api, count, **inventories):
    for number in range(count):
        api.provider(f"host{number}", **inventories)


@contextlib.contextmanager
def before_read(database, number, change):
    """Make `change` once, before the reads' statement of that number. Yield a list that says so."""
    reads, made = itertools.count(), []

    def listen(connection, *_):
        if connection.engine is database.reader and not made and next(reads) == number:
            made.append(True)
            change()

    with databases.on_each_statement(database, listen):
        yield made


SEARCHES = {
    "candidates": lambda api, name: api.offers(f"resources={name}:1"),
    "with a preference": lambda api, name: api.offers(f"resources={name}:1&preferred={NUMA}"),
    "an explanation": lambda api, name: explain(api, f"resources={name}:1")["fits"],
    "a dry run": lambda api, name: schedule(api, {name: 1}),
}


@pytest.mark.parametrize("traits", [[], [SHARES]], ids=["hosts", "sharing providers"])
@pytest.mark.parametrize("search", SEARCHES.values(), ids=list(SEARCHES))
def test_a_claim_that_moves_at_any_point_of_a_search_leaves_room(
    api, make_api, database, search, traits
):
    add_hosts(api, 2, traits=traits, aggregates=["rack"], DISK_GB=1)
    api.claim("mover", {"host0": DISK})
    generations = itertools.count(1)

    def move():
        generation = next(generations)
        api.claim("mover", {f"host{generation % 2}": DISK}, generation=generation)

    for number in itertools.count():
        with before_read(database, number, move) as made:
            assert search(make_api(), "DISK_GB"), f"moved before statement {number}"
        if not made:
            break
    assert number >= 2  # a small candidates query only picks its trees and loads them


def test_a_claim_finds_the_room_that_a_move_at_any_point_leaves(api, make_api, database):
    add_hosts(api, 2, **CPU)
    api.claim("mover", {"host0": CPU})
    generations = itertools.count(1)

    def move():
        generation = next(generations)
        api.claim("mover", {f"host{generation % 2}": CPU}, generation=generation)

    for number in itertools.count():
        with before_read(database, number, move) as made:
            (host,) = hosts_of(schedule(make_api(), CPU, ["pod"]))
        assert host not in api.held_by("mover")
        api.delete(f"/allocations/{uuid_of('pod')}", expect=204)
        if not made:
            break
    assert number >= 3


def test_a_host_that_is_enabled_as_another_is_disabled_leaves_a_candidate(api, make_api, database):
    add_hosts(api, 2, **CPU)
    api.set_enabled("host0", False)
    swaps = itertools.count()

    def swap():
        disabled = next(swaps) % 2
        api.set_enabled(f"host{disabled}", True)
        api.set_enabled(f"host{1 - disabled}", False)

    for number in range(5):
        with before_read(database, number, swap):
            assert make_api().offers("resources=VCPU:1")


@pytest.fixture
def choices(monkeypatch):
    """Return a list to which a test adds what happens after each choice, and the choices made."""
    choose, rivals, made = service.choose, [], []

    def choose_and_be_outrun(*arguments):
        outcome = choose(*arguments)
        made.append(outcome)
        if rivals:
            rivals.pop(0)()
        return outcome

    monkeypatch.setattr(service, "choose", choose_and_be_outrun)
    return rivals, made


@pytest.mark.parametrize(("strategy", "host"), [("spread", "host1"), ("pack", "host0")])
def test_after_a_rivals_claim_the_host_is_the_one_that_would_have_come_next(
    api, choices, strategy, host
):
    add_hosts(api, 3, VCPU=8)
    rivals, made = choices
    rivals.append(lambda: api.claim("rival", {"host0": CPU}))

    assert hosts_of(schedule(api, CPU, ["pod"], strategy=strategy)) == [host]
    assert len(made) == 1


@pytest.mark.parametrize(
    ("provider", "traits"),
    [("card", []), ("spare", ["CUSTOM_A100"])],
    ids=["lost above a chosen provider", "gained beside one"],
)
def test_a_groups_traits_are_checked_again_under_the_lock(api, choices, provider, traits):
    api.provider("host")
    api.provider("card", "host", ["CUSTOM_A100"])
    api.provider("gpu", "card", PGPU=1)
    api.provider("cpus", "host", VCPU=2)
    api.provider("spare", "host", VCPU=1)
    choices[0].append(lambda: api.replace(provider, "traits", traits))

    assert no_fit(api, {"PGPU": 1, "VCPU": 2}, ["job"], required=["CUSTOM_A100"])


def test_a_gang_keeps_the_hosts_that_it_has_won(api, choices):
    add_hosts(api, 6, **CPU)
    rivals, made = choices
    rivals.append(lambda: api.claim("rival", {"host1": CPU, "host2": CPU}))

    placements = schedule(api, CPU, ["a", "b", "c", "d"])

    assert sorted(hosts_of(placements)) == ["host0", "host3", "host4", "host5"]
    assert len(made) == 1


def test_a_gang_that_a_rival_leaves_too_little_is_refused_whole(api, choices):
    add_hosts(api, 2, **CPU)
    choices[0].append(lambda: api.claim("rival", {"host1": CPU}))

    explanation = no_fit(api, CPU, ["a", "b"])

    assert explanation["near_misses"] == ["Only 1 of the 2 consumers fit"]
    assert api.usages("host0") == {"VCPU": 0}


def test_a_claim_that_is_outrun_twice_locks_its_hosts_before_it_chooses(api, choices, monkeypatch):
    add_hosts(api, 2, **CPU)
    api.claim("mover", {"host1": CPU})
    rivals, made = choices
    rivals.append(lambda: api.claim("mover", {"host0": CPU}, generation=1))
    rivals.append(lambda: api.claim("mover", {"host1": CPU}, generation=2))
    lock, locked = locks.try_to_lock_trees, []

    def record(connection, root_ids, *, wait):
        locked.append((len(made), len(root_ids), wait))
        return lock(connection, root_ids, wait=wait)

    monkeypatch.setattr(locks, "try_to_lock_trees", record)

    assert hosts_of(schedule(api, CPU, ["pod"])) == ["host0"]
    assert len(made) == 3
    assert (2, 2, True) in locked[-3:]


@needs_row_locks
def test_spread_does_not_wait_for_a_host_that_another_write_holds(api, database):
    add_hosts(api, 2, VCPU=8)

    with holding_tree(database, "host0"):
        assert hosts_of(schedule(api, CPU, ["pod"], strategy="spread")) == ["host1"]


@needs_row_locks
@pytest.mark.parametrize("strategy", ["tight", "pack"])
@pytest.mark.parametrize("resources", [CPU, CPU | DISK], ids=["alone", "with a shared disk"])
def test_the_best_host_is_passed_over_if_a_long_write_holds_it(
    api, database, database_url, resources, strategy
):
    add_hosts(api, 2, aggregates=["san"], VCPU=8)
    api.provider("disk", traits=[SHARES], aggregates=["san"], DISK_GB=9)
    settings = apps.settings_for(database_url, answer_timeout=2)

    with contextlib.closing(Database(settings.database, serving=True)) as own:
        impatient = Api(apps.build_app(settings, own))
        with holding_tree(database, "host0"):
            placements = schedule(impatient, resources, ["pod"], strategy=strategy)

    assert hosts_of(placements) == ["host1"]


def test_a_claim_always_takes_its_connections_in_one_order(api, database, choices):
    add_hosts(api, 2, **CPU)
    api.claim("mover", {"host1": CPU})
    choices[0].append(lambda: api.claim("mover", {"host0": CPU}, generation=1))
    choices[0].append(lambda: api.claim("mover", {"host1": CPU}, generation=2))
    writers_held = []

    def note(*_):
        writers_held.append(database.writer.pool.checkedout())

    sa.event.listen(database.reader, "checkout", note)
    try:
        schedule(api, CPU, ["pod"])
    finally:
        sa.event.remove(database.reader, "checkout", note)

    assert (len(choices[1]), set(writers_held)) == (3, {0})


def test_the_only_host_is_waited_for(api, database):
    add_hosts(api, 1, VCPU=2)

    _, placements = overtake(
        database, lambda: api.claim("rival", {"host0": CPU}), lambda: schedule(api, CPU, ["pod"])
    )

    assert hosts_of(placements) == ["host0"]


def test_a_disable_is_answered_only_after_the_claim_that_holds_its_host(api, database):
    api.provider("host")
    api.provider("host:numa", "host", [NUMA], PCPU=4)

    def drain():
        api.set_enabled("host", False)
        return api.usages("host:numa")

    _, seen = overtake(database, lambda: schedule(api, {"PCPU": 1}, ["pod"]), drain)

    assert seen == {"PCPU": 1}
    api.claim("from nova", {"host:numa": {"PCPU": 1}})
