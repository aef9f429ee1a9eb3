"""Each engine's plan for every form of the statement that picks a query's trees."""

import contextlib
from types import SimpleNamespace

import pytest

from benchmarks import shapes
from benchmarks.lab import Lab
from benchmarks.suites.candidates import NOVA, NUMA
from placement.db.connection.database import Database
from tests.support.calls import apps
from tests.support.calls.api import Api, uuid_of
from tests.support.storage import databases, plans

pytestmark = pytest.mark.engine

HOSTS = 2000  # so many that no engine should find it cheaper to read a whole table
SHARES = "MISC_SHARES_VIA_AGGREGATE"


def limited(workload, limit):
    return workload.path(0).replace("limit=1000", f"limit={limit}").partition("?")[2]


QUERIES = {
    "flat, a short range": limited(NOVA, 4),
    "flat, long ranges": limited(NOVA, 150),
    "nested, a short range": limited(NUMA, 4),
    "nested, long ranges": limited(NUMA, 150),
    "one tree": limited(NOVA, 4) + "&in_tree={host}",
    "a rare trait": f"resources=VCPU:1&required={shapes.RARE_TRAIT}&limit=4",
    "an empty aggregate": f"resources=VCPU:1&member_of={uuid_of('empty')}&limit=4",
    "too little on any provider": "resources=VCPU:1000&limit=4",
    "too little in all": "resources1=VCPU:100&resources2=VCPU:100&group_policy=none&limit=4",
}


def flat(fleet, hosts):
    shapes.flat(fleet, hosts)
    fleet.host("rare", traits=[shapes.RARE_TRAIT], VCPU=8, PCPU=8, CUSTOM_FPGA_SLOT=1)
    fleet.host("other", traits=["CUSTOM_FUNCTION_SSL"])


def with_sharing(fleet, hosts):
    shapes.numa(fleet, 40)
    flat(fleet, hosts)


# Without sharing providers, a planner sees no gain in the indexes that tell them apart.
@pytest.fixture(scope="module", params=[flat, with_sharing])
def site(request):
    with Lab(databases.ENGINE).site(request.param, HOSTS) as built:
        settings = apps.settings_for(built.url)
        with contextlib.closing(Database(settings.database)) as database:
            api = Api(apps.build_app(settings, database))
            yield SimpleNamespace(database=database, api=api, host=built.fleet.hosts[42])


def statements_of(api, database, query):
    """Return what a query runs on a worker that has its trees."""
    api.candidates(query)
    with plans.captured(database) as statements:
        api.candidates(query)
    return statements


@pytest.mark.parametrize("name", QUERIES)
def test_every_table_is_reached_by_an_index(site, name):
    statements = statements_of(site.api, site.database, QUERIES[name].format(host=site.host))

    assert statements
    for statement in statements:
        assert not plans.scans(statement), statement.text
        assert not plans.fleet_wide(statement), statement.text


def test_a_look_up_by_class_alone_would_be_noticed(site):
    text = "SELECT root_id FROM inventories AS inventory WHERE resource_class = 'VCPU'"

    assert list(plans.fleet_wide(plans.Statement(site.database.reader, text, ()))) == ["inventory"]


def test_a_rare_trait_is_followed_past_the_fleet(site):
    statements = statements_of(site.api, site.database, QUERIES["a rare trait"])

    judged = [each for each in statements if "tree_revision" in each.text]
    assert len(site.api.candidates(QUERIES["a rare trait"])["allocation_requests"]) == 1
    # The first range, again on a snapshot, a second as a sample, and the one tree with the trait.
    assert len(judged) == 4


@pytest.mark.parametrize("name", [name for name in QUERIES if "range" in name])
def test_plans_keep_to_the_indexes_on_tiny_tables_without_statistics(api, database, name):
    """PostgreSQL keeps such a plan while the tables grow, and SQLite may never have statistics."""
    if databases.ENGINE in ("mariadb", "mysql"):
        pytest.skip("they plan each statement anew, from the tables as they are")
    api.provider("pool", traits=[SHARES], aggregates=["rack"], DISK_GB=99)
    api.provider("host", traits=["CUSTOM_FUNCTION_SSL"], aggregates=["rack"], CUSTOM_FPGA_SLOT=1)
    api.post(f"/resource_providers/{uuid_of('host')}/heartbeat", {"ttl": 600, "reporter": "a"})

    (statement,) = statements_of(api, database, QUERIES[name])

    assert (plans.scans(statement), plans.fleet_wide(statement)) == ({}, {})
