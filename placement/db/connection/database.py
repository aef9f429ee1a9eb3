"""Running a function as one transaction, and again if it loses a race."""

import itertools
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from placement.db.connection import driver, engines, errors, fence, trait_guard
from placement.db.connection.standby import CAUSE, Standby
from placement.db.connection.transaction import Transaction, Wariness
from placement.model.checkpoints import count_transaction
from placement.model.errors import SetupError, Unavailable
from placement.model.identity import Author
from placement.model.settings import DatabaseSettings

P = ParamSpec("P")
T = TypeVar("T")

_RETRY_SECONDS = 20.0
_MAX_BACKOFF_SECONDS = 0.05
# A constraint violation may be a race, which a retry sees and reports. One that persists is a bug.
_CONSTRAINT_ATTEMPTS = 10
_FAIL_FAST_SECONDS = 1
_UNAVAILABLE = "The database is not available. Nothing was changed."


class Database:
    """Two connection pools, one for reads and one for writes, and the transactions run on them.

    Each `read` and `write` method calls `work(connection, *args, **kwargs)` and returns its
    result. It calls it again after a lost race, and raises Unavailable if the database is down or
    stays too busy.
    """

    def __init__(
        self,
        settings: DatabaseSettings,
        *,
        serving: bool = False,
        lock_timeout: int = 0,
        standby: Standby | None = None,
    ) -> None:
        """Create both connection pools.

        With `serving`, each side gives the other up if it is silent for long, as a request needs,
        and writes stop at the `fence`. Without it there is neither, as a migration or an import
        needs. `lock_timeout` shortens a serving write's wait for a lock, in seconds. Writes are
        refused while whoever watches `standby` finds it stalled.
        """
        self.standby = standby or Standby()
        self._settings = settings
        try:
            self.reader = engines.create_engine(settings, writing=False, serving=serving)
        except SetupError as error:
            raise engines.with_origin(error, settings) from error
        self.writer = engines.create_engine(
            settings, writing=True, serving=serving, lock_timeout=lock_timeout, standby=standby
        )
        self._is_serving, self._fail_fast_until = serving, 0.0
        self.keeps_history, self.wariness = True, Wariness()
        self.author: Author | None = None  # of all its writes, if one command makes them
        trait_guard.install(self.reader, always=True)
        trait_guard.install(self.writer, always=False)
        driver.add_checkpoints(self.reader)

    def read_autocommit(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` outside a transaction, which saves two round trips.

        Each statement sees its own moment, so use it for reads that need not agree with each other.
        """

        def attempt() -> T:
            with self.autocommit() as connection:
                return work(connection, *args, **kwargs)

        return self.with_retries(attempt)

    def read(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` on one snapshot of the database (snapshot isolation)."""

        def attempt() -> T:
            with self.autocommit() as connection, snapshot_on(connection):
                return work(connection, *args, **kwargs)

        return self.with_retries(attempt)

    def write(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` as one transaction, wholly or not at all. It may be called more than once."""

        def attempt() -> T:
            with self.transaction() as connection:
                return work(connection, *args, **kwargs)

        return self.with_retries(attempt)

    def write_as_consumer(
        self, work: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `work` as `write` does, but refuse any statement that would write a trait."""

        def attempt() -> T:
            with self.transaction(as_consumer=True) as connection:
                return work(connection, *args, **kwargs)

        return self.with_retries(attempt)

    def autocommit(self) -> sa.Connection:
        """Return the connection that `read_autocommit` uses, for one attempt."""
        return self._connect(self.reader)

    @contextmanager
    def transaction(self, *, as_consumer: bool = False) -> Iterator[sa.Connection]:
        """Return the connection that `write` uses, for one attempt under `with_retries`."""
        self.standby.require_flowing()
        with (
            self._connect(self.writer) as connection,
            fence.writing(connection) if self._is_serving else nullcontext(),
        ):
            if not self._is_serving:
                engines.begin(connection, writing=True)
            state = Transaction.of(connection)
            state.guards_traits, state.keeps_history = as_consumer, self.keeps_history
            state.wariness, state.author = self.wariness, self.author
            count_transaction(1)
            try:
                yield connection
            finally:
                count_transaction(-1)
            state.close(connection)
            if not _commit(connection, self.standby):
                self.wariness.note(state.charged)
                raise errors.Raced

    def close(self) -> None:
        self.reader.dispose()
        self.writer.dispose()

    def with_retries(self, attempt: Callable[[], T]) -> T:
        """Return the result of the first attempt that does not lose a race.

        From the second failure on, it pauses by exponential back-off with jitter. If the
        connections lead to a server that has gone or changed its role, it replaces them, once.
        """
        deadline, has_reconnected = time.monotonic() + _RETRY_SECONDS, False
        for failures in itertools.count():
            try:
                return attempt()
            except errors.Raced:
                pass
            except sa.exc.DBAPIError as error:
                if errors.needs_new_connections(error) and not has_reconnected:
                    has_reconnected = True
                    self.close()
                    continue
                _raise_unless_race(error, failures)
            if time.monotonic() > deadline:
                break
            if failures:
                backoff = min(_MAX_BACKOFF_SECONDS, 0.001 * 2 ** min(failures, 9))
                time.sleep(random.uniform(0, backoff))
        raise Unavailable("The database is too busy. Nothing was changed.")

    def _connect(self, engine: sa.Engine) -> sa.Connection:
        """Return a connection from the engine's connection pool, or raise Unavailable.

        It raises SetupError for a fault that is no outage, such as a wrong password. After a slow
        failure to connect, it fails at once for a second (a circuit breaker).
        """
        if (start := time.monotonic()) < self._fail_fast_until:
            raise Unavailable(_UNAVAILABLE)
        try:
            return engine.connect()
        except SetupError as error:
            raise engines.with_origin(error, self._settings) from error
        except sa.exc.TimeoutError as error:
            raise Unavailable("Every database connection is in use.") from error
        except sa.exc.DBAPIError as error:
            if errors.is_race(error):
                raise
            if not errors.is_outage_on_connect(error):
                refusal = engines.cannot_open(engine.url, error)
                raise engines.with_origin(refusal, self._settings) from error
            # The requests that queued up behind a slow failure need not each wait for their own.
            if time.monotonic() - start >= _FAIL_FAST_SECONDS:
                self._fail_fast_until = time.monotonic() + _FAIL_FAST_SECONDS
            raise Unavailable(_UNAVAILABLE) from error


@contextmanager
def snapshot_on(connection: sa.Connection) -> Iterator[None]:
    """Make the reads of a connection from `Database.autocommit` see one moment, from now on."""
    engines.begin(connection, writing=False)
    try:
        yield
    finally:
        try:
            if not connection.invalidated:
                connection.commit()
        except sa.exc.DBAPIError:
            connection.invalidate()  # what was read still holds, and so does a write beside it


def _commit(connection: sa.Connection, standby: Standby) -> bool:
    """Commit, and return False if the last statement has called that off.

    It raises Unavailable if an outage leaves the outcome unknown.
    """
    try:
        connection.commit()
    except sa.exc.DBAPIError as error:
        if errors.is_called_off(error):
            return False
        # The driver may still hold the transaction open, and the connection pool resets nothing.
        # After a lost race PostgreSQL's pipeline has rolled back.
        if connection.dialect.name != "postgresql" or not errors.is_race(error):
            connection.invalidate()
        if errors.is_race(error) or not errors.is_outage(error):
            raise
        # It may have been applied, so it is never run again.
        cause = CAUSE if standby.is_stalled else "The database failed during the commit."
        raise Unavailable(
            f"{cause} Read before writing again: the change may or may not have been stored."
        ) from error
    return True


def _raise_unless_race(error: sa.exc.DBAPIError, failures: int) -> None:
    """Return if the transaction may be run again after `error`, and otherwise raise."""
    if errors.is_race(error):
        return
    if errors.is_outage(error):
        raise Unavailable(_UNAVAILABLE) from error
    if not isinstance(error, sa.exc.IntegrityError) or failures >= _CONSTRAINT_ATTEMPTS:
        raise error
