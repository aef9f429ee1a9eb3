"""On PostgreSQL, a claim's last statement goes with its COMMIT, and can call that off."""

import contextlib

import pytest
import sqlalchemy as sa

from placement.db.connection import transaction
from placement.db.connection.database import Database
from placement.db.connection.errors import Raced
from placement.db.tables import inventories, quotas
from placement.model.changes import ChangeSet, Claim
from placement.model.errors import Unavailable
from placement.model.settings import DatabaseSettings
from placement.service.consumer_side.ledger.commit import commit
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import schedule
from tests.support.storage import databases
from tests.support.storage.racing import overtake

pytestmark = [
    pytest.mark.skipif(databases.ENGINE != "postgresql", reason="Only it has a pipeline."),
    pytest.mark.usefixtures("verified"),
]


@pytest.fixture
def host(api):
    api.provider("host", VCPU=100)
    limit(api, 50)
    return api


@pytest.fixture
def failures(database):
    """The SQLSTATE of each commit that fails, and so leaves an error in the server's log."""
    codes = []

    def note(context):
        codes.append(context.original_exception.sqlstate)

    sa.event.listen(database.writer, "handle_error", note)
    yield codes
    sa.event.remove(database.writer, "handle_error", note)


def limit(api, most):
    api.put("/quotas/project", {"limits": {"VCPU": most}}, expect=200)


def used(api):
    return api.get("/quotas/project", expect=200).json["used"]["VCPU"]


def claim_of(amount):
    allocations = {uuid_of("host"): {"VCPU": amount}}
    return ChangeSet(claims=[Claim(uuid_of("job"), allocations, "project", "user")])


def quota_is_locked(database):
    free = sa.select(quotas).with_for_update(skip_locked=True)
    return not database.write(lambda connection: connection.execute(free).all())


@pytest.mark.parametrize("count", [1, 40])
def test_the_quota_is_not_locked_before_the_commit_is_sent(host, database, count):
    names = [f"job{number}" for number in range(count)]
    seen = []

    def look(_connection):
        if not seen:
            seen.append(None)
            seen.append(quota_is_locked(database))

    sa.event.listen(database.writer, "commit", look)
    try:
        schedule(host, {"VCPU": 1}, names)
    finally:
        sa.event.remove(database.writer, "commit", look)

    assert (seen[1], used(host)) == (False, count)


def test_a_guard_that_fails_stores_nothing_and_keeps_the_connection(host, database):
    before = database.read(databases.contents)

    with pytest.raises(Raced), database.transaction() as connection:
        backend = connection.scalar(sa.func.pg_backend_pid())
        commit(connection, claim_of(2))
        connection.execute(sa.update(inventories).values(used=99))

    assert database.write(sa.Connection.scalar, sa.func.pg_backend_pid()) == backend
    assert database.read(databases.contents) == before


def test_a_quota_that_is_filled_at_the_last_moment_refuses(host, database):
    host.provider("other", VCPU=100)

    answers = overtake(
        database,
        lambda: host.claim("late", {"host": {"VCPU": 30}}, expect=None),
        lambda: host.claim("early", {"other": {"VCPU": 30}}, expect=None),
    )

    assert (sorted(each.status_code for each in answers), used(host)) == ([204, 409], 30)


def test_a_limit_that_is_set_at_the_last_moment_counts_the_claim(api, database):
    api.provider("host", VCPU=100)

    overtake(database, lambda: database.write(commit, claim_of(2)), lambda: limit(api, 50))

    assert used(api) == 2


def test_only_the_first_of_many_refusals_is_an_error_to_the_server(host, failures):
    for _ in range(3):
        host.claim("job", {"host": {"VCPU": 51}}, expect=409)

    assert failures == ["22P02"]


def test_a_release_by_a_project_that_is_over_its_limit_is_no_error(host, failures):
    schedule(host, {"VCPU": 5}, "ab")
    limit(host, 1)

    host.delete(f"/allocations/{uuid_of('a')}", expect=204)

    assert (failures, used(host)) == ([], 5)


def test_wariness_is_of_one_project_and_passes(database, monkeypatch):
    database.wariness.note(["lasting"])
    monkeypatch.setattr(transaction, "_WARY_SECONDS", 0)
    database.wariness.note(["passed"])

    assert database.wariness.covers(["other", "lasting"])
    assert not database.wariness.covers(["other", "passed"])


def test_a_wait_for_the_quota_that_times_out_has_changed_nothing(
    host, database, database_url, monkeypatch
):
    monkeypatch.setattr("placement.db.connection.database._RETRY_SECONDS", 0)
    served = Database(DatabaseSettings(database_url), serving=True, lock_timeout=1)
    with contextlib.closing(served), database.transaction() as holder:
        backend = served.write(sa.Connection.scalar, sa.func.pg_backend_pid())
        holder.execute(sa.select(quotas).with_for_update())

        with pytest.raises(Unavailable, match="too busy"):
            served.write(commit, claim_of(2))

        assert served.write(sa.Connection.scalar, sa.func.pg_backend_pid()) == backend
    assert (host.held_by("job"), used(host)) == ({}, 0)
