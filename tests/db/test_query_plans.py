"""What the hot calls ask of the database, on a few hundred hosts."""

import contextlib
import uuid
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from benchmarks import shapes
from benchmarks.lab import Lab
from benchmarks.suites.candidates import NOVA, NUMA
from benchmarks.suites.polling import READS
from placement.db.connection.database import Database
from placement.db.connection.transaction import Transaction
from placement.db.tables import provider_states, providers
from placement.service import scope
from placement.service.provider_side import states
from tests.support.calls import apps
from tests.support.calls.api import Api
from tests.support.storage import databases, plans

pytestmark = pytest.mark.engine

FLAT_HOSTS, NESTED_HOSTS = 600, 80


def mixed(fleet, _hosts):
    shapes.numa(fleet, NESTED_HOSTS)
    shapes.flat(fleet, FLAT_HOSTS)


@pytest.fixture(scope="module")
def site():
    with Lab(databases.ENGINE).site(mixed, FLAT_HOSTS + NESTED_HOSTS) as built:
        settings = apps.settings_for(built.url)
        with contextlib.closing(Database(settings.database)) as database:

            def new_worker():
                """Return a worker that has learned which classes are shared, and read no tree."""
                api = Api(apps.build_app(settings, database))
                assert api.offers("resources=PGPU:1,DISK_GB:1&limit=4") == []
                return api

            yield SimpleNamespace(
                database=database,
                host=built.fleet.hosts[NESTED_HOSTS + 1],
                sharing_provider=built.fleet.pools[0],
                new_worker=new_worker,
            )


def get(path):
    return lambda api, site: api.get(path.format(site.host), expect=200)


def candidates(workload, limit):
    return get(workload.path(0).replace("limit=1000", f"limit={limit}"))


def claim(api, site):
    wanted = {site.host: {"VCPU": 1, "MEMORY_MB": 64}, site.sharing_provider: {"DISK_GB": 1}}
    api.claim(str(uuid.uuid4()), wanted)


def run(call, api, site):
    with plans.captured(site.database) as statements:
        call(api, site)
    return statements


CLAIM = 4 if databases.ENGINE == "postgresql" else 8  # PostgreSQL runs five writes as one
# Each call, and its statements on a new worker and then on one that has the trees in its cache.
# The limits are small, as the fleet is: to read most of a table, a scan is the right plan.
CALLS = {
    "flat candidates": (candidates(NOVA, limit=4), 2, 1),
    "nested candidates with a sharing provider": (candidates(NUMA, limit=4), 2, 1),
    "claim": (claim, CLAIM, CLAIM),
    "providers in a tree": (get(READS["resource_providers"]), 1, 1),
    "inventories": (get(READS["inventories"]), 1, 1),
    "traits": (get(READS["traits"]), 1, 1),
    "aggregates": (get(READS["aggregates"]), 1, 1),
    "allocations": (get(READS["allocations"]), 1, 1),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_number_of_statements(site, name):
    call, cold, warm = CALLS[name]
    api = site.new_worker()

    assert [len(run(call, api, site)) for _ in range(2)] == [cold, warm]


@pytest.mark.parametrize("name", CALLS)
def test_no_whole_table_is_read(site, name):
    statements = run(CALLS[name][0], site.new_worker(), site)

    assert statements
    for statement in statements:
        assert not plans.scans(statement), statement.text


@pytest.mark.parametrize(("same_worker", "loads"), [(True, 0), (False, 1)])
def test_a_claimed_host_and_its_shared_disk_are_read_again_at_most_once(site, same_worker, loads):
    api = site.new_worker()
    call = get("/allocation_candidates?resources=MEMORY_MB:1,DISK_GB:1&limit=100")
    call(api, site)
    claim(api if same_worker else site.new_worker(), site)

    assert len(run(call, api, site)) == 1 + loads


@pytest.fixture
def heartbeats(site):
    def beat_all(connection):
        roots = sa.select(providers.c.uuid).where(providers.c.parent_id.is_(None))
        for root in connection.scalars(roots).all():
            Transaction.of(connection).scope = scope.WHOLE_FLEET
            states.record_heartbeat(connection, root, "agent", 600)

    site.database.write(beat_all)
    yield
    site.database.write(lambda connection: connection.execute(sa.delete(provider_states)))


@pytest.mark.usefixtures("heartbeats")
def test_heartbeats_add_no_statement_and_no_scan(site):
    def beat(api, site):
        body = {"ttl": 600, "reporter": "agent"}
        api.post(f"/resource_providers/{site.host}/heartbeat", body, expect=204)

    for name in ("flat candidates", "nested candidates with a sharing provider"):
        call, _, warm = CALLS[name]
        api = site.new_worker()
        statements = run(call, api, site) + run(beat, api, site)

        assert len(run(call, api, site)) == warm
        assert [scan for each in statements if (scan := plans.scans(each))] == []


def test_a_scan_would_be_noticed(site):
    with plans.captured(site.database) as statements:
        query = sa.select(providers).where(providers.c.generation == 1)
        site.database.read(lambda connection: connection.execute(query).all())

    assert list(plans.scans(statements[0])) == ["providers"]


@pytest.mark.parametrize(
    ("workload", "providers_per_tree"), [(NOVA, 1), (NUMA, 7)], ids=["flat", "nested"]
)
def test_limit_bounds_the_rows_that_the_database_returns(site, workload, providers_per_tree):
    def rows(limit):
        statements = run(candidates(workload, limit), site.new_worker(), site)
        return sum(map(plans.rows_returned, statements))

    # A row for each provider that is loaded, with a few trees and facts to spare.
    assert rows(2) <= 10 + 10 * providers_per_tree
    assert rows(1000) >= 40 * providers_per_tree
