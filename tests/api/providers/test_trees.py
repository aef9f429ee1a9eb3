"""The bulk reads agree with the routes that they stand for."""

import pytest

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.scheduling import NUMA, SHARES, numa_host, schedule

HUGE = {"total": 9, "allocation_ratio": 1e38}
MARK = "COMPUTE_STATUS_DISABLED"


def names(api, query="", route="/trees"):
    address, found = f"{route}?{query}", []
    while address:
        page = api.get(address, expect=200).json
        found += [tree["name"] for tree in page["trees"]]
        address = page["next"]
    return found


def usage(api):
    rows = api.get("/fleet/usage", expect=200).json["usage"]
    return {(row.pop("pool"), row.pop("resource_class")): row for row in rows}


def piece_by_piece(api, uuid):
    def get(part=""):
        answer = api.get(f"/resource_providers/{uuid}{part}", expect=200).json
        return {key: each for key, each in answer.items() if key != "resource_provider_generation"}

    own, cpus, used = get(), get("/cpus"), api.usages(uuid)
    return {key: own[key] for key in ("uuid", "name", "parent_provider_uuid", "generation")} | {
        "inventories": {
            name: each
            | {"capacity": capacity, "used": used[name], "booked": 0, "free": capacity - used[name]}
            for name, each in get("/inventories")["inventories"].items()
            for capacity in [int((each["total"] - each["reserved"]) * each["allocation_ratio"])]
        },
        "traits": get("/traits")["traits"],
        "aggregates": get("/aggregates")["aggregates"],
        "status": get("/status"),
        "cpus": cpus if cpus["cores"] else None,
        "numa_node_id": None,
        "pci_address": None,
        "gpu_ids": [],
    }


def test_a_tree_says_what_the_routes_of_its_providers_say(api):
    host = api.provider("host", aggregates=["a", "b"], VCPU={"total": 9, "allocation_ratio": 4 / 3})
    node = api.provider("node", "host", [NUMA, "CUSTOM_A"], PCPU={"total": 6, "reserved": 1})
    gpu = api.provider("a gpu", "node", PGPU=1)
    cpus = {"cores": [[0, 12], [1, 13], [2, 14]], "reserved": [0]}
    api.put(f"/resource_providers/{node}/cpus", cpus, expect=200)
    api.put("/pools/pinned", {"hosts": "host"}, expect=200)
    api.claim("first", {"node": {"PCPU": 2}, "host": {"VCPU": 1}})
    api.claim("second", {"node": {"PCPU": 1}})
    api.post(f"/resource_providers/{host}/heartbeat", {"ttl": 600}, expect=204)
    api.set_enabled("node", False)

    providers = [piece_by_piece(api, uuid) for uuid in (host, node, gpu)]

    assert api.get("/trees", expect=200).json == {
        "trees": [
            {"uuid": host, "name": "host", "pool": "pinned", "domain": None, "providers": providers}
        ],
        "next": None,
    }


@pytest.mark.parametrize("route", ["/trees", "/trees/summary"])
def test_filters_and_pages(api, route):
    for name in ("b", "é & ü", "a", "B%"):
        api.provider(name)
    api.provider("b:GPU_0", "b")
    api.put("/pools/pinned", {"hosts": "a,b"}, expect=200)
    expected = {
        "": ["B%", "a", "b", "é & ü"],
        "name=b&name=a&name=none&name=b:GPU_0": ["a", "b"],
        f"in_tree={uuid_of('b:GPU_0')}": ["b"],
        f"in_tree={uuid_of('none')}": [],
        "pool=pinned": ["a", "b"],
        "search=gpu": ["b"],
        "search=%25": ["B%"],
        "search=_": ["b"],
        "search=%5C": [],
        "search=b&pool=pinned": ["b"],
        "search=É %26 Ü": ["é & ü"],
        "search=E%CC%81": ["é & ü"],
        "search=é.": [],
        "search=é(%5C[%0A": [],
        f"search={'é' * 999}": [],
    }

    assert {query: names(api, f"{query}&limit=1", route) for query in expected} == expected
    for bad in ("pool=none", "in_tree=b", "limit=1001", "search=%00", "name=a&" * 1001):
        assert error_of(api.get(f"{route}?{bad}", expect=400))["detail"][:4] == bad[:4]


def test_more_hosts_take_no_more_statements(api, statements):
    counts = []
    for hosts in (["a"], ["b", "c"]):
        for name in hosts:
            numa_host(api, name, [4, 1])
        statements.clear()
        for route in ("/trees", "/trees/summary", "/fleet/usage", "/metrics"):
            api.get(route, expect=200)
        counts.append(len(statements))

    assert counts[0] == counts[1]


def test_a_summary_sums_the_tree(api):
    numa_host(api, "host", [4, 1])
    api.set_enabled("host", False)
    api.provider("nfs", traits=[SHARES], DISK_GB=HUGE)
    api.provider("nfs:more", "nfs", DISK_GB=HUGE)
    most = 2**63 - 1
    common = {"pool": None, "domain": None, "state": "unmonitored", "marked_disabled": False}
    common["parts_out_of_service"] = {"disabled": 0, "down": 0, "missing": 0}
    common["maintenance"] = None

    assert api.get("/trees/summary", expect=200).json["trees"] == [
        {"uuid": uuid_of("host"), "name": "host", "sharing": False, "enabled": False}
        | {"effective_state": "disabled", **common}
        | {"resources": {"PCPU": {"capacity": 8, "used": 3, "booked": 0, "free": 5}}},
        {"uuid": uuid_of("nfs"), "name": "nfs", "sharing": True, "enabled": True}
        | {"effective_state": "unmonitored", **common}
        | {"resources": {"DISK_GB": {"capacity": most, "used": 0, "booked": 0, "free": most}}},
    ]
    assert usage(api)[None, "DISK_GB"]["free"] == 2**63 - 1
    assert 'resource_class="DISK_GB"} 9.223372036854776e+18' in api.get("/metrics").text


@pytest.mark.parametrize(
    ("name", "text"),
    [("Österreich-1", "österreich-"), ("узел", "УЗЕЛ"), ("οδός", "ΟΔΌΣ"), ("O\u0308l", "öL")],
)
def test_search_ignores_case_in_any_alphabet(api, name, text):
    api.provider(name)
    api.provider("Osterreich-1")

    assert names(api, f"search={text}") == [name]


def test_a_summary_counts_the_parts_that_are_out_of_service(api):
    gpu = {"name": "h:gpu:0000:3b:00.0", "parent": "h", "inventories": {"PGPU": {"total": 1}}}
    for providers in ([{"name": "h"}, gpu], [{"name": "h"}]):
        api.post("/reports", {"reporter": "r", "ttl": 600, "providers": providers}, expect=200)
    api.provider("marked", traits=[MARK])
    api.provider("parts")
    for name, traits in (("off", []), ("both", [MARK]), ("only marked", [MARK]), ("fine", [])):
        api.provider(name, "parts", traits)
    api.provider("beneath", "off")
    api.set_enabled("off", False)
    api.set_enabled("both", False)

    trees = api.get("/trees/summary", expect=200).json["trees"]

    assert [(each["marked_disabled"], each["parts_out_of_service"]) for each in trees] == [
        (False, {"disabled": 0, "down": 0, "missing": 1}),
        (True, {"disabled": 0, "down": 0, "missing": 0}),
        (False, {"disabled": 3, "down": 0, "missing": 0}),
    ]


def test_what_is_free_on_providers_out_of_service_is_not_available(api):
    for name in ("fine", "off", "half"):
        api.provider(name)
        for node in "01":
            api.provider(f"{name}{node}", name, [NUMA], PCPU=4)
    api.provider("marked", traits=[MARK], PCPU=16)
    api.claim("guest", {"fine0": {"PCPU": 1}, "half0": {"PCPU": 2}})
    api.set_enabled("off", False)
    api.set_enabled("half0", False)

    row = usage(api)[None, "PCPU"]

    assert (row["free"], row["available"]) == (37, 11)


def test_usage_by_pool(api):
    numa_host(api, "a", [3, 1])
    numa_host(api, "b", [2, 2])
    numa_host(api, "lax", [4, 4])
    api.provider("overfull", VCPU=4)
    api.claim("guest", {"overfull": {"VCPU": 4}})
    api.replace("overfull", "inventories", {"VCPU": {"total": 2}})
    api.put("/pools/pinned", {"hosts": "a,b"}, expect=200)
    api.put("/pools/lax", {"hosts": "lax", "topology_policy": "best-effort"}, expect=200)

    assert [(*key, *row.values()) for key, row in usage(api).items()] == [
        ("lax", "PCPU", 8, 0, 0, 8, 1, 0, 8),
        ("pinned", "PCPU", 16, 8, 0, 8, 2, 3, 8),
        (None, "VCPU", 2, 4, 0, 0, 1, 0, 0),
    ]


def test_the_largest_amount_is_the_last_that_can_be_scheduled(api):
    api.provider("host", PGPU=1)
    api.provider("n0", "host", [NUMA], PCPU=9, VCPU={"total": 9, "step_size": 2}, DISK_GB=5)
    api.provider("n1", "host", [NUMA], PCPU=4, MEMORY_MB={"total": 64, "max_unit": 10})
    api.provider("gpus", "n0", PGPU=2, DISK_GB=7)
    api.provider("more gpus", "n0", PGPU=1)
    api.provider("broken", "n0", PGPU=8)
    api.provider("disabled", PCPU=64)
    api.provider("marked", traits=["COMPUTE_STATUS_DISABLED"], PCPU=64)
    api.set_enabled("broken", False)
    api.set_enabled("disabled", False)
    api.claim("guest", {"n0": {"PCPU": 3}})

    largest = {name: row["largest_on_one_node"] for (_, name), row in usage(api).items()}

    assert largest == {"PCPU": 6, "VCPU": 8, "MEMORY_MB": 10, "PGPU": 4, "DISK_GB": 7}
    for name, amount in largest.items():
        assert schedule(api, {name: amount}, topology_policy="single-numa-node")
        assert not schedule(api, {name: amount + 1}, topology_policy="single-numa-node")
