import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from placement.db import locks, schema, tables
from placement.db.connection import fence
from placement.db.connection.database import Database
from placement.model import names
from placement.model.errors import SetupError
from placement.model.settings import DatabaseSettings
from placement.service import verify
from placement.service.reads import quotas
from tests.support.calls import apps
from tests.support.calls.api import Api
from tests.support.processes import commands
from tests.support.storage import databases, stored_databases
from tests.support.storage.racing import needs_row_locks


@pytest.fixture
def empty(empty_database_url):
    with closing(Database(DatabaseSettings(empty_database_url))) as database:
        yield database


def differences(connection):
    options = {"version_table": schema.VERSION_TABLE, "compare_server_default": True}
    options["include_name"] = lambda name, *_: not fence.NAMES.fullmatch(name or "")
    return compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata)


def table_options(connection, name):
    if connection.dialect.name == "sqlite":
        created = connection.exec_driver_sql(
            "SELECT sql FROM sqlite_master WHERE name = ?", (name,)
        )
        return created.scalar_one().rpartition(")")[2].split()
    return connection.dialect.name == "mysql" and sa.inspect(connection).get_table_options(name)


def physical_layout(connection):
    """Return what Alembic does not compare: primary keys, collations and table options."""
    inspector = sa.inspect(connection)
    return {
        name: (
            inspector.get_pk_constraint(name)["constrained_columns"],
            {c["name"]: getattr(c["type"], "collation", None) for c in inspector.get_columns(name)},
            table_options(connection, name),
        )
        for name in tables.metadata.tables
    }


def test_the_migrations_build_the_table_definitions(database, empty):
    empty.write(tables.metadata.create_all)

    assert database.read(differences) == []
    assert database.read(physical_layout) == empty.read(physical_layout)


def test_the_newest_revision_is_the_last_of_revisions_that_sort_as_text():
    scripts = ScriptDirectory.from_config(schema.alembic_config())
    newest_first = [script.revision for script in scripts.walk_revisions()]

    assert scripts.get_heads() == [schema.NEWEST_REVISION]
    assert newest_first == sorted(newest_first, reverse=True)
    assert all(re.fullmatch(r"\d{4}", revision) for revision in newest_first)


def test_syncing_again_changes_nothing(database):
    before = database.read(databases.contents)

    database.write(schema.sync)

    assert database.read(databases.contents) == before
    stored = sorted(row.name for row in before["resource_classes"])
    assert stored == sorted(names.STANDARD_CLASSES)


@pytest.mark.parametrize(
    "path", sorted(stored_databases.FOLDER.glob("*.json")), ids=lambda p: p.stem
)
def test_a_stored_database_migrates_and_gives_the_answers_that_it_gave(
    empty, empty_database_url, path
):
    stored = json.loads(path.read_text())
    empty.write(stored_databases.load, path.stem, stored["rows"])

    empty.write(schema.sync)

    api = Api(apps.build_app(apps.settings_for(empty_database_url, auth_strategy="token"), empty))
    token = stored["token"]
    for address, then in stored["answers"].items():
        now = api.get(address, token=token, expect=200).json
        assert stored_databases.without_additions(now, then) == then, address
    replayed = api.post("/schedule", stored["scheduled"]["request"], token=token, expect=200).json
    assert replayed["placements"][0]["cpus"] == stored["scheduled"]["cpus"]
    api.post("/resource_providers", {"name": "newcomer"}, token=token, expect=200)
    assert empty.read(verify.find_differences) == []


def load_revision(database, revision):
    rows = json.loads((stored_databases.FOLDER / f"{revision}.json").read_text())["rows"]
    database.write(stored_databases.load, revision, rows)
    return rows


def test_the_trait_history_becomes_events_and_only_starts_to_come_are_due(
    empty, empty_database_url
):
    rows = json.loads((stored_databases.FOLDER / "0006.json").read_text())["rows"]
    (running,) = rows["reservations"]
    rows["reservations"].append(running | {"uuid": "later", "starts_at": running["ends_at"] - 1})
    empty.write(stored_databases.load, "0006", rows)

    empty.write(schema.sync)

    api = Api(apps.build_app(apps.settings_for(empty_database_url), empty))
    events = api.get("/events", expect=200).json["events"]
    assert len(events) == len(rows["trait_history"])
    assert [each["time"] for each in events] == sorted(each["time"] for each in events)
    of_slot = [each for each in events if each["subject"]["name"] == "compute-2:fpga0"]
    assert [(e["caller"], e["before"]["traits"], e["after"]["traits"]) for e in of_slot] == [
        ("admin", [], ["CUSTOM_FUNCTION_SSL"]),
        ("admin", ["CUSTOM_FUNCTION_SSL"], []),
    ]
    assert api.get("/events?host=compute-2&last=1").json["events"] == of_slot[-1:]
    stored = empty.read(databases.contents)["reservations"]
    assert [each.uuid for each in stored if each.unlogged_start] == ["later"]


def test_a_host_that_was_flagged_for_an_older_agent_is_still_to_be_taken_over(empty):
    load_revision(empty, "0006")
    flagging = "UPDATE provider_states SET has_older_agent = (reporter IS NULL)"
    flagged = empty.write(lambda each: each.exec_driver_sql(flagging).rowcount)

    empty.write(schema.sync)

    reporters = [each.reporter for each in empty.read(databases.contents)["provider_states"]]
    assert len(reporters) == flagged and all(reporters) and "machine-" in reporters


@pytest.mark.engine
def test_a_quota_comes_to_count_the_peak_of_its_bookings_and_not_their_sum(empty):
    rows = json.loads((stored_databases.FOLDER / "0006.json").read_text())["rows"]
    (first,) = rows["reservations"]
    later = {"uuid": "later", "starts_at": first["ends_at"], "ends_at": first["ends_at"] + 1}
    rows["reservations"].append(first | later)
    rows["copies"] += [e | {"reservation": "later", "consumer": None} for e in rows["copies"]]
    rows["bookings"] += [each | {"reservation": "later"} for each in rows["bookings"]]
    (quota,) = (each for each in rows["quotas"] if each["resource_class"] == "PCPU")
    by_peak, quota["used"] = quota["used"], quota["used"] + first["copy_count"]
    empty.write(stored_databases.load, "0006", rows)

    empty.write(schema.sync)

    assert empty.read(quotas.get, "project").used["PCPU"] == by_peak
    assert empty.read(verify.find_differences) == []


def reasons(database):
    states = database.read(databases.contents)["provider_states"]
    return [json.loads(each.reasons or "[]") for each in states]


@pytest.mark.engine
@needs_row_locks
@pytest.mark.parametrize("revision", [None, "0006"])
def test_upgrades_that_begin_together_take_turns(empty, empty_database_url, tmp_path, revision):
    if revision:
        load_revision(empty, revision)
    (tmp_path / "conf").write_text(f"[placement_database]\nconnection = {empty_database_url}")
    line = [commands.BIN / "placement-manage", "--config-file", tmp_path / "conf", "db", "sync"]

    started = [subprocess.Popen(line) for _ in range(3)]

    assert [each.wait() for each in started] == [0, 0, 0]
    assert empty.read(differences) == empty.read(verify.find_differences) == []


@pytest.mark.engine
@needs_row_locks
def test_an_upgrade_that_waits_for_its_turn_holds_no_table(empty):
    load_revision(empty, "0006")
    waits, tries = threading.Event(), []

    def notice(_connection, _cursor, text, *_):
        if re.search("get_lock|advisory", text):
            tries.append(text)
            waits.set()

    with ThreadPoolExecutor(1) as thread, databases.on_each_statement(empty, notice):
        with empty.transaction() as first, locks.schema_lock(first):
            waits.clear()
            second = thread.submit(empty.write, schema.sync)
            assert waits.wait(30)
            first.exec_driver_sql(f"ALTER TABLE {schema.VERSION_TABLE} ADD COLUMN spare INTEGER")
        second.result()

    assert len(tries) == 2  # one each, so neither began again after a deadlock
    assert empty.read(fence.is_open)


@pytest.mark.engine
def test_an_upgrade_may_be_interrupted_before_each_of_its_changes(empty):
    rows, stopped_at = load_revision(empty, "0006"), set()

    def interrupt(_connection, _cursor, text, *_):
        if re.match(r"\s*(ALTER|CREATE|DROP|RENAME|UPDATE) ", text) and text not in stopped_at:
            stopped_at.add(text)
            raise InterruptedError

    with databases.on_each_statement(empty, interrupt):
        while not empty.read(fence.is_open):
            with suppress(InterruptedError):
                empty.write(schema.sync)
    empty.write(schema.sync)

    assert len(stopped_at) > 10
    assert empty.read(differences) == empty.read(verify.find_differences) == []
    given = [[each["reason"]] if each["reason"] else [] for each in rows["provider_states"]]
    assert any(given)
    assert reasons(empty) == given


def test_the_first_report_after_a_migration_takes_over_from_the_older_agent(
    empty, empty_database_url
):
    rows = json.loads((stored_databases.FOLDER / "0001.json").read_text())["rows"]
    for state in (each for each in rows["provider_states"] if each["reporter"]):
        state["reporter"] = "machine-1"
    empty.write(stored_databases.load, "0001", rows)
    empty.write(schema.sync)
    api = Api(apps.build_app(apps.settings_for(empty_database_url), empty))

    body = {"reporter": "agent-1", "ttl": 60, "providers": [{"name": "general-01"}]}
    (change,) = api.post("/reports", body, expect=200).json["changes"]

    assert change["details"] == ["MEMORY_MB: 131072 -> (none)", "VCPU: 32 -> (none)"]
    assert api.get("/reports/settings?host=compute-1", expect=200).json["pool"] == "pinned"


def test_the_newest_revision_has_a_stored_database_with_every_table():
    stored = json.loads((stored_databases.FOLDER / f"{schema.NEWEST_REVISION}.json").read_text())

    assert {name for name, rows in stored["rows"].items() if rows} == set(tables.metadata.tables)


UNFIT = {
    "a newer release's": (
        [
            f"CREATE TABLE {schema.VERSION_TABLE} (version_num VARCHAR(32))",
            f"INSERT INTO {schema.VERSION_TABLE} VALUES ('9999')",
        ],
        "revision 9999.*newer release",
    ),
    "OpenStack Placement's": (["CREATE TABLE resource_providers (id INTEGER)"], "db import"),
}


@pytest.mark.parametrize(("statements", "advice"), UNFIT.values(), ids=list(UNFIT))
def test_a_foreign_schema_is_refused_and_left_alone(empty, statements, advice):
    for statement in statements:
        empty.write(sa.Connection.exec_driver_sql, statement)

    for step in (schema.require_newest, schema.sync):
        with pytest.raises(SetupError, match=advice):
            empty.write(step)

    assert len(empty.read(lambda connection: sa.inspect(connection).get_table_names())) == 1
