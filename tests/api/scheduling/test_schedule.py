"""What /schedule chooses, and what it does when the fleet changes under it."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.sql.batches import BATCH_SIZE, batches
from placement.db.tables import inventories, provider_states
from placement.model.names import STANDARD_TRAITS
from placement.service.consumer_side.operations import schedule as service
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import (
    NUMA,
    SHARES,
    SSL,
    ZIP,
    hosts_of,
    new_consumers,
    no_fit,
    numa_host,
    schedule,
    schedule_body,
)
from tests.support.storage.racing import overtake

MANUAL = Path(__file__).parents[3] / "docs" / "topology-policies.md"
SLOT = {"FPGA_CONTEXT": 1}


def test_the_manual_is_right_about_three_and_two(api):
    numa_host(api, "host7", [3, 2])
    rows = re.findall(r"^\| `([a-z-]+)` +\|.*\| (.+) \| (.+) \|$", MANUAL.read_text(), re.M)

    def outcome(policy, **groups):
        groups = {name: {"resources": {"PCPU": cpus}} for name, cpus in groups.items()}
        body = {"groups": groups, "topology_policy": policy}
        placements = api.post("/schedule", body, expect=200).json["placements"]
        amounts = [held["PCPU"] for each in placements for held in api.by_name(each).values()]
        return " + ".join(map(str, sorted(amounts, reverse=True))) or "no fit"

    assert len(rows) == 5
    assert rows == [(p, outcome(p, app=4), outcome(p, a=3, b=2)) for p, _, _ in rows]


def test_narrower_ranks_higher_unless_the_policy_is_none(api):
    numa_host(api, "roomy", [3, 3])
    numa_host(api, "narrow", [4, 0])

    assert hosts_of(schedule(api, {"PCPU": 4})) == ["roomy", "narrow"]
    assert hosts_of(schedule(api, {"PCPU": 4}, topology_policy="best-effort")) == [
        "narrow",
        "roomy",
    ]


def test_restricted_judges_a_group_as_a_whole(api):
    """The memory needs two nodes even on an empty host, so the CPUs may use both."""
    numa_host(api, "host", [3, 2])
    for node in ("host:numa0", "host:numa1"):
        api.replace(node, "inventories", {"PCPU": {"total": 4}, "MEMORY_MB": {"total": 8}})

    assert schedule(api, {"PCPU": 4, "MEMORY_MB": 9}, topology_policy="restricted")
    assert not schedule(api, {"PCPU": 4, "MEMORY_MB": 8}, topology_policy="restricted")


def test_a_disk_is_never_split(api):
    api.provider("host", DISK_GB=5)
    api.provider("second disk", "host", DISK_GB=5)

    misses = no_fit(api, {"DISK_GB": 6}, ["pod"])["near_misses"]

    assert misses == ["host has 10 DISK_GB free, but at most 5 on one provider; 6 wanted"]


def test_groups_together_keep_to_a_providers_max_unit(api):
    api.provider("host", VCPU={"total": 8, "max_unit": 3})
    two = {"resources": {"VCPU": 2}}

    assert not no_fit(api, {}, ["pod"], groups={"a": two, "b": two})["ever_fits"]


@pytest.mark.parametrize(
    ("option", "fields"),
    [
        ("max_groups", {"groups": {f"g{n}": {"resources": SLOT} for n in range(257)}}),
        ("max_consumers", {"consumers": [f"pod{n}" for n in range(1001)]}),
        ("max_group_terms", {"preferred": [f"CUSTOM_{n}" for n in range(257)]}),
    ],
)
def test_a_request_past_a_limit_is_refused_before_any_statement(api, statements, option, fields):
    statements.clear()

    response = api.post("/schedule", schedule_body(SLOT, **fields), expect=400)

    assert option in error_of(response)["detail"]
    assert statements == []


def test_the_end_of_the_search_budget_is_an_error_and_not_a_no_fit(make_api):
    api = make_api()
    numa_host(api, "host", [12] * 6, total=12)
    # These fit, but not by filling one node with the largest first.
    sizes = [5, 4, 3] * 6
    groups = {f"g{n}": {"resources": {"PCPU": cpus}} for n, cpus in enumerate(sizes)}
    body = {"groups": groups, "topology_policy": "single-numa-node", "strategy": "pack"}

    refusal = make_api(search_budget=1).post("/schedule", body, expect=400)

    assert "search_budget" in error_of(refusal)["detail"]
    assert api.post("/schedule", body, expect=200).json["placements"]


def test_hosts_that_cannot_hold_many_equal_groups_take_little_of_the_budget(make_api):
    api = make_api(search_budget=4000)
    for number in range(8):
        api.provider(f"odd{number}", DISK_GB=number + 1)
        for size in (47, 49):
            api.provider(f"odd{number}:{size}", f"odd{number}", [NUMA], VCPU=size)
    api.provider("even")
    for size in (48, 51):
        api.provider(f"even:{size}", "even", [NUMA], VCPU=size)
    groups = {f"g{n}": {"resources": {"VCPU": 3}} for n in range(32)}
    body = {"groups": groups, "topology_policy": "single-numa-node", "strategy": "pack"}

    assert hosts_of(api.post("/schedule", body, expect=200).json["placements"]) == ["even"]


def test_more_aggregates_than_a_statement_can_take_are_all_applied(api):
    for host in ("first", "second"):
        api.provider(host, aggregates=[f"rack of {host}"], PCPU=4)
    others = [uuid_of(f"rack{number}") for number in range(70_000)]
    forbidden = [f"!in:{','.join(some)}" for some in batches(others)]
    first, second = (f"!{uuid_of(f'rack of {host}')}" for host in ("first", "second"))

    assert hosts_of(schedule(api, {"PCPU": 1}, member_of=[*forbidden, first])) == ["second"]
    refusal = no_fit(api, {"PCPU": 1}, ["pod"], member_of=[*forbidden, first, second])
    assert not refusal["ever_fits"]


def test_more_names_than_one_batch_are_read_at_one_moment(api, monkeypatch):
    api.provider("host", PCPU=4)
    traits = [f"CUSTOM_T{number}" for number in range(BATCH_SIZE + 1)]
    api.post("/fleet/apply", {"trees": [{"name": "other", "traits": traits}]}, expect=200)
    run, claims = Prepared._run, iter(["rival"])

    def claim_after_the_first_batch(statement, connection, keys, values):
        rows = run(statement, connection, keys, values)
        if len(keys) == BATCH_SIZE and (consumer := next(claims, None)):
            with ThreadPoolExecutor() as thread:
                thread.submit(api.claim, consumer, {"host": {"PCPU": 1}}).result()
        return rows

    monkeypatch.setattr(Prepared, "_run", claim_after_the_first_batch)
    offers = api.offers(f"resources=PCPU:1&required=!{',!'.join(traits)}")

    assert (offers, api.usages("host")) == ([{"host": {"PCPU": 1}}], {"PCPU": 1})


def test_an_imported_capacity_below_zero_takes_nothing_from_its_host(api, database):
    api.provider("host", PCPU=1)
    api.provider("node", "host", PCPU=8)
    api.claim("resident", {"node": {"PCPU": 8}})
    negative = sa.update(inventories).where(inventories.c.total == 1).values(capacity=-10)
    database.write(sa.Connection.execute, negative)

    assert no_fit(api, {"PCPU": 4}, ["pod"])["ever_fits"]


@pytest.fixture
def slots(api):
    """Two hosts with an SSL slot each. The first is chosen if it can be."""
    for host in ("first", "second"):
        api.provider(host)
        api.provider(f"{host}:numa", host, [NUMA])
        api.provider(f"{host}:slot", f"{host}:numa", [SSL], **SLOT)
    api.put(f"/traits/{ZIP}", expect=201)
    assert hosts_of(schedule(api, SLOT)) == ["first", "second"]


def disable(api, _database, provider):
    api.set_enabled(provider, False)


def beat(api, provider):
    api.post(f"/resource_providers/{uuid_of(provider)}/heartbeat", {"ttl": 60}, expect=204)


def let_die(api, database, provider):
    beat(api, provider)
    database.write(lambda c: c.execute(sa.update(provider_states).values(alive_until=0)))


def mark_as_nova_does(api, _database, provider):
    traits = api.get(f"/resource_providers/{uuid_of(provider)}/traits").json["traits"]
    api.replace(provider, "traits", [*traits, "COMPUTE_STATUS_DISABLED"])


@pytest.fixture
def after_the_choice(monkeypatch):
    """Arrange for something to happen once, between the choice of a host and its claim."""

    def arrange(change):
        choose = service.choose

        def choose_and_change(*arguments):
            outcome = choose(*arguments)
            monkeypatch.undo()
            change()
            return outcome

        monkeypatch.setattr(service, "choose", choose_and_change)

    return arrange


@pytest.mark.usefixtures("slots")
@pytest.mark.parametrize("provider", ["first", "first:numa", "first:slot"])
@pytest.mark.parametrize("withhold", [disable, let_die, mark_as_nova_does])
def test_a_withheld_provider_is_passed_over_even_once_chosen(
    api, database, after_the_choice, withhold, provider
):
    if withhold is let_die:  # only a provider that is monitored can go down
        beat(api, provider)
    after_the_choice(lambda: withhold(api, database, provider))

    assert hosts_of(schedule(api, SLOT, ["pod"])) == ["second"]
    assert no_fit(api, SLOT, ["another"])["ever_fits"]
    assert api.usages("first:slot") == {"FPGA_CONTEXT": 0}


@pytest.mark.parametrize("provider", ["filer", "filer:disk"])
@pytest.mark.parametrize("withhold", [disable, let_die, mark_as_nova_does])
def test_choice_claim_and_usage_agree_on_a_sharing_provider(api, database, withhold, provider):
    api.provider("host", aggregates=["storage"], VCPU=4)
    api.provider("filer")
    api.provider("filer:disk", "filer", [SHARES], ["storage"], DISK_GB=100)
    wanted = {"VCPU": 1, "DISK_GB": 1}
    assert hosts_of(schedule(api, wanted)) == ["host"]

    withhold(api, database, provider)

    assert schedule(api, wanted) == []
    assert not no_fit(api, wanted, ["pod"])["fits"]
    usage = api.get("/fleet/usage", expect=200).json["usage"]
    assert [each["largest_on_one_node"] for each in usage] == [0, 4]
    # To the candidates query, Nova's mark is a trait like any other.
    assert len(api.offers("resources=VCPU:1,DISK_GB:1")) == (withhold is mark_as_nova_does)


def test_many_traits_stay_out_of_sql_and_are_still_obeyed(api, statements):
    unwanted = sorted(set(STANDARD_TRAITS) - {"HW_CPU_X86_AVX"})[:200]
    api.provider("plain", VCPU=8)
    api.provider("able", traits=["HW_CPU_X86_AVX"], VCPU=8)
    groups = {f"g{n}": {"resources": {"VCPU": 1}, "forbidden": unwanted[n:]} for n in range(8)}
    groups["g7"]["required"] = ["HW_CPU_X86_AVX"]

    placements = api.post("/schedule", {"groups": groups}, expect=200).json["placements"]
    assert hosts_of(placements) == ["able"]

    api.claim("rival", {"able": {"VCPU": 1}})
    statements.clear()
    assert api.post("/schedule", {"groups": groups}, expect=200).json["placements"] == []
    assert max(map(len, statements)) < 15_000


CHANGES = {
    "reflashed": lambda api: api.replace("first:slot", "traits", [ZIP]),
    "taken": lambda api: api.claim("rival", {"first:slot": SLOT}),
    "emptied": lambda api: api.replace("first:slot", "inventories", {}),
    "deleted": lambda api: api.delete(f"/resource_providers/{uuid_of('first:slot')}", expect=204),
}


@pytest.mark.usefixtures("slots")
@pytest.mark.parametrize("wish", ["required", "preferred"])
@pytest.mark.parametrize("change", CHANGES.values(), ids=list(CHANGES))
def test_a_slot_that_changes_after_the_choice_is_chosen_anew(api, after_the_choice, change, wish):
    after_the_choice(lambda: change(api))

    schedule(api, SLOT, ["pod"], **{wish: [SSL]})

    assert api.held_by("pod") == {"second:slot": SLOT}


@pytest.mark.usefixtures("slots")
def test_a_host_that_leaves_its_aggregate_after_the_choice_is_passed_over(api, after_the_choice):
    for host in ("first", "second"):
        api.replace(host, "aggregates", [uuid_of("rack")])
    after_the_choice(lambda: api.replace("first", "aggregates", []))

    assert hosts_of(schedule(api, SLOT, ["pod"], member_of=[uuid_of("rack")])) == ["second"]


@pytest.mark.usefixtures("slots")
@pytest.mark.usefixtures("verified")
def test_a_claim_that_waits_behind_a_reflash_sees_it(api, database):
    _, placements = overtake(
        database,
        lambda: CHANGES["reflashed"](api),
        lambda: schedule(api, SLOT, ["pod"], required=[SSL]),
    )

    assert hosts_of(placements) == ["second"]


def test_a_request_that_comes_again_has_only_its_own_consumers(api):
    api.provider("host", VCPU=8)
    body = schedule_body({"VCPU": 1})

    def post(*consumers, expect):
        return api.post("/schedule", body | {"consumers": list(consumers)}, expect=expect)

    one, two, three = new_consumers(["one", "two", "three"])
    post(one, expect=200)
    placements = post(two, three | {"name": "third"}, expect=200).json["placements"]
    errors = [error_of(post(*bad, expect=400)) for bad in ([], [one, one], [one | {"uuid": "x"}])]

    assert [each["consumer"] for each in placements] == [two["uuid"], three["uuid"]]
    assert post(one, expect=200).json["placements"][0]["gang"] is None
    assert [each["detail"].rpartition("consumers")[2] for each in errors] == [
        ": It should be non-empty.",
        ": the same uuid is given twice.",
        ".0.uuid: Must be a uuid.",
    ]


def test_a_request_that_comes_again_obeys_a_new_pool(api):
    numa_host(api, "host", [2, 2])
    assert schedule(api, {"PCPU": 3}, ["before"])
    api.delete(f"/allocations/{uuid_of('before')}", expect=204)

    api.put("/pools/strict", {"hosts": "host", "topology_policy": "single-numa-node"}, expect=200)

    assert no_fit(api, {"PCPU": 3}, ["after"])
