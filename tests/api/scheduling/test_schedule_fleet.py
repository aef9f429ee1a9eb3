"""On many hosts: the whole fleet is ranked, and the statements stay as few as on a small one."""

import contextlib
import re

import pytest

from benchmarks.lab import Lab
from placement.db.connection.database import Database
from placement.db.search import filters
from placement.engine.schedule.state import ScheduleState
from tests.support.calls import apps
from tests.support.calls.api import Api, uuid_of
from tests.support.calls.scheduling import NUMA, SSL, explain, hosts_of, no_fit, schedule
from tests.support.storage import databases

pytestmark = pytest.mark.engine

FEW, MANY = 12, 700
SLOT = {"FPGA_CONTEXT": 1}


def shape(fleet, hosts):
    """Hosts with 8 of 16 CPUs free, but for those near the end, which no first page holds."""
    odd = {hosts - 1: ("able", 8), hosts - 2: ("emptiest", 1), hosts - 3: ("fullest", 14)}
    for number in range(hosts):
        name, used = odd.get(number, (f"host{number}", 8))
        node = fleet.provider(f"{name}:numa", fleet.host(name), [NUMA], PCPU=16)
        fleet.consumer(node, PCPU=used)
        fleet.provider(f"{name}:slot", node, [SSL] if name == "able" else [], **SLOT)


@pytest.fixture(scope="module")
def fleets():
    """For each size, a worker and its database."""
    with contextlib.ExitStack() as stack:

        def start(hosts):
            site = stack.enter_context(Lab(databases.ENGINE).site(shape, hosts))
            settings = apps.settings_for(site.url)
            database = stack.enter_context(contextlib.closing(Database(settings.database)))
            return Api(apps.build_app(settings, database)), database

        yield {hosts: start(hosts) for hosts in (FEW, MANY)}


@pytest.fixture
def api(fleets):
    return fleets[MANY][0]


@pytest.mark.parametrize(("strategy", "best"), [("spread", "emptiest"), ("pack", "fullest")])
def test_the_whole_fleet_is_ranked(api, strategy, best):
    placements = schedule(api, {"PCPU": 2}, strategy=strategy)

    assert hosts_of(placements) == [best, "host0", "host1", "host2", "host3"]
    assert placements[0]["score"] > placements[1]["score"] == placements[4]["score"]


def test_the_one_preferred_slot_comes_first_on_both_routes(api):
    (placement,) = schedule(api, SLOT | {"PCPU": 1}, preferred=[SSL], limit=1)
    answer = api.candidates(f"resources1=FPGA_CONTEXT:1&preferred1={SSL}&limit=1")

    assert (placement["host"]["name"], placement["preferred_met"]) == ("able", [SSL])
    (request,) = answer["allocation_requests"]
    assert answer["provider_summaries"][request["mappings"]["1"][0]]["traits"] == [SSL]


def test_choosing_another_slot_changes_no_trait(api, fleets):
    def traits():
        rows = fleets[MANY][1].read(databases.contents)
        return rows["provider_traits"], rows["events"]

    before = traits()

    placements = schedule(api, SLOT, ["first", "second"], preferred=[SSL])

    assert [each["preferred_met"] for each in placements] == [[SSL], []]
    assert traits() == before
    for consumer in ("first", "second"):
        api.delete(f"/allocations/{uuid_of(consumer)}", expect=204)


def claim_and_release(api, *consumers):
    schedule(api, {"PCPU": 1}, consumers, topology_policy="single-numa-node")
    for consumer in consumers:
        api.delete(f"/allocations/{uuid_of(consumer)}", expect=204)


CALLS = {
    "a dry run": lambda api: schedule(api, SLOT, preferred=[SSL]),
    "a claim": lambda api: claim_and_release(api, "pod"),
    "a gang": lambda api: claim_and_release(api, "one", "two", "three"),
    "tight": lambda api: schedule(api, {"PCPU": 2}, strategy="tight"),
    "a count": lambda api: schedule(api, {"PCPU": 2}, count=True),
    "named hosts": lambda api: schedule(api, {"PCPU": 2}, hosts=["host1", "able"]),
    "no fit": lambda api: no_fit(api, {"PCPU": 16}, ["pod"]),
    "preferred": lambda api: api.candidates(f"resources=FPGA_CONTEXT:1&preferred={SSL}&limit=3"),
    "explain a fit": lambda api: explain(api, "resources=PCPU:1"),
    "explain no fit": lambda api: explain(api, "resources=PCPU:16"),
    "consumers": lambda api: api.get("/consumers", expect=200),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_the_number_of_statements_does_not_grow_with_the_fleet(fleets, call):
    def count(api, database):
        call(api)
        with databases.recorded_statements(database) as statements:
            call(api)
        return len(statements)

    assert count(*fleets[MANY]) == count(*fleets[FEW])


PLACEHOLDERS = r"((\?|%s|%\(\w+\)s|\$\d+)(::\w+)?(, )?)+"


def test_new_uuids_names_and_amounts_need_no_new_statement(fleets):
    api, database = fleets[MANY]

    def texts(number):
        query = f"resources=PCPU:{number}&member_of=!{uuid_of(f'rack{number}')}"
        with databases.recorded_statements(database) as statements:
            explain(api, f"{query}&in_tree={uuid_of(f'unknown{number}')}")
            no_fit(api, {"PCPU": number}, [f"pod{number}"], member_of=[uuid_of(f"rack{number}")])
        # Their lists of keys may be longer, which renumbers the later placeholders too.
        return {re.sub(PLACEHOLDERS, "?", each) for each in statements}

    texts(1)
    cached = filters._statement.cache.currsize

    assert texts(2) == texts(3)
    assert filters._statement.cache.currsize == cached


PLANNED = {
    "a dry run": (lambda api: schedule(api, {"PCPU": 2}), 5),
    "a preference that few meet": (lambda api: schedule(api, SLOT, preferred=[SSL]), 5),
    "a gang too large for a host": (
        lambda api: no_fit(api, {"PCPU": 1}, [*"abcdefghijklmnopq"], affinity="same-host"),
        3,
    ),
}


@pytest.mark.parametrize(("call", "most"), PLANNED.values(), ids=list(PLANNED))
def test_few_hosts_are_planned(api, monkeypatch, call, most):
    next_plan, planned = ScheduleState.next_plan, set()

    def record(state, tree):
        planned.add(tree.root.id)
        return next_plan(state, tree)

    monkeypatch.setattr(ScheduleState, "next_plan", record)
    call(api)

    assert 1 <= len(planned) <= most
