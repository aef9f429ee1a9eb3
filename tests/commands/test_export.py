from contextlib import closing

import pytest
import sqlalchemy as sa

from placement.db import tables, unfinished_import
from placement.db.connection.database import Database
from placement.model.errors import SetupError
from placement.model.settings import DatabaseSettings, PlacementSettings
from placement.service import tokens
from placement.service.moving import bulk
from placement.service.moving.exporting.exporter import export_database
from placement.service.moving.importing.importer import import_database
from placement.service.moving.problems import CopyStopped
from tests.commands.test_import import COPY, copied, stored
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import schedule, schedule_body
from tests.support.storage import databases
from tests.support.storage.openstack_database import OpenStackDatabase, metadata
from tests.support.storage.racing import race

IGNORES_CASE = databases.ENGINE not in ("sqlite", "postgresql")
USAGE = """
    SELECT p.name, c.name, a.used FROM allocations a
    JOIN resource_providers p ON p.id = a.resource_provider_id
    JOIN resource_classes c ON c.id = a.resource_class_id
"""
TRAITS = """
    SELECT p.name, t.name, p.generation FROM resource_provider_traits l
    JOIN resource_providers p ON p.id = l.resource_provider_id JOIN traits t ON t.id = l.trait_id
"""


@pytest.fixture(scope="module")
def reused_target(tmp_path_factory):
    with databases.scratch_database(tmp_path_factory.mktemp("target")) as url:
        yield OpenStackDatabase(url, keys=True)


@pytest.fixture
def target(reused_target):
    reused_target.run(
        "UPDATE resource_providers SET root_provider_id = NULL, parent_provider_id = NULL",
        "DELETE FROM resource_provider_traits",
        "DELETE FROM consumers",
        *(f"DELETE FROM {name}" for name in metadata.tables),
    )
    return reused_target


@pytest.fixture
def cloud(database, tmp_path):
    """`database`, with the small cloud of the import's tests."""
    source = OpenStackDatabase(f"sqlite:///{tmp_path}/old.db").fill()
    import_database(database, source.url, PlacementSettings(), lambda *_: None)
    return database


def run(database, url, progress=lambda *_: None, **options):
    return export_database(database, url, progress, **options)


def is_empty(target):
    return not any(target.select(f"SELECT 1 FROM {name}") for name in metadata.tables)


def test_what_goes_back_can_be_imported_again_unchanged(cloud, target, tmp_path):
    report = run(cloud, target.url)

    with closing(Database(DatabaseSettings(f"sqlite:///{tmp_path}/again.db"))) as again:
        repairs = import_database(again, target.url, PlacementSettings(), lambda *_: None).repairs
        now = copied(again)
        catalogs = [f"{name} name created_at" for name in ("traits", "resource_classes")]
        for catalog in catalogs:
            dated = {row for row in stored(cloud, catalog) if row.name != "FPGA_CONTEXT"}
            assert dated <= set(stored(again, catalog))
    # The target numbers consumers itself.
    for selection, rows in COPY.items():
        first = int(selection.startswith(("consumers", "allocations")))
        assert [tuple(row[first:]) for row in now[selection]] == [row[first:] for row in rows]
    assert (report.losses, report.source_change, +repairs) == ([], None, {})


def test_ids_are_those_that_openstack_placement_counts_on(cloud, target):
    run(cloud, target.url)

    classes = dict(target.select("SELECT name, id FROM resource_classes"))
    assert (classes["VCPU"], classes["DISK_GB"], classes["CUSTOM_GOLD"]) == (0, 2, 10_000)
    assert not {"FPGA_CONTEXT", "CUSTOM_FPGA_CONTEXT"} & set(classes)
    assert target.select("SELECT DISTINCT root_provider_id FROM resource_providers") == [(2,), (3,)]
    target.run(
        "INSERT INTO resource_providers (uuid) VALUES ('new')",
        "INSERT INTO projects (external_id) VALUES ('new')",
        "INSERT INTO traits (name) VALUES ('CUSTOM_NEW')",
    )
    assert target.select("SELECT id > 7 FROM resource_providers WHERE uuid = 'new'") == [(True,)]


def test_names_that_the_target_has_already_are_used(cloud, target):
    target.add(traits=[(77, "CUSTOM_FAST")], resource_classes=[(2, "DISK_GB")])

    run(cloud, target.url)

    assert (77,) in target.select("SELECT trait_id FROM resource_provider_traits")
    assert ("pool", "DISK_GB", 20) in target.select(USAGE)


def test_a_host_in_an_open_maintenance_window_goes_back_as_a_disabled_one(api, database, target):
    for name, start in ("now", "2020-01-01T00:00:00Z"), ("later", "2100-01-01T00:00:00Z"):
        api.provider(name, VCPU=1)
        api.put(f"/maintenance/{name}", {"hosts": name, "start": start}, expect=200)

    run(database, target.url)

    marked = "SELECT name FROM resource_providers WHERE id IN (SELECT resource_provider_id FROM {})"
    assert target.select(marked.format("resource_provider_traits")) == [("now",)]


def test_the_command_says_what_becomes_of_all_that_the_target_cannot_hold(
    api, database, database_url, target, run_manage
):
    api.provider("host\x1b", PCPU=4, VCPU={"total": 3, "allocation_ratio": 1 / 3})
    api.provider("slot", parent="host\x1b", FPGA_CONTEXT=2)
    api.provider("marked", traits=["COMPUTE_STATUS_DISABLED"])
    api.provider("down")
    cpus = {"resource_provider_generation": api.generation("host\x1b"), "cores": [[0, 1], [2, 3]]}
    api.put("/resource_providers/" + uuid_of("host\x1b") + "/cpus", cpus, expect=200)
    api.put("/pools/rack", {"hosts": "down"}, expect=200)
    api.post(f"/resource_providers/{uuid_of('down')}/heartbeat", {"ttl": 60}, expect=204)
    schedule(api, {"PCPU": 2, "FPGA_CONTEXT": 1}, ["job"], ttl=600)
    schedule(api, {"FPGA_CONTEXT": 1}, ["late"], ttl=600)
    booking = schedule_body({"VCPU": 1}, project_id="p", user_id="u", duration=600)
    api.post("/reservations", booking | {"uuid": uuid_of("booked")}, expect=201)
    for name in "host\x1b", "slot", "marked":
        api.set_enabled(name, False)
    api.put("/maintenance/fans", {"hosts": "marked"}, expect=200)
    database.write(tokens.create, ["admin"])
    for change in (
        sa.update(tables.consumers).filter_by(uuid=uuid_of("late")).values(expires_at=1),
        sa.update(tables.provider_states).filter_by(enabled=True).values(alive_until=1),
    ):
        database.write(sa.Connection.execute, change)

    status, output, error = run_manage(database_url, "db", "export", target.url)

    assert (status, error) == (0, "")
    losses = output.split("\n\n")[1].splitlines()[1:]
    rounded = ["Allocation ratios of more than 6 digits: 1", r"  host\x1b: VCPU"]
    assert [line.partition(". ")[0] for line in losses] == [
        *("Disabled hosts: 2", r"  host\x1b", "  marked"),
        *("Hosts that are down: 1", "  down"),
        "Withheld inventories within hosts, or of sharing providers: 1",
        "  slot: FPGA_CONTEXT, reserved was 0",
        "Providers with a heartbeat: 1",
        "Inventories of FPGA_CONTEXT: 1",
        *(rounded if IGNORES_CASE else ()),
        *("Leases: 1", f"  {uuid_of('job')}"),
        *("Leases that have run out: 1", f"  {uuid_of('late')}"),
        "Consumers with CPU ids: 1",
        "Consumers with a name, a gang or a request: 1",
        *("Pools: 1", "  rack"),
        *("Maintenance windows: 1", "  fans"),
        "Tokens: 1",
        *("Reservations: 1", f"  {uuid_of('booked')}"),
        "Events, with the trait history: 17",
    ]
    assert target.select(USAGE) == [("host\x1b", "PCPU", 2), ("slot", "CUSTOM_FPGA_CONTEXT", 1)]
    assert target.select(TRAITS) == [
        (name, "COMPUTE_STATUS_DISABLED", api.generation(name))
        for name in ("down", "host\x1b", "marked")
    ]


def test_what_is_out_of_service_is_not_offered_again(api, database, target):
    api.provider("host", VCPU=4)
    api.provider("node", parent="host", PCPU=4)
    api.provider("gpu", parent="node", PGPU=1)
    api.provider("disk", traits=["MISC_SHARES_VIA_AGGREGATE"], DISK_GB=9)
    for name in "node", "disk":
        api.set_enabled(name, False)

    run(database, target.url)

    assert target.select("SELECT total, reserved FROM inventories") == [
        *((1, 1), (4, 0), (4, 4), (9, 9))
    ]


def test_a_host_is_not_down_because_the_service_was_stopped(api, database, target):
    for name, last_seen in ("dead", 1_000), ("alive", 90_000), ("also alive", 100_000):
        api.provider(name)
        api.post(f"/resource_providers/{uuid_of(name)}/heartbeat", {"ttl": 60}, expect=204)
        states = tables.provider_states
        newest = sa.update(states).where(states.c.last_seen > 100_000)
        times = {"last_seen": last_seen, "alive_until": last_seen + 60_000}
        database.write(sa.Connection.execute, newest.values(times))

    run(database, target.url)

    assert [row[:2] for row in target.select(TRAITS)] == [("dead", "COMPUTE_STATUS_DISABLED")]


def test_missing_hardware_is_wholly_reserved(api, database_url, target, run_manage):
    for amounts in ({"PGPU": {"total": 2}}, None):
        child = [{"name": "h:gpu", "parent": "h", "inventories": amounts}] if amounts else []
        body = {"reporter": "r", "ttl": 600, "providers": [{"name": "h"}, *child]}
        api.post("/reports", body, expect=200)

    _, output, _ = run_manage(database_url, "db", "export", target.url)

    assert "Inventories of missing hardware: 1" in output
    assert target.select("SELECT total, reserved FROM inventories") == [(2, 2)]


def test_a_target_from_before_consumer_types(cloud, tmp_path):
    target = OpenStackDatabase(f"sqlite:///{tmp_path}/train.db", keys=True)
    target.run(
        "DROP TABLE consumer_types",
        "DROP TABLE consumers",
        "CREATE TABLE consumers (id INTEGER PRIMARY KEY, uuid, project_id, user_id, generation, "
        "created_at, updated_at)",
    )

    [loss] = run(cloud, target.url).losses

    assert (loss.what, loss.count) == ("Consumers with a type", 1)
    assert len(target.select(USAGE)) == 3


def test_two_classes_are_never_merged(api, database, target):
    api.provider("slot", FPGA_CONTEXT=1, CUSTOM_FPGA_CONTEXT=1)

    with pytest.raises(CopyStopped, match="CUSTOM_FPGA_CONTEXT, which has inventories"):
        run(database, target.url)


def test_names_that_the_target_cannot_tell_apart_stop_the_export(api, database, target):
    api.provider("host")
    api.provider("HOST")

    if IGNORES_CASE:
        with pytest.raises(CopyStopped, match=r"ignores case.*'HOST'"):
            run(database, target.url)
        assert is_empty(target)
    else:
        assert run(database, target.url).rows["resource_providers"] == 2


@pytest.mark.parametrize(
    ("garble", "message"),
    [
        (lambda rows: rows[1:], "2 rows in allocations, not 3"),
        (lambda rows: [(*row[:3], 4, row[4]) for row in rows], "in use, but the copy"),
    ],
    ids=["counts", "usage"],
)
def test_a_bad_copy_is_found_and_leaves_nothing(cloud, target, monkeypatch, garble, message):
    insert = bulk.insert

    def faulty_insert(connection, table, columns, rows):
        insert(connection, table, columns, garble(rows) if table.name == "allocations" else rows)

    monkeypatch.setattr(bulk, "insert", faulty_insert)

    with pytest.raises(CopyStopped, match=message):
        run(cloud, target.url)

    assert is_empty(target)


WRITES = {
    "claim": lambda api, n: api.claim(f"guest{n}", {"host": {"VCPU": 1}}),
    "status": lambda api, n: api.set_enabled("host", bool(n)),
    "renewal": lambda api, n: api.post(
        f"/consumers/{uuid_of('job')}/renew", {"ttl": 700 + n}, expect=200
    ),
    "heartbeat": lambda api, n: api.post(
        f"/resource_providers/{uuid_of('host')}/heartbeat", {"ttl": 700 + n}, expect=204
    ),
    "quota": lambda api, n: api.put("/quotas/p", {"limits": {"VCPU": n}}, expect=200),
    "pool": lambda api, n: api.put("/pools/p", {"hosts": f"absent{n}"}, expect=200),
    "maintenance": lambda api, n: (
        api.delete("/maintenance/m", expect=204)
        if n
        else api.put("/maintenance/m", {"hosts": "host"}, expect=200)
    ),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=list(WRITES))
def test_a_write_meanwhile_fails_an_export_unless_it_is_a_rehearsal(
    api, database, database_url, target, write, run_manage, monkeypatch
):
    api.provider("host", VCPU=9)
    schedule(api, {"VCPU": 1}, ["job"], ttl=600)
    numbers = iter(range(2))

    def meanwhile(_, stage):
        if stage == "Indexing and checking":
            write(api, next(numbers))

    monkeypatch.setattr(bulk.Writer, "announce", meanwhile)

    status, _, error = run_manage(database_url, "db", "export", target.url)
    assert (status, "source changed" in error, is_empty(target)) == (1, True, True)
    status, _, error = run_manage(database_url, "db", "export", "--no-final", target.url)
    assert (status, "source changed" in error, is_empty(target)) == (0, True, False)


def test_of_two_exports_at_once_one_fills_the_target(cloud, target):
    def attempt():
        try:
            run(cloud, target.url)
        except SetupError as error:
            return str(error).partition(" (")[0]
        return "exported"

    outcomes = sorted(race(attempt, attempt))

    assert outcomes == ["The target already holds resource_providers", "exported"]
    assert len(target.select(USAGE)) == 3


def test_a_wrong_target_is_explained(database, database_url, tmp_path):
    (tmp_path / "empty.db").touch()

    for url, message in {
        database_url: "not an OpenStack Placement database",
        f"sqlite:///{tmp_path}/empty.db": "own `placement-manage db sync`",
        f"sqlite:///{tmp_path}/missing.db": "no file",
    }.items():
        with pytest.raises(SetupError, match=message):
            run(database, url)


def test_an_error_of_the_target_is_blamed_on_it_with_a_warning(
    cloud, database_url, run_manage, target, monkeypatch
):
    monkeypatch.setattr(bulk, "insert", lambda to, *_: to.exec_driver_sql("DELETE FROM absent"))

    status, _, error = run_manage(database_url, "db", "export", target.url)

    assert (status, "The target database cannot be written" in error) == (1, True)
    assert "Do not start OpenStack Placement" in error


@pytest.mark.skipif(not IGNORES_CASE, reason="only MariaDB and MySQL connect to no database")
def test_a_url_that_names_no_database_is_explained(database, database_url):
    server = sa.make_url(database_url).set(database="").render_as_string(hide_password=False)

    with pytest.raises(SetupError, match="names no database"):
        run(database, server)


def test_an_unfinished_import_is_not_exported(database, target):
    database.write(unfinished_import.mark)

    with pytest.raises(SetupError, match="has not finished"):
        run(database, target.url)
