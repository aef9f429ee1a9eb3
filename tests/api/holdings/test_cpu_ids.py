"""Exact CPU ids: whole cores first, never reserved, never shared."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
import sqlalchemy as sa

from placement.db import tables
from placement.model.errors import Invalid
from placement.model.fleet import cpus
from tests.support.calls.api import claim_body, error_of, uuid_of

CORES = [[0, 8], [1, 9], [2, 10], [3, 11]]


def report(api, provider="node", cores=CORES, reserved=(0,), expect=200):
    body = {"cores": cores, "reserved": list(reserved)}
    return api.put(f"/resource_providers/{uuid_of(provider)}/cpus", body, expect=expect)


def ids_of(api, consumer):
    return api.get(f"/consumers/{uuid_of(consumer)}", expect=200).json["cpus"].get(uuid_of("node"))


@pytest.fixture
def host(api):
    api.provider("host")
    api.provider("node", "host", ["HW_NUMA_ROOT"], PCPU={"total": 8, "reserved": 1})
    report(api)
    return api


PICKS = {
    "a whole core before threads": ({1, 2, 8, 10}, 2, [2, 10]),
    "an odd thread comes from a core that is broken already": ({1, 9, 2, 10, 11}, 3, [1, 9, 11]),
    "a core is broken only if it must be": ({1, 9, 2, 10}, 3, [1, 2, 9]),
    "single threads add up": ({0, 1, 2}, 2, [0, 1]),
}


@pytest.mark.parametrize(("free", "count", "expected"), PICKS.values(), ids=list(PICKS))
def test_picking(free, count, expected):
    assert cpus.pick(CORES, free, count) == expected


def test_lists_and_quantities_read_as_the_kernel_and_kubernetes_write_them():
    assert cpus.format_cpu_list(cpus.parse_cpu_list("8, 0-3,2-4\n")) == "0-4,8"
    assert [*map(cpus.parse_quantity, ["300m", "1.5", "2"])] == [Fraction(3, 10), 1.5, 2]


@pytest.mark.parametrize("text", ["3-1", "0,,1", "-1", "0-99999999", "\u0663", "1 2"])
def test_a_malformed_cpu_list_is_named(text):
    with pytest.raises(Invalid, match=text):
        cpus.parse_cpu_list(text)


def test_a_claim_keeps_its_ids_through_rewrites_and_frees_them_at_the_end(host):
    host.claim("a", {"node": {"PCPU": 2}})
    host.claim("b", {"node": {"PCPU": 3}})
    assert (ids_of(host, "a"), ids_of(host, "b")) == ("1,9", "2,8,10")

    host.delete(f"/allocations/{uuid_of('a')}", expect=204)
    host.claim("b", {"node": {"PCPU": 3}}, generation=1)
    assert ids_of(host, "b") == "2,8,10"
    host.claim("b", {"node": {"PCPU": 2}}, generation=2)
    assert ids_of(host, "b") == "2,10"
    host.claim("b", {"node": {"PCPU": 7}}, generation=3)
    assert ids_of(host, "b") == "1-3,8-11"


def test_a_migration_takes_over_the_same_cpus(host):
    host.claim("first", {"node": {"PCPU": 2}})
    host.claim("vm", {"node": {"PCPU": 2}})
    host.delete(f"/allocations/{uuid_of('first')}", expect=204)

    move = {uuid_of("vm"): claim_body({}, 1), uuid_of("move"): claim_body({"node": {"PCPU": 2}})}
    host.post("/allocations", move, expect=204)

    assert ids_of(host, "move") == "2,10"


def test_a_schedule_deals_the_ids_out_to_its_groups_and_says_the_same_again(host):
    body = {
        "groups": {"app": {"resources": {"PCPU": 4}}, "log": {"resources": {"PCPU": 1}}},
        "consumers": [{"uuid": uuid_of("pod"), "project_id": "p", "user_id": "u"}],
    }
    first = host.post("/schedule", body, expect=200).json

    assert first["placements"][0]["cpus"] == {"app": "1-2,9-10", "log": "8"}
    assert host.post("/schedule", body, expect=200).json == first


def test_claims_from_before_the_report_get_ids_with_it(api):
    api.provider("node", PCPU={"total": 8, "reserved": 1})
    api.claim("old", {"node": {"PCPU": 2}})

    assert report(api).json["assigned"] == {uuid_of("old"): "1,9"}


def test_a_reshape_gives_ids_on_the_new_provider(api):
    api.provider("host", PCPU=4)
    api.provider("node", "host")
    report(api)
    api.claim("vm", {"host": {"PCPU": 2}})
    shapes = {
        uuid_of(name): {"resource_provider_generation": api.generation(name), "inventories": new}
        for name, new in {"host": {}, "node": {"PCPU": {"total": 7}}}.items()
    }
    moved = {uuid_of("vm"): claim_body({"node": {"PCPU": 2}}, 1)}

    api.post("/reshaper", {"inventories": shapes, "allocations": moved}, expect=204)

    assert ids_of(api, "vm") == "1,9"


def test_the_same_report_again_changes_nothing(host):
    generation = host.generation("node")

    assert report(host).json["resource_provider_generation"] == generation


@pytest.mark.parametrize(("cores", "reserved"), [(CORES, [1]), ([], [])])
def test_a_claimed_cpu_cannot_go_or_become_reserved(host, cores, reserved):
    host.claim("a", {"node": {"PCPU": 2}})

    refusal = report(host, cores=cores, reserved=reserved, expect=409)

    assert error_of(refusal)["code"] == "placement.cpus.in_use"
    assert ids_of(host, "a") == "1,9"


def test_capacity_cannot_outrun_the_ids(host):
    report(host, reserved=[0, 8], expect=409)
    host.replace("node", "inventories", {"PCPU": {"total": 8}}, expect=409)


def test_one_cpu_cannot_belong_to_two_providers_of_a_host(host):
    host.provider("sibling", "host")
    host.provider("stranger")
    report(host, "stranger")

    report(host, "sibling", expect=409)
    move = {"name": "stranger", "parent_provider_uuid": uuid_of("host")}
    host.put(f"/resource_providers/{uuid_of('stranger')}", move, expect=409)


@pytest.mark.parametrize(("cores", "reserved"), [([[0, 1], [1]], []), ([[0]], [5]), ([[]], [])])
def test_a_report_that_contradicts_itself_is_refused(host, cores, reserved):
    report(host, cores=cores, reserved=reserved, expect=400)


def test_racing_claims_share_no_cpu(host):
    def claim(number):
        return host.claim(f"job{number}", {"node": {"PCPU": 1}}, expect=None).status_code

    with ThreadPoolExecutor(12) as pool:
        statuses = sorted(pool.map(claim, range(12)))

    assigned = host.get(f"/resource_providers/{uuid_of('node')}/cpus").json["assigned"]
    assert statuses == [204] * 7 + [409] * 5
    assert sorted(map(int, assigned.values())) == [1, 2, 3, 8, 9, 10, 11]


def test_the_database_itself_refuses_a_second_or_a_reserved_holder(host, database):
    host.claim("a", {"node": {"PCPU": 1}})
    rows = database.read(lambda c: c.execute(sa.select(tables.cpus)).mappings().all())
    held = next(row for row in rows if row["consumer_id"])

    for violation in (
        sa.insert(tables.cpus).values(dict(held)),
        sa.update(tables.cpus).values(consumer_id=held["consumer_id"]),
    ):
        with pytest.raises(sa.exc.DBAPIError), database.writer.begin() as connection:
            connection.execute(violation)
