"""A jump of the database's clock ends nothing early, and leaves nothing that lasts too long."""

import contextlib
import time

import pytest
import sqlalchemy as sa

from placement.db import tables
from placement.db.clock_watch import DOUBT_MS, ClockWatch
from placement.db.connection.database import Database
from placement.db.sql import own_clock
from placement.model import clock
from placement.model.settings import HistorySettings
from placement.service.consumer_side.ledger import expiry, history
from tests.support.calls import apps
from tests.support.calls.api import Api, uuid_of
from tests.support.calls.reservations import HOUR, Diary
from tests.support.calls.scheduling import no_fit, schedule
from tests.support.storage import databases

DAY, DOUBT, TTL = 24 * HOUR, DOUBT_MS // 1000, 600
CPU = {"VCPU": 1}
HOST = f"/resource_providers/{uuid_of('host')}"
pytestmark = pytest.mark.usefixtures("verified")
either_way = pytest.mark.parametrize("jump", [DAY, -DAY], ids=["forward", "backward"])


class Site:
    """A database and its workers, whose clocks the test sets. All are in seconds."""

    def __init__(self, api, database, monkeypatch):
        self.api, self.database, self._patch = api, database, monkeypatch
        self.passed = self.jump = self.skew = 0  # for all, for the database, and for wall clocks
        monkeypatch.setattr(own_clock, "monotonic_ms", lambda: self._ms(time.monotonic()))
        monkeypatch.setattr(own_clock, "wall_ms", lambda: self._ms(time.time() + self.skew))
        for engine in (database.reader, database.writer):
            sa.event.listen(engine, "checkout", self._set_clock)

    def _ms(self, seconds):
        return int((seconds + self.passed) * 1000)

    def _set_clock(self, driver, *_):
        shift = self.passed + self.jump
        if databases.BACKEND == "sqlite":
            driver.create_function(
                "julianday", 1, lambda _: (time.time() + shift) / DAY + 2440587.5
            )
        elif databases.BACKEND == "mysql":
            driver.cursor().execute(f"SET timestamp = {time.time() + shift}")
        else:
            driver.execute(f"SET search_path = public, fake, pg_catalog; SET fake.shift = {shift}")
            driver.commit()

    def start_worker(self):
        """Return a new worker, which gets the requests from now on."""
        self.use((own_clock.OwnClock(), None))
        worker = self.use((own_clock.OWN, ClockWatch()))
        self.wait(0)
        return worker

    def use(self, worker):
        self._patch.setattr(own_clock, "OWN", worker[0])
        self._watch = worker[1]
        return worker

    def wait(self, seconds):
        """Let the time pass, and do what the present worker's thread does."""
        self.passed += seconds
        self._watch.look(self.database)
        expiry.sweep(self.database)

    def lease(self, name):
        schedule(self.api, CPU, [name], ttl=TTL)

    def renew(self, name):
        self.api.post(f"/consumers/{uuid_of(name)}/renew", {}, expect=200)

    def beat(self):
        assert self.api.post(f"{HOST}/heartbeat", {"ttl": TTL}).status_code < 300

    @property
    def state(self):
        """How many leases there are, and whether the host is up."""
        return self.api.usages("host")["VCPU"], self.api.get(f"{HOST}/status").json["state"]


@pytest.fixture
def site(database, database_url, monkeypatch):
    """A host of three CPUs that has sent a heartbeat and has the lease `old`, and no worker."""
    settings = apps.settings_for(database_url)
    with contextlib.ExitStack() as stack:
        if databases.BACKEND == "postgresql":
            database.write(
                sa.Connection.exec_driver_sql,
                "CREATE SCHEMA fake; CREATE FUNCTION fake.statement_timestamp() RETURNS timestamptz"
                " STABLE LANGUAGE sql AS $$ SELECT pg_catalog.statement_timestamp()"
                " + current_setting('fake.shift')::interval $$",
            )
            stack.callback(
                database.write, sa.Connection.exec_driver_sql, "DROP SCHEMA fake CASCADE"
            )
        own = stack.enter_context(contextlib.closing(Database(settings.database, serving=True)))
        site = Site(Api(apps.build_app(settings, own)), own, monkeypatch)
        site.api.provider("host", VCPU=3, VGPU=2)
        site.lease("old")
        site.beat()
        yield site


@either_way
@pytest.mark.parametrize("is_seen", [True, False], ids=["seen", "between two looks"])
def test_a_short_jump_changes_nothing(site, jump, is_seen, caplog):
    api, diary = site.api, Diary(site.api, site.database)
    site.start_worker()
    diary.book("open", {"VGPU": 1}, 0, 2)
    diary.book("tomorrow", {"VGPU": 1}, 23, 26)
    schedule(api, CPU, ["past"])
    api.delete(f"/allocations/{uuid_of('past')}", expect=204)

    site.jump = jump
    if is_seen:
        site.wait(1)
    expiry.sweep(site.database)
    history.trim(site.database, HistorySettings(days=1))

    assert site.state == (1, "up")
    schedule(api, CPU, ["new", "renewed"], ttl=TTL)
    site.renew("renewed")
    no_fit(api, CPU, ["one too many"])
    site.beat()
    diary.claim("open", "copy", ttl=TTL)
    diary.claim("tomorrow", "too early", expect=409)
    stamps = site.database.read(lambda c: c.scalars(sa.select(tables.consumers.c.created_at)).all())
    assert all(abs(clock.now() - each).total_seconds() < HOUR for each in stamps)
    assert len(site.database.read(databases.contents)["past_claims"]) == 1

    site.jump = 0
    site.wait(1 if is_seen else DOUBT)
    assert (f"{jump:+} s" in caplog.text, "again" in caplog.text) == (is_seen, is_seen)
    site.wait(TTL - DOUBT - 30)
    assert site.state == (3, "up")
    site.wait(DOUBT + 40)
    assert (site.state, api.usages("host")["VGPU"]) == ((0, "down"), 0)
    diary.get("open")


def test_a_lease_that_runs_out_during_a_jump_ends_on_time(site):
    site.start_worker()
    site.wait(TTL - 20)
    site.jump = DAY

    site.wait(30)

    assert site.state == (0, "down")


@either_way
def test_a_lasting_jump_is_accepted_and_leases_run_on(site, jump, caplog):
    diary = Diary(site.api, site.database)
    site.start_worker()
    diary.book("open", {"VGPU": 1}, 0, 2)
    site.jump = jump
    site.wait(1)
    site.lease("new")

    site.wait(DOUBT)

    assert "is now believed" in caplog.text
    diary.get("open", expect=404 if jump > 0 else 200)
    site.wait(TTL - DOUBT - 30)
    assert site.state == (2, "up")
    site.wait(DOUBT + 40)
    assert site.state == (0, "down")


@either_way
def test_a_worker_that_starts_during_a_jump_ends_nothing_early(site, jump):
    diary = Diary(site.api, site.database)
    witness = site.start_worker()
    diary.book("open", {"VGPU": 1}, 0, 2)
    site.jump = jump

    newcomer = site.start_worker()
    site.renew("old")
    site.beat()
    site.lease("new")
    site.jump = 0
    for worker in (witness, newcomer):
        site.use(worker)
        site.wait(1)

    diary.get("open")
    assert site.state == (2, "up")
    site.wait(TTL + 10)
    assert site.state == (0, "down")


def test_a_worker_that_starts_after_all_clocks_were_corrected_ends_no_lease(site):
    site.start_worker()
    site.jump = site.skew = DAY
    site.wait(1)

    site.start_worker()

    assert site.state[0] == 1


def test_a_new_worker_ends_no_lease_when_a_slow_database_is_corrected(site):
    site.skew = HOUR
    site.start_worker()

    site.jump = HOUR
    expiry.sweep(site.database)
    site.wait(1)

    assert site.state[0] == 1
    site.wait(TTL + 10)
    assert site.state[0] == 0


def test_a_worker_that_was_paused_brings_no_dead_host_back(site):
    site.start_worker()

    site.jump = site.skew = 2 * TTL
    site.wait(1)
    site.wait(DOUBT)

    assert site.state[1] == "down"


@either_way
def test_a_worker_that_has_accepted_a_jump_ends_no_lease_of_one_that_has_not(site, jump):
    slow, quick = site.start_worker(), site.start_worker()
    site.jump = jump
    site.wait(1)
    site.wait(DOUBT)

    site.use(slow)
    site.wait(1)
    assert site.state == (1, "up")
    site.renew("old")
    site.lease("new")
    site.beat()
    site.use(quick)
    site.wait(DOUBT)

    assert site.state == (2, "up")


@pytest.mark.parametrize("skew", [DAY, -DAY])
def test_a_constant_skew_keeps_working(site, skew):
    diary = Diary(site.api, site.database)
    site.skew = skew
    site.start_worker()

    diary.book("open", {"VGPU": 1}, 0, 2)
    diary.claim("open", "copy")
    site.lease("new")
    site.beat()
    site.wait(DOUBT)
    site.wait(TTL - DOUBT - 30)

    assert site.state == (2, "up")
    site.wait(DOUBT + 40)
    assert site.state == (0, "down")
