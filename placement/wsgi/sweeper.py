"""The thread in each worker that releases leases when they run out."""

import logging
import os
import threading
import time
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from placement.service.consumer_side import leases

_INTERVAL_SECONDS = 1
_LOG = logging.getLogger(__name__)


class Sweeper:
    def __init__(self, settings: DatabaseSettings) -> None:
        self._settings = settings
        self._process = 0
        self._sweeping = threading.Lock()

    def start(self) -> None:
        """Run in this process, and in any that is forked from it."""
        self._ensure_running()
        # An SQLite connection must not be open across a fork, so none happens during a sweep.
        os.register_at_fork(
            before=lambda: self._sweeping.acquire(),
            after_in_parent=lambda: self._sweeping.release(),
            after_in_child=self._ensure_running,
        )

    def watching(self, application: WSGIApplication) -> WSGIApplication:
        """uWSGI can fork without telling Python, which a request then reveals."""

        def watched(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            self._ensure_running()
            return application(environ, start_response)

        return watched

    def _ensure_running(self) -> None:
        if self._process != os.getpid():
            self._process, self._sweeping = os.getpid(), threading.Lock()
            threading.Thread(target=self._run, name="lease-sweeper", daemon=True).start()

    def _run(self) -> None:
        # Connections of its own, so that a process that only forks workers hands none on to them.
        database = Database(self._settings, serving=True)
        is_failing = False
        while True:
            time.sleep(_INTERVAL_SECONDS)
            with self._sweeping:
                try:
                    leases.sweep(database)
                    is_failing = False
                except Exception:
                    if not is_failing:
                        _LOG.exception("Leases cannot be released. Trying again every second.")
                    is_failing = True
                if database.reader.dialect.name == "sqlite":
                    database.close()
