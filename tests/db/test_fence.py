"""An upgrade of the database stops the servers of older releases."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import sqlalchemy as sa

from placement.db import schema
from placement.db.connection import fence
from placement.db.connection.database import Database
from placement.model.errors import SetupError
from tests.support.calls import apps
from tests.support.calls.api import Api, claim_body, error_of, uuid_of
from tests.support.calls.scheduling import schedule, schedule_body
from tests.support.storage import databases

HOST = f"/resource_providers/{uuid_of('host')}"
WRITES = [
    ("PUT", f"/allocations/{uuid_of('new')}", claim_body({"host": {"VCPU": 1}})),
    ("POST", "/schedule", schedule_body({"VCPU": 1}, ["new"])),
    ("POST", f"/consumers/{uuid_of('resident')}/renew", {}),
    ("DELETE", f"/allocations/{uuid_of('resident')}", None),
    ("POST", f"{HOST}/heartbeat", {"ttl": 60}),
    ("PUT", f"{HOST}/status", {"enabled": False}),
    ("PUT", "/traits/CUSTOM_NEW", None),
    ("PUT", "/quotas/project", {"limits": {"VCPU": 1}}),
    ("POST", "/fleet/apply", {"trees": [{"name": "new"}]}),
]


@pytest.fixture
def running(empty_database_url):
    """A server's API and its database, and the database as a command opens it."""
    settings = apps.settings_for(empty_database_url)
    with (
        contextlib.closing(Database(settings.database)) as managed,
        contextlib.closing(Database(settings.database, serving=True)) as served,
    ):
        managed.write(schema.sync)
        api = Api(apps.build_app(settings, served))
        api.provider("host", VCPU=8)
        schedule(api, {"VCPU": 1}, ["resident"], ttl=600)
        yield api, served, managed


def begin_upgrade(database):
    """Do what the next release's `db sync` does first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fence, "_OWN", "fence_9999")
        database.write(fence.shut_out_others)


def test_a_server_writes_nothing_and_is_unhealthy_once_an_upgrade_has_begun(running):
    api, _, managed = running
    api.get("/healthcheck", expect=200)
    before = managed.read(databases.contents)

    begin_upgrade(managed)

    for request in (*WRITES, ("GET", "/healthcheck", None)):
        assert "has been upgraded" in error_of(api.request(*request, expect=503))["detail"]
    assert managed.read(databases.contents) == before
    with pytest.raises(SetupError, match="not complete"):
        managed.read(schema.require_newest)

    managed.write(schema.sync)  # the upgrade was given up
    api.request(*WRITES[0], expect=204)
    api.get("/healthcheck", expect=200)


def test_an_upgrade_waits_for_a_write_that_has_passed_the_fence(running):
    _, served, managed = running
    has_begun = threading.Event()

    with ThreadPoolExecutor(1) as thread:
        with served.transaction() as connection:
            connection.execute(sa.text("SELECT 1"))
            upgrade = thread.submit(lambda: (has_begun.set(), begin_upgrade(managed)))
            has_begun.wait()
            assert not wait([upgrade], 0.2).done
        upgrade.result()


def test_a_servers_failed_write_is_rolled_back(running):
    _, served, managed = running
    before = managed.read(databases.contents)

    with pytest.raises(ZeroDivisionError), served.transaction() as connection:
        connection.execute(sa.text("UPDATE inventories SET used = 7"))
        raise ZeroDivisionError

    served.write(lambda _: None)
    assert managed.read(databases.contents) == before
