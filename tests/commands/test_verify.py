"""`placement-manage db verify`, on each kind of damage."""

from pathlib import Path

import pytest
import sqlalchemy as sa

from placement.cli.fleet_files.reading import FleetFile
from placement.cmd import manage
from placement.db import locks
from placement.db.closing import SHARDS
from placement.model.descriptions.applying import uuid_of
from placement.service import verify
from tests.support.calls.scheduling import schedule, set_topology
from tests.support.processes import hosts
from tests.support.storage import databases

EXAMPLE = FleetFile((Path(__file__).parents[2] / "etc/fleet.yaml").read_bytes()).body
# Damage in SQL, where {host} and the like are ids, and how it is named.
DAMAGE = {
    "UPDATE inventories SET used = 0 WHERE provider_id = {node} AND resource_class = 'PCPU'": (
        "compute-1:numa1, PCPU: inventories.used is 0, and should be 2"
    ),
    "UPDATE inventories SET used = 1 WHERE provider_id = {other_slot}": (
        "compute-2:fpga0, FPGA_CONTEXT: inventories.used is 1, and should be 0"
    ),
    "UPDATE quotas SET used = 1": ("Project project, PCPU: quotas.used is 1, and should be 2"),
    "UPDATE inventories SET capacity = 2 WHERE provider_id = {slot}": (
        "compute-1:fpga0, FPGA_CONTEXT: inventories.capacity is 2, and should be 1"
    ),
    "UPDATE providers SET root_id = {disk} WHERE id = {node}": (
        "compute-1:numa1: providers.root_id is {disk}, and should be {host}"
    ),
    **{
        f"UPDATE {table} SET root_id = 0 WHERE provider_id = {{disk}}": (
            f"shared-disk: {table}.root_id is 0, and should be {{disk}}"
        )
        for table in ("inventories", "provider_traits", "provider_aggregates")
    },
    **{
        f"UPDATE {table} SET sharing = false WHERE provider_id = {{disk}}": (
            f"shared-disk: {table}.sharing is False, and should be True"
        )
        for table in ("inventories", "provider_aggregates")
    },
    "INSERT INTO trees (id, tree_revision) VALUES ({slot}, 0)": (
        "compute-1:fpga0: it is no root, but has a row in trees"
    ),
    "UPDATE trees SET shard = 999 WHERE id = {disk}": (
        "shared-disk: trees.shard is 999, and should be {disk_shard}"
    ),
    "UPDATE provider_states SET is_root = false": (
        "general-03: provider_states.is_root is False, and should be True"
    ),
    "UPDATE cpus SET consumer_id = NULL": (
        "compute-1:numa1: consumer {job} has 0 CPU ids for 2 PCPU"
    ),
    "UPDATE cpus SET consumer_id = (SELECT id FROM consumers) WHERE provider_id = {other_node}"
    " AND cpu = 4": "compute-2:numa1: consumer {job} has 1 CPU ids for 0 PCPU",
    "INSERT INTO consumers (uuid, project_id, user_id, generation, created_at)"
    " VALUES ('orphan', 'p', 'u', 1, '2026-01-01 00:00:00')": "Consumer orphan has no allocations",
    **{
        f"UPDATE consumers SET {column} = 'lost' WHERE uuid = '{{job}}'": (
            f"Consumer {{job}}: consumers.{column} is lost, and should be None"
        )
        for column in ("gang", "gang_request")
    },
    "UPDATE pools SET host_count = 3": "Pool pinned: pools.host_count is 3, and should be 4",
    "DELETE FROM pool_hosts WHERE host = 'compute-1'": "Pool pinned: pool_hosts lacks compute-1",
    "INSERT INTO pool_hosts VALUES ('stray', 'pinned', 'stray')": (
        "Pool pinned: pool_hosts has stray in excess"
    ),
    "DELETE FROM provider_aggregates WHERE provider_id = {host}"
    " AND aggregate IN (SELECT aggregate FROM pools)": (
        "Pool pinned: its host compute-1 is not in its aggregate"
    ),
    "INSERT INTO provider_aggregates SELECT {disk}, aggregate, {disk}, true FROM pools": (
        "Pool pinned: shared-disk is in its aggregate, but not one of its hosts"
    ),
    "DELETE FROM maintenance_hosts": (
        "Maintenance fans: maintenance_hosts lacks general-01, general-02"
    ),
    "INSERT INTO maintenance_hosts VALUES ('fans', 'stray')": (
        "Maintenance fans: maintenance_hosts has stray in excess"
    ),
    "UPDATE domain_hosts SET domain = 'r2' WHERE host = 'compute-1'": (
        "Topology: domain_hosts is wrong about compute-1"
    ),
}
OUTDATED = "compute-1: its totals or its fingerprint in trees are outdated"
# These are named only where there is no other damage.
DAMAGED_TOTALS = {
    "UPDATE trees SET totals = '{{}}' WHERE id = {host}": OUTDATED,
    "UPDATE trees SET totals = NULL WHERE id = {host}": OUTDATED,
    "UPDATE trees SET fingerprint = 1 WHERE id = {host}": OUTDATED,
    "DELETE FROM shards WHERE id = {host_shard}": (
        "Shard {host_shard}: its checksum is not that of its trees"
    ),
}
BEYOND_REPAIR = {
    "INSERT INTO pools (name, aggregate, hosts, host_count, cpu_manager_policy)"
    " VALUES ('another', 'a', 'compute-1', 1, 'none')": "several pools name it",
    "UPDATE providers SET parent_id = {slot} WHERE id = {node}": "its parents lead to no root",
    "DELETE FROM cpus WHERE provider_id = {node} AND cpu > 4": "has 1 CPU ids for 2 PCPU",
}
PROVIDERS = {
    "host": "compute-1",
    "node": "compute-1:numa1",
    "slot": "compute-1:fpga0",
    "other_node": "compute-2:numa1",
    "other_slot": "compute-2:fpga0",
    "disk": "shared-disk",
}


@pytest.fixture
def blanks(api, database):
    api.put("/quotas/project", {"limits": {"PCPU": 9}}, expect=200)
    api.post("/fleet/apply", EXAMPLE, expect=200)
    api.put("/maintenance/fans", {"hosts": "general-[01-02]"}, expect=200)
    set_topology(api, ["rack"], {"r1": "compute-[1-2]", "r2": "compute-3"})
    wanted = {"PCPU": 2, "FPGA_CONTEXT": 1, "DISK_GB": 5}
    where = {"in_tree": uuid_of("compute-1"), "topology_policy": "single-numa-node"}
    (placement,) = schedule(api, wanted, ["job"], **where)
    ids = {row.name: row.id for row in database.read(databases.contents)["providers"]}
    known = {key: ids[name] for key, name in PROVIDERS.items()}
    shards = {f"{key}_shard": own_id % SHARDS for key, own_id in known.items()}
    return known | shards | {"job": placement["consumer"]}


def damage(database, sql, blanks):
    database.write(sa.Connection.execute, sa.text(sql.format(**blanks)))


def books(database):
    rows = database.read(databases.contents)
    trees = [(row.id, row.shard) for row in rows["trees"]]
    return rows | {"trees": trees, "shards": None, "named_locks": None}


def description(differences):
    return [each.description for each in differences]


def test_an_unreadable_record_of_fleet_files_is_named_and_forgotten(api, database, blanks):
    damage(database, "UPDATE fleet_records SET record = '[' WHERE provider_id = {disk}", blanks)
    damage(database, "UPDATE pools SET fleet_record = '{{}}'", blanks)

    assert description(database.write(verify.repair)) == [
        "shared-disk: its record of fleet files is unreadable",
        "Pool pinned: its record of fleet files is unreadable",
    ]
    assert database.read(verify.find_differences) == []
    assert api.post("/fleet/apply", EXAMPLE, expect=200).json["changes"] == []


def test_each_kind_of_damage_is_named_and_repaired(database, blanks):
    sound = books(database)
    assert database.read(verify.find_differences) == []

    for sql, name in (DAMAGE | DAMAGED_TOTALS).items():
        damage(database, sql, blanks)

        assert description(database.read(verify.find_differences)) == [name.format(**blanks)]
        assert description(database.write(verify.repair)) == [name.format(**blanks)]
        assert books(database) == sound, sql
        assert database.read(verify.find_differences) == [], sql


def test_a_lost_row_of_a_tree_is_restored_with_its_shards_checksum(database, blanks):
    damage(database, "DELETE FROM trees WHERE id = {host}", blanks)

    assert description(database.write(verify.repair)) == [
        f"Shard {blanks['host_shard']}: its checksum is not that of its trees",
        "compute-1: it is a root, but has no row in trees",
    ]
    assert database.read(verify.find_differences) == []


def test_a_worker_forgets_the_damage_that_it_has_cached(api, database, blanks):
    query = f"resources=FPGA_CONTEXT:1&in_tree={uuid_of('compute-1')}"
    damage(database, "UPDATE inventories SET used = 0", blanks)
    database.write(locks.lock_every_tree)  # so that the totals take the damage on
    assert api.offers(query)

    database.write(verify.repair)

    assert api.offers(query) == []
    summaries = api.candidates(f"resources=PCPU:1&in_tree={uuid_of('compute-1')}")
    slot = summaries["provider_summaries"][uuid_of("compute-1:fpga0")]
    assert slot["resources"] == {"FPGA_CONTEXT": {"capacity": 1, "used": 1}}


@pytest.fixture
def command(database_url, tmp_path, capsys):
    def run(*options):
        config = hosts.write_config(tmp_path, database_url, "")
        status = manage.main(["--config-file", config, "db", "verify", *options])
        return status, capsys.readouterr().out.splitlines()

    return run


def test_the_command_repairs_all_at_once_and_only_when_asked(database, blanks, command):
    sound = books(database)
    for sql in DAMAGE:
        damage(database, sql.replace("id FROM consumers", "min(id) FROM consumers"), blanks)
    damaged, count = books(database), len(DAMAGE)

    status, lines = command()

    assert (status, lines[-1]) == (1, f"Differences: {count}. --repair mends {count}.")
    assert books(database) == damaged

    status, lines = command("--repair")

    assert (status, lines[-1]) == (0, f"Differences repaired: {count}. Left: 0.")
    assert books(database) == sound
    assert command() == (0, ["The books agree."])


@pytest.mark.parametrize(
    ("sql", "name"), BEYOND_REPAIR.items(), ids=["two pools", "a loop", "too few CPUs"]
)
def test_what_has_no_right_value_is_left_to_a_person(database, blanks, command, sql, name):
    damage(database, sql, blanks)
    damaged = books(database)

    status, lines = command("--repair")

    assert status == 1
    assert lines[0].endswith(f"{name}. Mend it by hand.")
    assert books(database) == damaged
