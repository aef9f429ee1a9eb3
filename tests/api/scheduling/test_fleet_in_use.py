"""On hosts that all differ: few of them are loaded, and the answers are those of a full search."""

import contextlib
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from benchmarks import shapes
from benchmarks.lab import Lab
from placement.db.connection.database import Database
from placement.db.search import cache
from placement.db.tables import inventories, provider_states, providers
from placement.service.consumer_side.search import counts
from placement.service.consumer_side.search.explain import filter_counts
from tests.support.calls import apps
from tests.support.calls.api import Api
from tests.support.calls.scheduling import NUMA, explain, hosts_of, schedule
from tests.support.storage import databases

pytestmark = pytest.mark.engine

HOSTS, FEW = 400, 60
ONE_NODE = {"topology_policy": "single-numa-node"}


@pytest.fixture(scope="module")
def site():
    with Lab(databases.ENGINE).site(shapes.two_nodes, HOSTS) as built:
        settings = apps.settings_for(built.url)
        with contextlib.closing(Database(settings.database)) as database:
            yield SimpleNamespace(settings=settings, database=database, nodes=database.read(nodes))


def nodes(connection):
    """Return the free PCPU and memory of each NUMA node, by its host's name."""
    found = {}
    for row in connection.execute(sa.select(providers.c.name, inventories).join(inventories)):
        own = found.setdefault(row.name.partition(":")[0], {}).setdefault(row.name, {})
        own[row.resource_class] = row.capacity - row.used
    return {
        host: [(e["PCPU"], e["MEMORY_MB"]) for e in own.values()] for host, own in found.items()
    }


@pytest.fixture
def api(site):
    return Api(apps.build_app(site.settings, site.database))


@pytest.fixture
def loaded(monkeypatch):
    """The ids of the trees that the worker loads."""
    found, load = [], cache.load_trees
    monkeypatch.setattr(cache, "load_trees", lambda c, ids: found.extend(ids) or load(c, ids))
    return found


def groups(*amounts):
    return {f"g{n}": {"resources": each} for n, each in enumerate(amounts)}


def copies(site, cpus, memory):
    return sum(min(c // cpus, m // memory) for own in site.nodes.values() for c, m in own)


THREE = [{"PCPU": 17}] * 3
REFUSALS = {
    "three groups": {"groups": groups(*THREE), **ONE_NODE},
    "restricted": {"groups": groups(*THREE), "topology_policy": "restricted"},
    "unequal amounts": {
        "groups": groups(*({"MEMORY_MB": 33_000 + n} for n in range(3))),
        **ONE_NODE,
    },
    "one host": {
        "groups": groups({"PCPU": 17}),
        "affinity": "same-host",
        "consumers": [
            {"uuid": f"00000000-0000-4000-8000-00000000000{n}", "project_id": "p", "user_id": "u"}
            for n in range(3)
        ],
        **ONE_NODE,
    },
}


@pytest.mark.parametrize("body", REFUSALS.values(), ids=list(REFUSALS))
def test_a_refusal_loads_few_hosts(api, loaded, body):
    answer = api.post("/schedule", body | {"strategy": "spread"}).json

    assert (answer["explanation"]["fits"], answer["explanation"]["ever_fits"]) == (False, False)
    assert len(loaded) < FEW


@pytest.mark.parametrize("wanted", [(24, 1024), (12, 9000), (1, 30_000)], ids=str)
def test_a_count_is_exact_and_loads_few_hosts(api, site, loaded, wanted):
    resources = dict(zip(("PCPU", "MEMORY_MB"), wanted, strict=True))
    body = {"groups": groups(resources), "count": True, "strategy": "spread", **ONE_NODE}

    answer = api.post("/schedule", body, expect=200).json

    assert (answer["how_many"], answer["how_many_exact"]) == (copies(site, *wanted), True)
    assert len(loaded) < FEW


def test_a_count_that_stops_says_so(api, site, monkeypatch):
    monkeypatch.setattr(counts, "ALWAYS_COUNTED", 100)
    monkeypatch.setattr(counts, "_MOST_PLANNED", 5)
    body = {"groups": groups({"PCPU": 3}), "count": True, **ONE_NODE}

    answer = api.post("/schedule", body, expect=200).json

    assert not answer["how_many_exact"]
    assert 0 < answer["how_many"] < copies(site, 3, 1)


def test_an_explanation_counts_every_host_and_loads_few(api, site, loaded):
    steps = explain(api, "resources=PCPU:20,MEMORY_MB:40000")["steps"]

    fitting = sum(
        max(c for c, _ in own) >= 20 and max(m for _, m in own) >= 40_000
        for own in site.nodes.values()
    )
    assert steps[-1] == {"constraint": "all of it at once", "hosts_left": fitting}
    assert 0 < len(loaded) < FEW


def test_an_explanation_that_stops_says_so(api, monkeypatch):
    whole = explain(api, "resources=PCPU:20")["steps"]
    monkeypatch.setattr(filter_counts, "_MOST_SEARCHED", 1)

    *exact, last = explain(api, "resources=PCPU:20")["steps"]

    assert (exact, last["lower_bound"]) == (whole[:-1], True)
    assert 0 < last["hosts_left"] < whole[-1]["hosts_left"]


def test_a_preference_loads_few_hosts(api, loaded):
    (best,) = schedule(api, {"PCPU": 2}, preferred=[NUMA], strategy="spread", limit=1)

    assert best["preferred_met"] == [NUMA]
    assert len(loaded) < FEW


def test_verdicts_load_few_hosts(api, site, loaded):
    body = {"groups": groups({"PCPU": 20, "MEMORY_MB": 40_000}), "hosts": [*site.nodes]}

    answer = api.post("/schedule/verdicts", body | ONE_NODE | {"strategy": "pack"}, expect=200).json

    fitting = {h for h, own in site.nodes.items() if any(c >= 20 and m >= 40_000 for c, m in own)}
    assert answer["fitting"].keys() == fitting
    assert len(loaded) < FEW


@pytest.mark.parametrize(
    "state", [{"enabled": False}, {"enabled": True, "alive_until": 1}], ids=str
)
def test_withheld_hosts_are_not_ranked(api, site, loaded, state):
    ranked = hosts_of(schedule(api, {"PCPU": 2}, strategy="spread", limit=101))
    best = sa.select(providers.c.id).where(providers.c.name.in_(ranked[:100]))
    ids = site.database.read(lambda connection: connection.scalars(best).all())
    rows = [{"provider_id": each, "is_root": True, **state} for each in ids]
    site.database.write(lambda connection: connection.execute(sa.insert(provider_states), rows))
    try:
        loaded.clear()
        api = Api(apps.build_app(site.settings, site.database))

        assert hosts_of(schedule(api, {"PCPU": 2}, strategy="spread", limit=1)) == ranked[100:]
        assert len(loaded) < 5
    finally:
        site.database.write(sa.Connection.execute, sa.delete(provider_states))


def test_usage_and_metrics_load_no_tree_and_follow_a_claim(api, site, loaded):
    def free():
        by_class = {e["resource_class"]: e for e in api.get("/fleet/usage").json["usage"]}
        return by_class["PCPU"]["available"]

    assert free() == copies(site, 1, 1)
    assert f'placement_hosts{{pool="",state="unmonitored"}} {HOSTS}.0' in api.get("/metrics").text
    assert loaded == []

    (placement,) = schedule(api, {"PCPU": 3}, ["pod"])
    assert free() == copies(site, 1, 1) - 3
    api.delete(f"/allocations/{placement['consumer']}", expect=204)
    assert free() == copies(site, 1, 1)
