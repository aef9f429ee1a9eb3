"""A worker's index of host totals, against the trees that it stands for."""

import random

import pytest
import sqlalchemy as sa

from placement.db.closing import SHARDS
from placement.db.connection.database import snapshot_on
from placement.db.connection.errors import NeedsSnapshot
from placement.db.search.cache import TreeCache
from placement.db.search.shape import Shape
from placement.db.search.stats import read_stats
from placement.db.tables import inventories, provider_aggregates, shards, trees
from placement.model.names import SHARES_VIA_AGGREGATE as SHARES
from placement.model.requests.queries import Group
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import NUMA
from tests.support.oracles import effort
from tests.support.storage import plans

CLASSES = ["PCPU"]


class Worker:
    """An index with its columns."""

    def __init__(self):
        self.cache = TreeCache(0)
        self.index, self.columns = self.cache.index, self.cache.columns

    def table(self, connection, **options):
        stats = read_stats(connection, self.cache, [Shape(None, (), Group())], **options)
        return self.columns.table(stats.reader, CLASSES)


def table_of(database, index):
    return database.read(index.table)


def free_by_root(table):
    return dict(zip(table.root_ids.tolist(), table.totals["PCPU"].free.tolist(), strict=True))


def free_in_the_database(connection):
    free = dict.fromkeys(connection.scalars(sa.select(trees.c.id)), 0)
    for row in connection.execute(sa.select(inventories)):
        free[row.root_id] += max(0, row.capacity - row.used)
    return free


def sharing_in_the_database(connection):
    rows = connection.execute(sa.select(provider_aggregates))
    return {(row.aggregate, row.root_id) for row in rows if row.sharing}


@pytest.mark.usefixtures("verified")
@pytest.mark.parametrize("seed", effort.seeds(2))
def test_the_index_follows_every_kind_of_write(api, database, seed):
    chance, index = random.Random(seed), Worker()
    names, consumers = [f"provider{number}" for number in range(5)], ["a", "b", "c"]

    def path(name):
        return f"/resource_providers/{uuid_of(name)}"

    def create_or_resize(name):
        if api.get(path(name)).status_code == 404:
            api.provider(name, PCPU=4)
        else:
            api.replace(name, "inventories", {"PCPU": {"total": chance.randint(1, 8)}})

    def move(name):
        parent = chance.choice([None, uuid_of(chance.choice(names))])
        api.put(path(name), {"name": name, "parent_provider_uuid": parent})

    def share_or_stop(name):
        if api.get(path(name)).status_code == 200:
            api.replace(name, "traits", chance.choice([[], [SHARES], [SHARES]]))
            api.replace(name, "aggregates", [uuid_of(each) for each in chance.sample("xyz", 2)])

    writes = [
        share_or_stop,
        share_or_stop,
        create_or_resize,
        create_or_resize,
        move,
        lambda name: api.delete(path(name)),
        lambda name: api.claim(chance.choice(consumers), {name: {"PCPU": 2}}, expect=None),
        lambda _: api.delete(f"/allocations/{uuid_of(chance.choice(consumers))}"),
    ]
    seen, seen_sharing = set(), set()
    for _ in range(60):
        for _ in range(chance.randint(1, 2)):
            chance.choice(writes)(chance.choice(names))
        free = free_by_root(table := table_of(database, index))
        sharing = {(name, root) for name, ids in table.sharing.by_aggregate.items() for root in ids}

        assert free == database.read(free_in_the_database)
        assert sharing == database.read(sharing_in_the_database)
        assert set(table.sharing.last_changed) <= free.keys()
        seen.add(tuple(free.items()))
        seen_sharing.add(frozenset(sharing))
    assert len(seen) > 10
    assert len(seen_sharing) > 3


def test_a_table_stays_as_it_was_while_the_index_moves_on(api, database):
    api.provider("host", PCPU=4)
    index = Worker()
    before = table_of(database, index)

    api.claim("pod", {"host": {"PCPU": 1}})
    after = table_of(database, index)

    assert [[*free_by_root(each).values()] for each in (before, after)] == [[4], [3]]
    assert before.revisions[0] != after.revisions[0]


def test_the_index_goes_back_for_an_older_snapshot(api, database):
    api.provider("host", PCPU=4)
    index = Worker()

    with database.autocommit() as older, snapshot_on(older):
        older.execute(sa.select(trees)).all()
        api.claim("pod", {"host": {"PCPU": 1}})
        assert [*free_by_root(table_of(database, index)).values()] == [3]

        assert [*free_by_root(index.table(older)).values()] == [4]


def test_the_index_follows_a_restore_that_loses_shards(api, database):
    api.provider("host", PCPU=4)
    index = Worker()
    assert len(table_of(database, index)) == 1

    api.delete(f"/resource_providers/{uuid_of('host')}", expect=204)
    database.write(lambda connection: connection.execute(sa.delete(shards)))

    assert len(table_of(database, index)) == 0


@pytest.fixture
def fleet(api):
    """Enough hosts for each shard to have two."""
    trees = [{"hosts": f"h[1-{2 * SHARDS}]", "inventories": {"PCPU": {"total": 4}}}]
    api.post("/fleet/apply", {"trees": trees}, expect=200)
    return {each["name"]: each["uuid"] for each in api.get("/trees?limit=1000").json["trees"]}


def shift(database, milliseconds):
    """Make it look as if every tree had been written that much later."""
    later = sa.update(trees).values(written_at=trees.c.written_at + milliseconds)
    database.write(sa.Connection.execute, later)


def claim_on(api, provider):
    body = {"allocations": {provider: {"resources": {"PCPU": 1}}}, "consumer_generation": None}
    body |= {"project_id": "p", "user_id": "u", "consumer_type": "JOB"}
    api.put(f"/allocations/{uuid_of(provider + 'job')}", body, expect=204)


# How much later a commit's time is than it should be, and how many trees are then read.
COMMITS = {
    "on time": (0, 3),
    "slow": (-2000, 3),
    "by a clock that is behind": (-60_000, 6),
    "by a clock that is ahead": (60_000, 6),
}


@pytest.mark.parametrize(("error", "expected"), COMMITS.values(), ids=list(COMMITS))
def test_catching_up_reads_the_changed_trees_or_at_worst_their_shards(
    api, database, fleet, error, expected
):
    index = Worker()
    shift(database, -3_600_000)
    table_of(database, index)
    for name in ("h1", "h2", "h3"):
        claim_on(api, fleet[name])
    shift(database, error)

    with plans.captured(database) as statements:
        table = table_of(database, index)

    of_trees = [each for each in statements if "trees.totals" in each.text]
    assert sum(map(plans.rows_returned, of_trees)) - 1 == expected  # and one row of facts
    assert free_by_root(table) == database.read(free_in_the_database)


def test_outside_a_snapshot_a_write_that_the_times_miss_is_noticed(api, database):
    api.provider("host", PCPU=4)
    table_of(database, index := Worker())
    api.claim("pod", {"host": {"PCPU": 1}})
    shift(database, -1000)

    with pytest.raises(NeedsSnapshot):
        database.read_autocommit(index.table, on_snapshot=False)


DIFFERENCES = {
    "a trait": lambda api: api.replace("b:node", "traits", []),
    "an aggregate": lambda api: api.replace("b", "aggregates", [uuid_of("rack")]),
    "usage": lambda api: api.claim("pod", {"b:node": {"PCPU": 1}}),
    "a unit rule": lambda api: api.replace(
        "b:node", "inventories", {"PCPU": {"total": 4, "max_unit": 2}}
    ),
    "a child": lambda api: api.provider("b:other", "b"),
}


@pytest.mark.parametrize("change", DIFFERENCES.values(), ids=list(DIFFERENCES))
def test_hosts_are_equal_until_one_differs_in_what_a_search_reads(api, database, change):
    for host in "ab":
        api.provider(host)
        api.provider(f"{host}:node", host, [NUMA], PCPU=4)
    index = Worker()
    assert len(set(table_of(database, index).fingerprints)) == 1

    change(api)

    assert len(set(table_of(database, index).fingerprints)) == 2
