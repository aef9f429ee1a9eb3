import json
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import pytest
import sqlalchemy as sa

from placement.conf.loading import load
from placement.db import schema, tables, unfinished_import
from placement.db.connection import engines
from placement.db.connection.database import Database
from placement.model.errors import PlacementError, SetupError
from placement.model.fleet.providers import MAX_AMOUNT
from placement.model.settings import DatabaseSettings, PlacementSettings
from placement.service.moving import bulk
from placement.service.moving.importing.importer import import_database
from placement.service.moving.importing.transfer import Repair
from placement.service.moving.problems import CopyStopped
from placement.service.moving.source import open_source
from placement.wsgi.assembly import assemble
from tests.commands.conftest import configure
from tests.support.storage import databases
from tests.support.storage.openstack_database import (
    CARD,
    CREATED,
    DISK_GB,
    FAST,
    GOLD,
    GUEST,
    HOST,
    NUMA,
    POOL,
    RACK,
    UNTYPED,
    UPDATED,
    VCPU,
    OpenStackDatabase,
    uuid_of,
)
from tests.support.storage.racing import race

OTHER = uuid_of(300)
DEFAULT_OWNERS = PlacementSettings(
    incomplete_consumer_project_id="no project", incomplete_consumer_user_id="no user"
)
COPY = {
    "providers id uuid name generation parent_id root_id created_at updated_at": [
        (NUMA, uuid_of(NUMA), "numa", 4, HOST, HOST, CREATED, None),
        (HOST, uuid_of(HOST), "hôte\t\\N 100% 🙂", 9, None, HOST, CREATED, UPDATED),
        (POOL, uuid_of(POOL), "pool", 2, None, POOL, CREATED, None),
        (CARD, uuid_of(CARD), "card", 0, NUMA, HOST, CREATED, None),
    ],
    "trees id": [(HOST,), (POOL,)],
    "provider_traits provider_id trait root_id": [
        (POOL, "MISC_SHARES_VIA_AGGREGATE", POOL),
        (CARD, "CUSTOM_FAST", HOST),
    ],
    "provider_aggregates provider_id aggregate root_id sharing": [
        (NUMA, RACK, HOST, False),
        (POOL, RACK, POOL, True),
    ],
    "inventories total reserved min_unit max_unit step_size allocation_ratio updated_at": [
        (12, 2, 1, 8, 1, 0.7, UPDATED),
        (100, 0, 5, 90, 5, 1.0, None),
        (1, 0, 1, 1, 1, 1.5, None),
    ],
    "inventories provider_id resource_class root_id sharing capacity used": [
        (NUMA, "VCPU", HOST, False, 7, 10),
        (POOL, "DISK_GB", POOL, True, 100, 20),
        (CARD, "CUSTOM_GOLD", HOST, False, 1, 0),
    ],
    "consumers id uuid project_id user_id consumer_type generation created_at updated_at": [
        (5, GUEST, "project", "user", "INSTANCE", 3, CREATED, UPDATED),
        (6, UNTYPED, "project", "user", None, 1, CREATED, None),
    ],
    "allocations consumer_id provider_id resource_class amount created_at": [
        (5, NUMA, "VCPU", 6, CREATED),
        (5, POOL, "DISK_GB", 20, CREATED),
        (6, NUMA, "VCPU", 4, CREATED),
    ],
}


@pytest.fixture(scope="module")
def reused_source(tmp_path_factory):
    with databases.scratch_database(tmp_path_factory.mktemp("source")) as url:
        yield OpenStackDatabase(url)


@pytest.fixture
def source(reused_source):
    return reused_source.fill()


@pytest.fixture
def source_file(tmp_path):
    return OpenStackDatabase(f"sqlite:///{tmp_path}/old cloud #1.db").fill()


def run(database, url, progress=lambda *_: None, **options):
    return import_database(database, url, DEFAULT_OWNERS, progress, **options)


def opened(url):
    return closing(Database(DatabaseSettings(url)))


def stored(database, table_and_columns):
    name, *columns = table_and_columns.split()
    table = tables.metadata.tables[name]
    query = sa.select(*(table.c[column] for column in columns)).order_by(*table.primary_key)
    return database.read(lambda connection: connection.execute(query).all())


def copied(database):
    return {selection: stored(database, selection) for selection in COPY}


def test_everything_comes_across(source, database):
    report = run(database, source.url)

    assert copied(database) == COPY
    assert (report.overfull_inventories, +report.repairs) == (1, {})
    assert {("HW_FROM_LATER", CREATED), ("MISC_SHARES_VIA_AGGREGATE", CREATED)} <= set(
        stored(database, "traits name created_at")
    )


def test_hosts_join_the_pools_that_were_made_before_them(source, database, api):
    aggregate = api.put("/pools/early", {"hosts": "pool,numa"}, expect=200).json["aggregate"]

    run(database, source.url)

    members = stored(database, "provider_aggregates provider_id aggregate root_id sharing")
    assert [row for row in members if row.aggregate != RACK] == [(POOL, aggregate, POOL, True)]


def test_a_target_without_a_schema_gets_one_even_after_a_failure(source_file, empty_database_url):
    source_file.add(allocations=[(GUEST, HOST, VCPU, 1)])
    with opened(empty_database_url) as target:
        with pytest.raises(PlacementError, match="no such inventory"):
            run(target, source_file.url)

        run(target, source_file.fill().url)

        assert copied(target) == COPY


@pytest.mark.engine
def test_the_command_copies_into_sqlite_and_sums_up(source, tmp_path, run_manage):
    source.add(consumers=[(7, OTHER, 1, 1, 0)])
    url = f"sqlite:///{tmp_path}/new.db"

    status, output, warnings = run_manage(url, "db", "import", source.url, "--final")

    assert (status, warnings) == (0, "")
    with opened(url) as target:
        assert copied(target) == COPY
    assert {
        "Providers: 4",
        "Allocations: 3",
        "New traits: 2",
        "Consumers dropped, as they hold nothing: 1",
        "Inventories used beyond their capacity: 1",
    } <= set(output.splitlines())


def test_keys_and_indexes_are_intact_and_new_rows_get_free_ids(source, database):
    def structure(connection):
        inspector = sa.inspect(connection)
        found = inspector.get_multi_foreign_keys(), inspector.get_multi_indexes()
        # As text, since SQLite's condition of a partial index is an object that equals no other.
        return [json.dumps(sorted(each.items()), default=str) for each in found]

    def add_rows(connection):
        new = {"uuid": OTHER, "generation": 0, "created_at": CREATED}
        provider = sa.insert(tables.providers).values(name="new", root_id=0, **new)
        consumer = sa.insert(tables.consumers).values(project_id="p", user_id="u", **new)
        return [connection.execute(row).inserted_primary_key.id for row in (provider, consumer)]

    before = database.read(structure)
    run(database, source.url)
    provider_id, consumer_id = database.write(add_rows)

    assert database.read(structure) == before
    assert provider_id > CARD
    assert consumer_id > 6


def test_uuids_take_their_canonical_spelling(source, database):
    source.run(
        "UPDATE resource_providers SET uuid = upper(uuid)",
        "UPDATE placement_aggregates SET uuid = replace(uuid, '-', '')",
        "UPDATE consumers SET uuid = upper(uuid)",
        "UPDATE allocations SET consumer_id = upper(consumer_id)",
    )

    run(database, source.url)

    assert copied(database) == COPY


def test_rows_that_dangle_harmlessly_are_dropped_and_counted(source, database):
    source.add(
        consumers=[(7, OTHER, 1, 1, 0), (8, GUEST.replace("-", ""), 1, 1, 0)],
        inventories=[(99, VCPU, 1, 0, 1, 1, 1), (HOST, 9999, 1, 0, 1, 1, 1)],
        resource_provider_traits=[(99, FAST), (HOST, 99)],
        resource_provider_aggregates=[(99, 1), (HOST, 99)],
    )

    report = run(database, source.url)

    assert copied(database) == COPY
    assert report.repairs == {
        Repair.EMPTY_CONSUMER: 2,
        Repair.ORPHANED_INVENTORY: 2,
        Repair.ORPHANED_TRAIT: 2,
        Repair.ORPHANED_AGGREGATE: 2,
    }


def test_claims_survive_lost_consumers_lost_owners_and_repeated_rows(source, database):
    source.run("UPDATE consumers SET project_id = 99 WHERE id = 6")
    source.add(
        allocations=[(OTHER, POOL, DISK_GB, 5), (GUEST, NUMA, VCPU, 1), (OTHER, POOL, DISK_GB, 10)]
    )

    report = run(database, source.url)

    assert stored(database, "consumers id uuid project_id user_id generation") == [
        (5, GUEST, "project", "user", 3),
        (6, UNTYPED, "no project", "user", 1),
        (7, OTHER, "no project", "no user", 0),
    ]
    assert stored(database, "allocations consumer_id amount") == [(5, 7), (5, 20), (6, 4), (7, 15)]
    assert stored(database, "inventories used") == [(11,), (35,), (0,)]
    assert +report.repairs == {
        Repair.MISSING_CONSUMER: 1,
        Repair.MISSING_OWNER: 1,
        Repair.REPEATED_ALLOCATION: 2,
    }


def test_an_allocation_belongs_to_the_consumer_that_the_source_matches_it_with(source, database):
    source.add(allocations=[(GUEST.upper(), CARD, GOLD, 1)])

    if databases.BACKEND == "mysql":
        run(database, source.url)
        assert (5, CARD) in stored(database, "allocations consumer_id provider_id")
    else:
        with pytest.raises(PlacementError, match=f"{GUEST} and {GUEST.upper()}"):
            run(database, source.url)


def test_missing_values_are_filled_and_fractions_of_a_second_dropped(source, database):
    source.add(resource_providers=[(8, OTHER, *[None] * 5, UPDATED.replace(microsecond=9))])

    run(database, source.url)

    providers = stored(database, "providers name generation created_at updated_at")
    assert providers[-1] == (OTHER, 0, UPDATED, UPDATED)


BARE = GUEST.replace("-", "")
STOPS = {
    "two spellings of a provider": (
        {"resource_providers": [(8, uuid_of(POOL).upper(), "twin")]},
        f"providers {uuid_of(POOL)} and {uuid_of(POOL).upper()} have the same uuid",
    ),
    "two spellings of a consumer": (
        {"consumers": [(7, BARE, 1, 1, 0)], "allocations": [(BARE, CARD, GOLD, 1)]},
        f"consumers {GUEST} and {BARE} have the same uuid",
    ),
    "two spellings of an aggregate": (
        {"placement_aggregates": [(2, RACK.upper())], "resource_provider_aggregates": [(CARD, 2)]},
        f"aggregates {RACK} and {RACK.upper()} have the same uuid",
    ),
    "a consumer that is no uuid": (
        {"allocations": [("vm-1", CARD, GOLD, 1)]},
        "consumer 'vm-1' is not named by a uuid",
    ),
    "a lost parent": (
        {"resource_providers": [(8, OTHER, "lost", 0, 8, 99)]},
        f"{OTHER} has no root",
    ),
    "its own parent": (
        {"resource_providers": [(8, OTHER, "loop", 0, 8, 8)]},
        f"{OTHER} has no root",
    ),
    "a claim without inventory": (
        {"allocations": [(GUEST, HOST, VCPU, 2)]},
        f"{GUEST} holds 2 VCPU on provider {uuid_of(HOST)}, which has no such inventory",
    ),
    "a claim on a lost provider": (
        {"allocations": [(GUEST, 99, VCPU, 2)]},
        f"{GUEST} holds 2 VCPU on a provider that is gone",
    ),
    "a claim of a lost class": (
        {"allocations": [(GUEST, HOST, 9999, 2)]},
        f"{GUEST} holds 2 of an unknown class",
    ),
    "repeated rows too large to add": (
        {"allocations": [(GUEST, NUMA, VCPU, MAX_AMOUNT)]},
        f"{GUEST} holds {MAX_AMOUNT + 6} VCPU .* more than",
    ),
}


@pytest.mark.parametrize(("rows", "message"), STOPS.values(), ids=list(STOPS))
def test_damage_stops_the_import_by_name_and_leaves_nothing(source, database, rows, message):
    source.add(**rows)
    before = database.read(databases.contents)

    with pytest.raises(PlacementError, match=message):
        run(database, source.url)

    assert database.write(unfinished_import.clear)
    assert database.read(databases.contents) == before | {"named_locks": ANY}


def test_one_run_lists_every_problem_and_no_more(source, database, database_url, run_manage):
    lost, twin = uuid_of(301), uuid_of(POOL).upper()
    source.add(
        resource_providers=[(8, twin, "twin"), (9, lost, "lost", 0, 9, 99), (10, "\x1b[0m", "odd")],
        inventories=[(9, VCPU, 1, 0, 1, 1, 1, CREATED, None, 1.0)],
        allocations=[
            (GUEST, 9, VCPU, 1),  # which is sound, but for its provider's parent
            (GUEST, 98, VCPU, 2),
            (UNTYPED, 8, VCPU, 3),
            ("vm-1", CARD, GOLD, 1),
            ("vm-2", HOST, GOLD, 1),
        ],
    )

    status, output, error = run_manage(database_url, "db", "import", source.url)

    assert (status, output) == (1, "")
    assert error.splitlines() == [
        f"Provider {lost} has no root, as a parent is gone or the parents loop.",
        f"The source's providers {uuid_of(POOL)} and {twin} have the same uuid in two spellings.",
        r"The source's provider '\x1b[0m' is not named by a uuid.",
        "The source's consumer 'vm-1' is not named by a uuid.",
        "The source's consumer 'vm-2' is not named by a uuid.",
        f"Consumer {GUEST} holds 2 VCPU on a provider that is gone (id 98).",
        f"Consumer {UNTYPED} holds 3 VCPU on provider {twin}, which has no such inventory.",
        f"Consumer vm-2 holds 1 CUSTOM_GOLD on provider {uuid_of(HOST)}, which has no such "
        "inventory.",
        "placement-manage: Nothing was imported. Problems: 8.",
    ]


def test_values_that_only_the_source_can_store_are_listed(source_file, database):
    source_file.run("UPDATE inventories SET allocation_ratio = 9e999 WHERE total = 12")
    source_file.add(resource_providers=[(8, OTHER, "a\0b")])

    with pytest.raises(CopyStopped) as raised:
        run(database, source_file.url)

    *nul, ratio = raised.value.reasons
    assert ratio == f"Provider {uuid_of(NUMA)} has an allocation_ratio of inf for VCPU"
    assert len(nul) == (databases.ENGINE == "postgresql")


@pytest.mark.parametrize("failure", ["damage", "no source", "a malformed URL"])
def test_an_unfinished_import_is_not_served_until_it_is_run_again(
    source_file, empty_database_url, run_manage, upgrade_check, tmp_path, failure
):
    url = empty_database_url
    source_file.add(allocations=[(GUEST, 99, VCPU, 1)])
    bad = {"damage": source_file.url, "no source": f"{source_file.url}x"}.get(failure, "?")

    assert run_manage(url, "db", "import", bad)[0] == 1

    assert run_manage(url, "db", "sync")[0] == 0
    status, report, _ = upgrade_check(url, "--json")
    assert (status, "import into this database has not finished" in report) == (2, True)
    for more in ("", "sync_on_startup = true"):
        with pytest.raises(SetupError, match="has not finished"):
            assemble(load([configure(tmp_path, url, more)]))
    assert run_manage(url, "db", "import", source_file.fill().url)[0] == 0
    assert upgrade_check(url)[0] == 0


def test_a_service_that_was_started_too_early_refuses_until_the_import_ends(
    source_file, database, database_url, tmp_path
):
    config = configure(tmp_path, database_url, "[api]\nauth_strategy = noauth2")
    client = assemble(load([config])).test_client()

    def statuses():
        paths = "/resource_providers", "/healthcheck"
        return [client.get(path, headers={"X-Auth-Token": "admin"}).status_code for path in paths]

    assert statuses() == [200, 200]
    with pytest.raises(SetupError):
        run(database, f"{source_file.url}x")
    assert statuses() == [503, 503]
    meanwhile = set()
    run(database, source_file.url, lambda *_: meanwhile.update(statuses()))
    assert (meanwhile, statuses()) == ({503}, [200, 200])


def test_no_host_registers_on_a_database_that_was_emptied_for_an_import(api, source_file, database):
    api.delete(f"/resource_providers/{api.provider('trial')}", expect=204)
    with pytest.raises(SetupError):
        run(database, f"{source_file.url}x")

    api.post("/resource_providers", {"name": "early"}, expect=503)

    run(database, source_file.url)
    assert copied(database) == COPY


def test_a_zero_date_counts_as_missing():
    assert bulk.timestamps("0000-00-00 00:00:00", UPDATED) == bulk.timestamps(None, UPDATED)
    assert bulk.timestamps(CREATED, "0000-00-00 00:00:00") == bulk.timestamps(CREATED, None)


def test_an_import_can_be_abandoned(run_manage, upgrade_check, tmp_path):
    url = f"sqlite:///{tmp_path}/new.db"
    run_manage(url, "db", "import", f"sqlite:///{tmp_path}/missing.db")

    assert run_manage(url, "db", "import", "--abandon")[:2] == (0, "The import is abandoned.\n")
    assert run_manage(url, "db", "import", "--abandon")[:2] == (0, "No import is unfinished.\n")
    assert upgrade_check(url)[0] == 0


def test_of_two_imports_at_once_one_fills_the_target_and_leaves_no_mark(source_file, database):
    def attempt():
        try:
            run(database, source_file.url)
        except SetupError as error:
            return str(error).partition(" (")[0]
        return "imported"

    assert sorted(race(attempt, attempt)) == ["The target already holds providers", "imported"]
    assert copied(database) == COPY
    assert not database.read(unfinished_import.is_marked)


@pytest.mark.skipif(
    databases.ENGINE != "postgresql", reason="only there does an import lock tables"
)
def test_an_import_that_waits_for_another_holds_nothing_that_the_other_needs(
    source_file, database, monkeypatch
):
    loading, waiting = bulk.loading, []

    def once_the_second_waits(*arguments):
        waiting.append(thread.submit(run, database, source_file.url))
        wait(waiting, 1.3)  # past its one check for a deadlock, so that the first would lose
        return loading(*arguments)

    monkeypatch.setattr(bulk, "loading", once_the_second_waits)
    with ThreadPoolExecutor(1) as thread:
        run(database, source_file.url)

    assert "The target already holds providers" in str(waiting[0].exception())
    assert copied(database) == COPY


def test_traits_that_are_named_as_states_get_a_warning(source_file, run_manage, tmp_path):
    names = "CUSTOM_STATUS_GREEN", "CUSTOM_GPU_IN_USE", "CUSTOM_PHYSNET_OFFLINE"
    source_file.add(traits=enumerate(names, 10))

    status, _, error = run_manage(f"sqlite:///{tmp_path}/new.db", "db", "import", source_file.url)

    assert status == 0
    assert "named as states: CUSTOM_GPU_IN_USE, CUSTOM_STATUS_GREEN. " in error


@pytest.mark.parametrize(
    ("garble", "message"),
    [
        (lambda rows: rows[1:], "2 rows in allocations, not 3"),
        (lambda rows: [(*row[:3], 4, row[4]) for row in rows], "in use in the source, but"),
    ],
    ids=["counts", "usage"],
)
def test_the_final_comparison_finds_a_bad_copy(source, database, monkeypatch, garble, message):
    insert = bulk.insert

    def faulty_insert(connection, table, columns, rows):
        insert(connection, table, columns, garble(rows) if table is tables.allocations else rows)

    monkeypatch.setattr(bulk, "insert", faulty_insert)

    with pytest.raises(PlacementError, match=message):
        run(database, source.url)

    assert stored(database, "providers id") == []


WRITES = {
    "DELETE FROM allocations WHERE used = 4": "allocations",
    "UPDATE allocations SET used = 5 WHERE used = 4": "allocations",
    "UPDATE resource_providers SET name = 'renamed' WHERE name = 'numa'": "providers",
    "UPDATE consumers SET generation = 9": "consumers",
    "UPDATE inventories SET reserved = 1": "inventories",
    "UPDATE resource_provider_aggregates SET aggregate_id = 2": "aggregate links",
    "DELETE FROM resource_provider_traits": "trait links",
}


@pytest.fixture
def live_source(source):
    if databases.ENGINE == "sqlite":
        source.run("PRAGMA journal_mode = WAL")
    return source


@pytest.mark.parametrize(("write", "what"), WRITES.items(), ids=range(len(WRITES)))
def test_a_write_to_the_source_meanwhile_is_left_out_and_named(live_source, database, write, what):
    report = run(database, live_source.url, lambda *_: live_source.run(write), final=False)

    assert copied(database) == COPY
    assert f"changed while it was copied ({what})" in report.source_change


def test_an_import_fails_if_the_source_changes_unless_it_is_a_rehearsal(
    live_source, database, database_url, run_manage, upgrade_check, monkeypatch
):
    def write_meanwhile(*_):
        live_source.run("UPDATE consumers SET generation = generation + 1")

    monkeypatch.setattr(bulk.Writer, "announce", write_meanwhile)

    status, _, error = run_manage(database_url, "db", "import", live_source.url)

    assert (status, "source changed" in error, "--no-final" in error) == (1, True, True)
    assert database.read(unfinished_import.is_marked)
    assert stored(database, "providers id") == []
    status, output, error = run_manage(database_url, "db", "import", "--no-final", live_source.url)
    assert (status, "source changed" in error, "rehearsal" in output) == (0, True, True)
    status, report, _ = upgrade_check(database_url, "--json")
    assert (status, "A rehearsal" in report) == (1, True)


@pytest.mark.engine
def test_the_source_cannot_be_written(source):
    with (
        pytest.raises(SetupError, match=r"(?i)read.?only"),
        open_source(engines.parse_url(source.url)) as read_only,
        read_only.reading() as connection,
    ):
        connection.exec_driver_sql("DELETE FROM allocations")


def test_a_target_in_use_is_refused(source, database):
    run(database, source.url)

    with pytest.raises(SetupError, match=r"already holds providers \(4\)"):
        run(database, source.url)

    assert copied(database) == COPY


@pytest.mark.engine
def test_a_target_that_is_the_source_is_refused_untouched(source):
    with (
        opened(source.url) as target,
        pytest.raises(SetupError, match=r"target is an OpenStack Placement database"),
    ):
        run(target, source.url)

    assert not sa.inspect(source.engine).has_table(schema.VERSION_TABLE)


def test_a_source_from_before_consumer_types_and_stored_standard_classes(source_file, database):
    source_file.run(
        "DROP TABLE consumer_types",
        "ALTER TABLE consumers RENAME consumer_type_id TO unread",
        f"DELETE FROM resource_classes WHERE id < {GOLD}",
    )
    path = Path(source_file.engine.url.database)
    before = path.read_bytes()

    run(database, source_file.url)

    assert stored(database, "consumers consumer_type") == [(None,), (None,)]
    assert stored(database, "allocations resource_class") == [("VCPU",), ("DISK_GB",), ("VCPU",)]
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DROP TABLE resource_providers", "not an OpenStack Placement database"),
        ("DROP TABLE projects", "too old: it lacks projects"),
        (
            "ALTER TABLE consumers RENAME generation TO other",
            "too old: it lacks consumers.generation",
        ),
    ],
)
def test_a_source_with_another_schema_is_explained(source_file, database, change, message):
    source_file.run(change)

    with pytest.raises(SetupError, match=message):
        run(database, source_file.url)


def test_a_missing_or_foreign_file_is_explained_and_no_source_is_created(tmp_path):
    (tmp_path / "dump.sql").write_text("CREATE TABLE resource_providers (id int);\n")

    with opened(f"sqlite:///{tmp_path}/new.db") as target:
        with pytest.raises(SetupError, match=r"there is no file .*missing.db"):
            run(target, f"sqlite:///{tmp_path}/missing.db")
        with pytest.raises(SetupError, match=r"source .* file is not a database"):
            run(target, f"sqlite:///{tmp_path}/dump.sql")

    assert sorted(path.name for path in tmp_path.iterdir()) == ["dump.sql", "new.db"]


@pytest.mark.parametrize("start", ["postgresql://u:secret", "mysql://u:secret"])
def test_an_unreachable_source_gets_one_line_without_the_password(database, start):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match="The source") as raised:
            run(database, f"{start}@127.0.0.1:{not_listening.getsockname()[1]}/placement")

    assert "secret" not in str(raised.value)
    assert "\n" not in str(raised.value)
