"""Making calls overlap."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import sqlalchemy as sa

from placement.db import locks
from placement.db.tables import providers
from tests.support.storage import databases

_TIME_TO_REACH_A_LOCK = 0.2

needs_row_locks = pytest.mark.skipif(
    databases.ENGINE == "sqlite", reason="SQLite runs one write at a time"
)


@contextlib.contextmanager
def holding_tree(database, name):
    """Keep the provider's tree locked, as a long write would."""
    with database.transaction() as connection:
        root_ids = connection.scalars(
            sa.select(providers.c.root_id).where(providers.c.name == name)
        )
        locks.lock_trees(connection, root_ids)
        yield


def race(*calls):
    """Start the calls at one moment, each in a thread, and return their results."""
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(run, calls))


def overtake(database, first, second):
    """Start `second` when `first` has done all but commit, and return their results.

    On PostgreSQL a claim then has its consumers and trees locked, but its last writes go with the
    COMMIT, unless the database is wary of its project.
    """
    started = []

    def before_commit(_connection):
        if not started:
            started.append(None)
            started.append(thread.submit(second))
            wait(started[1:], _TIME_TO_REACH_A_LOCK)

    sa.event.listen(database.writer, "commit", before_commit)
    try:
        with ThreadPoolExecutor(1) as thread:
            return first(), started[1].result()
    finally:
        sa.event.remove(database.writer, "commit", before_commit)
