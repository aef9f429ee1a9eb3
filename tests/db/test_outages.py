"""A database that is away, hung, read-only or full: a 503, and recovery without a restart."""

import contextlib
import time

import pytest
import sqlalchemy as sa

from placement.db import locks, schema
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from tests.support.calls import apps
from tests.support.calls.api import Api, error_of, uuid_of
from tests.support.calls.scheduling import schedule, schedule_body
from tests.support.storage import databases
from tests.support.storage.relay import relay_to

ONE = {"host": {"VCPU": 1}}
pytestmark = pytest.mark.usefixtures("verified")


@contextlib.contextmanager
def worker_on(url, **overrides):
    """Yield an API and its database, with both connection pools in use and one claim made."""
    settings = apps.settings_for(url, **overrides)
    with contextlib.closing(Database(settings.database, serving=True)) as database:
        api = Api(apps.build_app(settings, database))
        api.provider("host", VCPU=8)
        schedule(api, {"VCPU": 1}, ["resident"])
        yield api, database


@pytest.fixture
def relay(database_url):
    if databases.ENGINE == "sqlite":
        pytest.skip("SQLite has no server.")
    with relay_to(database_url) as relay:
        yield relay


def refusal(response):
    assert (response.status_code, response.headers["Retry-After"].isdecimal()) == (503, True)
    return error_of(response)["detail"]


def test_a_server_that_goes_away_and_comes_back(relay):
    with worker_on(relay.url) as (api, _):
        relay.mode = "down"

        for response in (
            api.get("/allocation_candidates?resources=VCPU:1"),
            api.get("/trees"),
            api.claim("guest", ONE, expect=None),
            api.post("/schedule", schedule_body({"VCPU": 1}, ["guest"])),
        ):
            assert "Nothing was changed" in refusal(response)
        refusal(api.get("/healthcheck"))

        relay.mode = "up"
        api.claim("guest", ONE)
        assert api.usages("host") == {"VCPU": 2}


def test_a_restart_between_two_requests_is_not_noticed(relay):
    with worker_on(relay.url) as (api, database):
        with database.reader.connect(), database.reader.connect():
            pass
        relay.cut()

        assert api.offers("resources=VCPU:1") == [ONE]
        api.claim("guest", ONE)


def test_a_hung_server_is_given_up_and_then_not_waited_for(relay):
    with worker_on(relay.url, answer_timeout=1) as (api, _):
        relay.mode = "hung"

        refusal(api.claim("guest", ONE, expect=None))
        links = len(relay.links)
        refusal(api.get("/allocation_candidates?resources=VCPU:1"))

        assert len(relay.links) == links
        relay.mode = "up"
        time.sleep(1)
        api.claim("guest", ONE)


def test_a_long_wait_for_a_lock_ends_on_the_server_and_keeps_its_connection(
    relay, database, monkeypatch
):
    with worker_on(relay.url, answer_timeout=3) as (api, _), database.writer.connect() as holder:
        monkeypatch.setattr("placement.db.connection.database._RETRY_SECONDS", 0)
        locks.lock_every_tree(holder)
        links = len(relay.links)

        assert "too busy" in refusal(api.claim("guest", ONE, expect=None))

        holder.rollback()
        api.claim("guest", ONE)
        assert len(relay.links) == links


WRITES = {
    # Without generations, nothing but the service itself keeps this from being applied twice.
    "an old claim": lambda api: api.put(
        f"/allocations/{uuid_of('guest')}",
        {
            "allocations": {uuid_of("host"): {"resources": {"VCPU": 1}}},
            "project_id": "p",
            "user_id": "u",
        },
        version="1.12",
    ),
    "a schedule": lambda api: api.post("/schedule", schedule_body({"VCPU": 1}, ["guest"])),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=list(WRITES))
def test_a_commit_whose_answer_is_lost_is_applied_once(relay, write):
    with worker_on(relay.url) as (api, _):
        generation = api.generation("host")
        relay.mode = "mute after commit"

        assert "may or may not have been stored" in refusal(write(api))

        assert (api.usages("host"), api.generation("host")) == ({"VCPU": 2}, generation + 1)


def test_a_transaction_whose_link_is_lost_frees_its_locks(relay, api):
    with worker_on(relay.url, idle_transaction_timeout=1) as (far, _):
        relay.mode = "lost before commit"
        refusal(far.claim("orphan", ONE, expect=None))

        api.claim("guest", ONE)

        assert (api.held_by("orphan"), api.usages("host")) == ({}, {"VCPU": 2})


def test_a_pause_cuts_off_only_a_servers_transaction_which_is_run_again(relay, database):
    attempts = []

    def add_to_generation(connection):
        attempts.append(connection)
        connection.exec_driver_sql("UPDATE providers SET generation = generation + 1")
        if len(attempts) == 1:
            time.sleep(1.5)
        connection.exec_driver_sql("SELECT 1")

    settings = DatabaseSettings(relay.url, idle_transaction_timeout=1)
    with (
        worker_on(relay.url, idle_transaction_timeout=1) as (api, served),
        contextlib.closing(Database(settings, serving=True)) as idle,
        contextlib.closing(Database(settings)) as managed,
        managed.transaction() as migration,
    ):
        generation = api.generation("host")
        migration.exec_driver_sql("SELECT * FROM traits")
        idle.write(lambda _: None)

        served.write(add_to_generation)

        assert (len(attempts), api.generation("host")) == (2, generation + 1)
        with idle.transaction() as pooled:  # with no retry
            assert pooled.scalar(sa.select(1)) == migration.scalar(sa.select(1)) == 1


READ_ONLY = {
    "postgresql": "SET default_transaction_read_only = on",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
}


def test_a_write_leaves_a_server_that_has_become_read_only(relay):
    with worker_on(relay.url) as (api, database):
        database.write(sa.Connection.exec_driver_sql, READ_ONLY[databases.BACKEND])

        api.claim("guest", ONE)


# Statements that make the database answer as a full one does, and one that undoes them.
FULL = {
    "sqlite": (["PRAGMA max_page_count = 1"], "PRAGMA max_page_count = 1000000"),
    "postgresql": (
        [
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN RAISE disk_full; END'",
            "CREATE TRIGGER no_room BEFORE INSERT ON allocations EXECUTE FUNCTION no_room()",
        ],
        "DROP FUNCTION no_room CASCADE",
    ),
    "mysql": (
        [
            "CREATE TRIGGER no_room BEFORE INSERT ON allocations FOR EACH ROW"
            " SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114"
        ],
        "DROP TRIGGER no_room",
    ),
}


def test_a_full_database_refuses_writes_whole_and_still_reads(empty_database_url):
    with contextlib.closing(Database(DatabaseSettings(empty_database_url))) as database:
        database.write(schema.sync)
    filling, emptying = FULL[databases.BACKEND]
    gang = schedule_body({"MEMORY_MB": 1}, [f"guest{n}" for n in range(50)])
    with worker_on(empty_database_url) as (api, database):
        api.provider("large", MEMORY_MB=50)
        for statement in filling:
            database.write(sa.Connection.exec_driver_sql, statement)

        assert "Nothing was changed" in refusal(api.post("/schedule", gang))

        assert api.usages("large") == {"MEMORY_MB": 0}
        assert len(api.get("/consumers").json["consumers"]) == 1
        database.write(sa.Connection.exec_driver_sql, emptying)
        api.post("/schedule", gang, expect=200)
