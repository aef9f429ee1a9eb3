"""Candidate queries that are easy to get wrong, each on the smallest cloud that shows it."""

import pytest

from tests.support.calls.api import error_of, uuid_of

SHARES = ["MISC_SHARES_VIA_AGGREGATE"]
NUMA = ["HW_NUMA_ROOT"]


def unordered(offers):
    return sorted(sorted((n, sorted(held.items())) for n, held in each.items()) for each in offers)


def assert_offers(api, query, *expected):
    assert unordered(api.offers(query)) == unordered(expected)


def host_with_nodes(api, *sizes, host="host", aggregates=()):
    api.provider(host, aggregates=aggregates)
    for number, size in enumerate(sizes):
        api.provider(f"{host}.{number}", host, NUMA, PCPU=size)


@pytest.mark.parametrize("policy", ["", "&group_policy=isolate", "&group_policy=none"])
def test_plain_and_suffixed_amounts_of_one_class_add_up_to_what_was_asked(api, policy):
    host_with_nodes(api, 5, 4)

    assert_offers(
        api,
        f"resources=PCPU:2&resources_io=PCPU:3{policy}",
        {"host.0": {"PCPU": 5}},
        {"host.0": {"PCPU": 2}, "host.1": {"PCPU": 3}},
        {"host.0": {"PCPU": 3}, "host.1": {"PCPU": 2}},
    )


@pytest.mark.parametrize("stock", [6, {"total": 64, "max_unit": 6}], ids=["capacity", "max_unit"])
def test_groups_that_meet_on_a_provider_must_fit_it_together(api, stock):
    host_with_nodes(api, stock)
    query = "group_policy=none&resources1=PCPU:3&resources2=PCPU:"

    assert_offers(api, f"{query}3", {"host.0": {"PCPU": 6}})
    assert_offers(api, f"{query}4")


def test_each_group_must_reach_min_unit_alone(api):
    host_with_nodes(api, {"total": 8, "min_unit": 2})

    assert_offers(api, "group_policy=none&resources1=PCPU:1&resources2=PCPU:1")


def test_an_amount_is_never_split_over_nodes(api):
    host_with_nodes(api, 6, 6)
    api.claim("guest", {"host.0": {"PCPU": 1}, "host.1": {"PCPU": 3}})

    assert_offers(api, "resources=PCPU:6")
    assert_offers(
        api,
        "resources1=PCPU:4&resources2=PCPU:2&group_policy=isolate",
        {"host.0": {"PCPU": 4}, "host.1": {"PCPU": 2}},
    )


def test_a_plain_group_served_by_a_pool_joins_each_of_its_hosts(api):
    api.provider("pool", traits=SHARES, aggregates=["san"], DISK_GB=90)
    for host in "abc":
        api.provider(host, aggregates=["san"], VCPU=2)

    assert_offers(
        api,
        "resources=DISK_GB:9&resources_cpu=VCPU:2",
        *({"pool": {"DISK_GB": 9}, host: {"VCPU": 2}} for host in "abc"),
    )
    assert_offers(api, "resources=DISK_GB:9", {"pool": {"DISK_GB": 9}})


def test_a_pool_has_one_budget_for_all_its_hosts(api):
    api.provider("pool", traits=SHARES, aggregates=["san"], DISK_GB=90)
    for host in "ab":
        host_with_nodes(api, 2, host=host, aggregates=["san"])
    query = "resources=DISK_GB:50&resources_cpu=PCPU:1"
    assert len(api.offers(query)) == 2

    api.claim("guest", {"a.0": {"PCPU": 1}, "pool": {"DISK_GB": 50}})

    assert_offers(api, query)


def test_a_pool_may_be_a_child_in_another_tree(api):
    api.provider("filer")
    api.provider("shelf", "filer", SHARES, ["san"], DISK_GB=90)
    api.provider("host", aggregates=["san"], VCPU=2)

    assert_offers(api, "resources=DISK_GB:9", {"shelf": {"DISK_GB": 9}})
    assert_offers(api, "resources=DISK_GB:9,VCPU:1", {"shelf": {"DISK_GB": 9}, "host": {"VCPU": 1}})


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("required_top=!HW_NUMA_ROOT", ["a", "b"]),
        (f"in_tree_top={uuid_of('b')}", ["b", "b.0"]),
        (f"in_tree_top={uuid_of('b')}&required_top=HW_NUMA_ROOT", ["b.0"]),
    ],
    ids=["only a forbidden trait", "only a tree", "a tree and a trait"],
)
def test_every_condition_of_a_group_without_resources_counts(api, condition, expected):
    for host in "ab":
        host_with_nodes(api, 2, host=host)

    answer = api.candidates(f"resources1=PCPU:1&{condition}&same_subtree=_top,1&group_policy=none")

    tops = [api.names[each["mappings"]["_top"][0]] for each in answer["allocation_requests"]]
    assert sorted(tops) == expected


def test_a_roots_aggregate_reaches_its_nodes_in_the_plain_group_only(api):
    host_with_nodes(api, 2, host="inside", aggregates=["row"])
    host_with_nodes(api, 2, host="outside")
    row = uuid_of("row")

    assert_offers(api, f"resources=PCPU:1&member_of={row}", {"inside.0": {"PCPU": 1}})
    assert_offers(api, f"resources=PCPU:1&member_of=!{row}", {"outside.0": {"PCPU": 1}})
    assert_offers(api, f"resources1=PCPU:1&member_of1={row}")


def test_either_of_two_traits_combines_with_a_wanted_and_a_forbidden_one(api):
    for letters in ("AX", "BX", "X", "A", "BXZ"):
        api.provider(letters, traits=[f"CUSTOM_{each}" for each in letters], FPGA_CONTEXT=1)

    assert_offers(
        api,
        "resources=FPGA_CONTEXT:1&required=in:CUSTOM_A,CUSTOM_B&required=CUSTOM_X,!CUSTOM_Z",
        {"AX": {"FPGA_CONTEXT": 1}},
        {"BX": {"FPGA_CONTEXT": 1}},
    )


def test_a_slot_is_hidden_while_reserved_and_then_found_by_its_new_trait(api):
    api.provider("slot", FPGA_CONTEXT={"total": 1, "reserved": 1})
    assert_offers(api, "resources=FPGA_CONTEXT:1")

    api.put("/traits/CUSTOM_GZIP", expect=201)
    api.replace("slot", "traits", ["CUSTOM_GZIP"])
    api.replace("slot", "inventories", {"FPGA_CONTEXT": {"total": 1}})

    query = "resources=FPGA_CONTEXT:1&required=CUSTOM_GZIP"
    assert_offers(api, query, {"slot": {"FPGA_CONTEXT": 1}})


@pytest.mark.parametrize(
    "last", ["resources2=CUSTOM_TYPO:1", "resources2=VCPU:1&required2=CUSTOM_TYPO"]
)
def test_an_unknown_name_is_refused_even_after_a_group_that_finds_nothing(api, last):
    path = f"/allocation_candidates?group_policy=none&resources1=PGPU:1&{last}"

    assert "CUSTOM_TYPO" in error_of(api.get(path, expect=400))["detail"]


def test_search_summary_and_claim_agree_on_an_inexact_ratio(api):
    api.provider("host", VCPU={"total": 20, "allocation_ratio": 0.35})

    answer = api.candidates("resources=VCPU:7")

    summary = answer["provider_summaries"][uuid_of("host")]
    assert summary["resources"] == {"VCPU": {"capacity": 7, "used": 0}}
    assert_offers(api, "resources=VCPU:8")
    api.claim("guest", {"host": {"VCPU": 8}}, expect=409)
    api.claim("guest", {"host": {"VCPU": 7}})


def test_a_ratio_keeps_every_digit(api):
    host = api.provider("host", VCPU={"total": 1, "allocation_ratio": 3.141592653589793})

    stored = api.get(f"/resource_providers/{host}/inventories/VCPU").json

    assert stored["allocation_ratio"] == 3.141592653589793


def test_a_recreated_provider_is_not_mistaken_for_the_one_that_a_worker_remembers(make_api):
    writer, reader = make_api(), make_api()
    host = writer.provider("host", VCPU=2)
    reader.candidates("resources=VCPU:1")
    writer.delete(f"/resource_providers/{host}", expect=204)
    writer.provider("host", VCPU=9)

    summary = reader.candidates("resources=VCPU:1")["provider_summaries"][host]

    assert summary["resources"] == {"VCPU": {"capacity": 9, "used": 0}}
