"""An answer from one process reflects every write that another has committed."""

import contextlib
import gc
from types import SimpleNamespace

import pytest
import requests

from placement.model.search.trees import Tree
from tests.support.calls.api import NEWEST, Api, credentials, uuid_of
from tests.support.processes import servers

SHARES = "MISC_SHARES_VIA_AGGREGATE"
AVX = "HW_CPU_X86_AVX"
QUERIES = [
    "/allocation_candidates?resources=VCPU:2,DISK_GB:10",
    f"/allocation_candidates?resources1=VCPU:1&required1={AVX}",
    f"/allocation_candidates?resources=VCPU:1&member_of={uuid_of('zone')}",
    f"/resource_providers?in_tree={uuid_of('a')}&resources=VCPU:1",
]


class Remote(Api):
    """The same client, for a server in another process."""

    def request(self, method, path, json=None, *, expect=None, version=NEWEST):
        answer = requests.request(method, self.app + path, json=json, headers=credentials(version))
        assert expect in (None, answer.status_code), answer.text
        body = answer.json() if answer.content else None
        return SimpleNamespace(status_code=answer.status_code, json=body)


@pytest.fixture(scope="module")
def processes(session_database, session_database_url, tmp_path_factory):
    with contextlib.ExitStack() as running:
        folders = [tmp_path_factory.mktemp("server") for _ in range(2)]
        started = (servers.gunicorn_server(each, session_database_url, 1, "") for each in folders)
        yield [Remote(running.enter_context(each)) for each in started]


def provider_path(name):
    return f"/resource_providers/{uuid_of(name)}"


def update(api, provider, **body):
    api.put(provider_path(provider), {"name": provider} | body, expect=200)


def delete(api, provider):
    api.delete(provider_path(provider), expect=204)


def create_again(api, name, **parts):
    """It ends at the generation that it had, and on SQLite even with the id."""
    delete(api, name)
    api.provider(name, **parts)


def reshape(api):
    def holding(name, inventories):
        return {"inventories": inventories, "resource_provider_generation": api.generation(name)}

    moved = {
        uuid_of("a"): holding("a", {"VCPU": {"total": 4}}),
        uuid_of("a.node"): holding("a.node", {}),
    }
    api.post("/reshaper", {"inventories": moved, "allocations": {}}, expect=204)


WRITES = {
    "claim": lambda api: api.claim("new", {"a.node": {"VCPU": 1}}),
    "claim that fills a host": lambda api: api.claim("new", {"a.node": {"VCPU": 4}}),
    "claim that moves": lambda api: api.claim("guest", {"a.node": {"VCPU": 1}}, generation=1),
    "release": lambda api: api.delete(f"/allocations/{uuid_of('guest')}", expect=204),
    "inventory": lambda api: api.replace("a.node", "inventories", {"VCPU": {"total": 9}}),
    "inventory deleted": lambda api: api.delete(f"{provider_path('a.node')}/inventories/VCPU"),
    "reshape": reshape,
    "traits": lambda api: api.replace("a.node", "traits", [AVX]),
    "traits deleted": lambda api: api.delete(f"{provider_path('b.node')}/traits"),
    "aggregate joined": lambda api: api.replace(
        "a", "aggregates", [uuid_of("san"), uuid_of("zone")]
    ),
    "aggregate left": lambda api: api.replace("a", "aggregates", []),
    "rename": lambda api: update(api, "a.node", name="renamed"),
    "class renamed": lambda api: api.put(
        "/resource_classes/CUSTOM_OLD", {"name": "CUSTOM_NEW"}, version="1.6", expect=200
    ),
    "child moved": lambda api: update(api, "a.node", parent_provider_uuid=uuid_of("b")),
    "child made a root": lambda api: update(api, "a.node", parent_provider_uuid=None),
    "root made a child": lambda api: update(api, "b", parent_provider_uuid=uuid_of("a")),
    "child added": lambda api: api.provider("a.empty", "a"),
    "child deleted": lambda api: delete(api, "a.node"),
    "child created again": lambda api: create_again(api, "a.node", parent="a", VCPU=6),
    "root created again": lambda api: create_again(api, "c", aggregates=["san"], VCPU=6),
    "pool claimed": lambda api: api.claim("new", {"pool": {"DISK_GB": 5}}),
    "pool resized": lambda api: api.replace("pool", "inventories", {"DISK_GB": {"total": 50}}),
    "pool stops sharing": lambda api: api.replace("pool", "traits", []),
    "pool leaves": lambda api: api.replace("pool", "aggregates", []),
    "pool added": lambda api: api.provider("pool2", None, [SHARES], ["san"], DISK_GB=10),
}


def answers(api):
    return [api.get(query, expect=200).json for query in QUERIES]


@pytest.mark.parametrize("write", WRITES.values(), ids=list(WRITES))
def test_a_write_through_one_process_shows_at_once_in_another(make_api, processes, write):
    writer, reader = processes
    api = make_api()
    api.provider("pool", traits=[SHARES], aggregates=["san"], DISK_GB=100)
    api.provider("a", aggregates=["san"])
    api.provider("a.node", "a", VCPU=4)
    api.provider("b", aggregates=["san"], CUSTOM_OLD=1)
    api.provider("b.node", "b", traits=[AVX], VCPU=4)
    api.provider("c", aggregates=["san"], VCPU=4)
    api.claim("guest", {"b.node": {"VCPU": 1}})
    before = answers(reader)

    write(writer)

    # A new worker has no cache that could be stale.
    assert answers(reader) == answers(make_api()) != before


def test_the_cache_keeps_no_more_providers_than_it_may(make_api):
    def providers_in_memory():
        gc.collect()
        trees = (each for each in gc.get_objects() if isinstance(each, Tree))
        return sum(len(tree.providers) for tree in trees if tree.root.name.startswith("bounded"))

    api = make_api(cached_providers=7)
    for number in range(8):
        api.provider(f"bounded{number}")
        api.provider(f"node{number}", f"bounded{number}", VCPU=1)

    assert len(api.offers("resources=VCPU:1")) == 8
    assert providers_in_memory() == 6
    api.claim("guest", {"node7": {"VCPU": 1}})
    assert len(api.offers("resources=VCPU:1")) == 7
    assert providers_in_memory() == 6
