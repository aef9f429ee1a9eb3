"""A lease ends by itself unless it is renewed, and never both."""

import functools
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
import sqlalchemy as sa

from placement.db.tables import consumers
from placement.model import clock
from placement.model.changes import ChangeSet
from placement.service.consumer_side.ledger import expiry
from placement.service.consumer_side.ledger.commit import commit
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import age_leases, explain, no_fit, schedule
from tests.support.processes.hosts import APPLICATION, GUNICORN, UWSGI, hosted, write_config
from tests.support.storage.racing import holding_tree, needs_row_locks, overtake, race

CPU = {"VCPU": 1}
POD = uuid_of("pod")
PATIENCE_SECONDS = 30


@pytest.fixture(autouse=True)
def host(api):
    api.provider("host", VCPU=1000)


def used(api):
    return api.usages("host")["VCPU"]


def renew(api, **body):
    return api.post(f"/consumers/{POD}/renew", body).status_code


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_only_leases_that_have_run_out_are_released(api, database):
    schedule(api, CPU, ["short"], ttl=60)
    schedule(api, CPU, ["pod"], ttl=60)
    schedule(api, CPU, ["for good"])
    assert renew(api, ttl=600) == 200

    age_leases(database, 61)
    expiry.sweep(database)

    assert [name for name in ("short", "pod", "for good") if not api.held_by(name)] == ["short"]
    assert used(api) == 2


def test_a_lease_runs_on_when_its_allocations_are_rewritten(api, database):
    schedule(api, CPU, ["pod"], ttl=60)
    api.claim("pod", {"host": {"VCPU": 3}}, generation=1)

    age_leases(database, 61)
    expiry.sweep(database)

    assert used(api) == 0


def test_a_lease_that_has_run_out_cannot_be_renewed_but_can_be_claimed_anew(api, database):
    schedule(api, CPU, ["pod"], ttl=60)
    age_leases(database, 61)

    assert renew(api) == 404
    schedule(api, CPU, ["pod"], ttl=60)
    expiry.sweep(database)
    assert (renew(api), used(api)) == (200, 1)


def test_a_consumers_age_does_not_depend_on_the_api_servers_clock(api, monkeypatch):
    class Y2k(datetime):
        @classmethod
        def now(cls, tz=None):
            return cls(2000, 1, 1, tzinfo=tz)

    with monkeypatch.context() as patch:
        patch.setattr(clock, "datetime", Y2k)
        schedule(api, CPU, ["pod"])
        assert len(api.get("/consumers?older_than=0", expect=200).json["consumers"]) == 1

    assert api.get("/consumers?older_than=3600", expect=200).json["consumers"] == []


NEED_THE_ROOM = {
    "a claim": lambda api: api.claim("next", {"host": CPU}),
    "a claim for the same consumer": lambda api: api.claim("pod", {"host": CPU}),
    "nothing for the same consumer": lambda api: api.claim("pod", {}),
    "a schedule": lambda api: schedule(api, CPU, ["next"]),
    "a dry run": lambda api: schedule(api, CPU),
    "candidates": lambda api: api.offers("resources=VCPU:1"),
    "an explanation": lambda api: explain(api, "resources=VCPU:1")["fits"],
    "removing the inventory": lambda api: api.replace("host", "inventories", {}),
    "deleting the host": lambda api: api.delete(
        f"/resource_providers/{uuid_of('host')}", expect=204
    ),
}


@pytest.mark.usefixtures("verified")
@pytest.mark.parametrize("call", NEED_THE_ROOM.values(), ids=list(NEED_THE_ROOM))
def test_a_lease_that_has_run_out_refuses_nothing_even_before_a_sweep(api, database, call):
    schedule(api, {"VCPU": 1000}, ["pod"], ttl=60)
    age_leases(database, 61)

    assert call(api)


def test_a_request_that_a_lease_cannot_have_refused_releases_none(api, database):
    schedule(api, CPU, ["pod"], ttl=60)
    api.provider("full", traits=["CUSTOM_RARE"], VCPU=1)
    api.claim("resident", {"full": CPU})
    age_leases(database, 61)

    assert not no_fit(api, {"VCPU": 1001}, ["next"])["ever_fits"]
    assert not no_fit(api, {"VCPU": 600}, ["one", "too many"])["ever_fits"]
    assert no_fit(api, CPU, ["next"], root_required=["CUSTOM_RARE"])["ever_fits"]
    for trait in ("CUSTOM_RARE", "HW_CPU_X86_AVX"):
        assert api.offers(f"resources=VCPU:1&required={trait}") == []
        assert not explain(api, f"resources=VCPU:1&required={trait}")["fits"]
    assert used(api) == 1


@needs_row_locks
@pytest.mark.usefixtures("verified")
def test_a_locked_tree_holds_up_only_its_own_leases(api, database):
    api.provider("other", VCPU=1000)
    schedule(api, CPU, ["pod", "free to go"], ttl=60, affinity="different-hosts")
    age_leases(database, 61)

    with ThreadPoolExecutor(1) as thread, holding_tree(database, "host"):
        sweep = thread.submit(expiry.sweep, database)
        wait_until(lambda: not api.held_by("free to go"))
        assert used(api) == 1

    sweep.result()
    assert used(api) == 0


def test_many_leases_take_as_few_statements_as_forty(api, database, statements):
    def count(pods):
        schedule(api, CPU, [f"pod{number}" for number in range(pods)], ttl=60)
        age_leases(database, 61)
        statements.clear()
        expiry.sweep(database)
        swept = len(statements)
        assert used(api) == 0
        return swept

    assert count(500) == count(40)  # PostgreSQL writes up to 32 rows by a single statement


@pytest.mark.usefixtures("verified")
def test_sweeps_at_once_release_each_lease_once(api, database):
    schedule(api, CPU, [f"pod{number}" for number in range(30)], ttl=60)
    schedule(api, CPU, ["for good"])
    age_leases(database, 61)

    race(*[functools.partial(expiry.sweep, database)] * 4)

    assert used(api) == 1


@pytest.mark.usefixtures("verified")
def test_a_renewal_that_is_ahead_of_the_expiry_keeps_the_lease(api, database):
    schedule(api, CPU, ["pod"], ttl=60)
    age_leases(database, 61)

    def renew_just_in_time(connection):
        """Others see a lease that has run out, until this commits."""
        connection.execute(sa.update(consumers).values(expires_at=consumers.c.expires_at + 30_000))
        commit(connection, ChangeSet(renewals={POD: None}))

    overtake(
        database,
        lambda: database.write_as_consumer(renew_just_in_time),
        lambda: expiry.sweep(database),
    )

    assert api.held_by("pod") == {"host": CPU}


@pytest.mark.usefixtures("verified")
def test_a_renewal_that_is_behind_the_expiry_is_told_so(api, database):
    schedule(api, CPU, ["pod"], ttl=60)
    age_leases(database, 61)

    _, status = overtake(database, lambda: expiry.sweep(database), lambda: renew(api))

    assert (status, used(api)) == (404, 0)


SERVERS = {
    "plain": [*GUNICORN, "--workers=2", APPLICATION],
    "preloaded": [*GUNICORN, "--workers=2", "--preload", APPLICATION],
    "uWSGI": [*UWSGI, "--processes=2", f"--module={APPLICATION}"],
}


@pytest.mark.parametrize("line", SERVERS.values(), ids=list(SERVERS))
def test_idle_workers_release_leases(api, database_url, tmp_path, line):
    """The application of `api` runs no sweeper, and the server gets no request but the probe."""
    write_config(tmp_path, database_url, "[api]\nauth_strategy = noauth2")
    schedule(api, CPU, ["for good"])

    with hosted(line, tmp_path):
        schedule(api, CPU, [f"pod{number}" for number in range(20)], ttl=1)
        wait_until(lambda: len(api.get("/consumers").json["consumers"]) == 1)

    assert used(api) == 1
    assert "Traceback" not in (tmp_path / "server.log").read_text()


def test_a_lease_that_ran_out_during_a_restart_needs_no_request(
    api, database, database_url, tmp_path
):
    write_config(tmp_path, database_url, "[api]\nauth_strategy = noauth2")
    schedule(api, CPU, ["pod"], ttl=60)
    age_leases(database, 61)

    with hosted([*GUNICORN, APPLICATION], tmp_path, probe=None):
        wait_until(lambda: used(api) == 0)

    assert api.held_by("pod") == {}
