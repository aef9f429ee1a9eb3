"""The threads of each worker that serve no request.

One watches the database's clock, ends leases and reservations, records the events that come with
time, and deletes what is kept no longer. On PostgreSQL another watches the standby, since the first
may itself be waiting for it.
"""

import contextlib
import logging
import os
import sys
import threading
import time

from placement.db.clock_watch import ClockWatch
from placement.db.connection.database import Database
from placement.db.connection.standby import Standby
from placement.model.settings import Settings
from placement.service import old_maintenance
from placement.service.consumer_side.ledger import expiry, history
from placement.service.events import sweep as events

_INTERVAL_SECONDS, _SECONDS_BETWEEN_TRIMS = 1, 60
_LOG = logging.getLogger(__name__)


class Sweeper:
    """Keeps the threads running in each process. A thread does not survive a fork."""

    def __init__(self, settings: Settings) -> None:
        self.standby, self._clock = Standby(), ClockWatch()
        self._settings = settings
        self._pid = 0
        self._sweeping = threading.Lock()

    def start(self) -> None:
        """Start the thread in this process, and in any that Python forks from it."""
        if (uwsgi := sys.modules.get("uwsgi")) and not uwsgi.worker_id():
            # uWSGI forks without Python's hooks, and a child hangs if another thread held the GIL.
            # So only its workers get a thread.
            earlier = getattr(uwsgi, "post_fork_hook", lambda: None)

            def after_fork() -> None:
                earlier()
                self._ensure_running()

            vars(uwsgi)["post_fork_hook"] = after_fork
            return
        self._ensure_running()
        # An SQLite connection must not be open across a fork, so none happens during a sweep.
        # The lambdas look the lock up each time, since a child replaces it.
        os.register_at_fork(
            before=lambda: self._sweeping.acquire(),
            after_in_parent=lambda: self._sweeping.release(),
            after_in_child=self._ensure_running,
        )

    def _ensure_running(self) -> None:
        if self._pid != os.getpid():
            self._pid, self._sweeping = os.getpid(), threading.Lock()
            threading.Thread(target=self._run, name="lease-sweeper", daemon=True).start()

    def _run(self) -> None:
        # Connections of its own, so that a process that only forks workers hands none on to them.
        database = Database(
            self._settings.database,
            serving=True,
            lock_timeout=_INTERVAL_SECONDS,
            standby=self.standby,
        )
        if must_look := database.reader.dialect.name == "postgresql":
            threading.Thread(target=_watch, args=[database], name="standby", daemon=True).start()
        history.configure(database, self._settings.history)
        is_failing, next_trim = False, 0.0
        while True:
            time.sleep(_INTERVAL_SECONDS)
            with self._sweeping:
                try:
                    if must_look:  # or its first sweep could come before the watch's first look
                        database.read_autocommit(database.standby.look)
                        must_look = False
                    self._clock.look(database)
                    expiry.sweep(database)
                    events.sweep(database)
                    now = time.monotonic()
                    is_due = now >= next_trim and not self._clock.is_in_doubt
                    if is_due and not self._tidy(database):
                        next_trim = now + _SECONDS_BETWEEN_TRIMS
                    is_failing = False
                except Exception:
                    if not is_failing:
                        _LOG.exception("Leases or history cannot be swept. Trying every second.")
                    is_failing = True
                if database.reader.dialect.name == "sqlite":
                    database.close()

    def _tidy(self, database: Database) -> bool:
        """Delete some of what is kept no longer, and return if more may be left."""
        kept = self._settings.history
        return (
            expiry.tidy(database, kept)
            | events.trim(database, kept)
            | old_maintenance.forget(database)
        )


def _watch(database: Database) -> None:
    while True:
        time.sleep(_INTERVAL_SECONDS)
        with contextlib.suppress(Exception):  # the sweep logs a database that cannot be read
            database.read_autocommit(database.standby.look)
