"""Running a function as one transaction, again if it loses a race."""

import itertools
import random
import time
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from placement.db import engines, failures
from placement.model.errors import PlacementError, Unavailable
from placement.model.settings import DatabaseSettings

P = ParamSpec("P")
T = TypeVar("T")

_RETRY_SECONDS = 20.0
_LONGEST_PAUSE_SECONDS = 0.05
# A broken constraint is a race only if a second look explains it; otherwise it is our bug.
_CONSTRAINT_ATTEMPTS = 10


class Database:
    def __init__(self, settings: DatabaseSettings) -> None:
        self.reader = engines.create_engine(settings, writing=False)
        self.writer = engines.create_engine(settings, writing=True)

    def read(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one snapshot."""
        return self._run(lambda connection: work(connection, *args, **kwargs), writing=False)

    def write(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` wholly or not at all. It may be called more than once."""
        return self._run(lambda connection: work(connection, *args, **kwargs), writing=True)

    def close(self) -> None:
        self.reader.dispose()
        self.writer.dispose()

    def _run(self, work: Callable[[sa.Connection], T], *, writing: bool) -> T:
        deadline = time.monotonic() + _RETRY_SECONDS
        for attempt in itertools.count():
            committing = False
            try:
                with (self.writer if writing else self.reader).connect() as connection:
                    engines.begin(connection, writing=writing)
                    result = work(connection) if writing else _read(connection, work)
                    committing = writing
                    connection.commit()
                    return result
            except failures.Raced:
                pass
            except sa.exc.TimeoutError as error:
                raise Unavailable("Every database connection is in use.") from error
            except sa.exc.DBAPIError as error:
                _raise_unless_retryable(error, attempt, committing=committing)
            if time.monotonic() > deadline:
                break
            time.sleep(random.uniform(0, min(_LONGEST_PAUSE_SECONDS, 0.001 * 2 ** min(attempt, 9))))
        raise Unavailable("The database is too busy. Nothing was changed.")


def _read(connection: sa.Connection, work: Callable[[sa.Connection], T]) -> T:
    try:
        return work(connection)
    except PlacementError:
        connection.commit()  # psycopg forgets its prepared statements on a rollback
        raise


def _raise_unless_retryable(error: sa.exc.DBAPIError, attempt: int, *, committing: bool) -> None:
    if failures.is_race(error):
        return
    if isinstance(error, sa.exc.IntegrityError) and attempt < _CONSTRAINT_ATTEMPTS:
        return
    if not failures.is_outage(error):
        raise error
    if committing:
        # It may have been applied, so it is never run again.
        raise Unavailable(
            "The database failed during the commit. Read before writing again: "
            "the change may or may not have been stored."
        ) from error
    # A pooled connection may simply have outlived a restart of the database.
    if not (error.connection_invalidated and attempt == 0):
        raise Unavailable("The database is not available. Nothing was changed.") from error
