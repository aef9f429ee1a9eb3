"""What works directly on the database driver, below SQLAlchemy.

`Prepared` runs the hottest statements. Finding a large statement in SQLAlchemy's cache and
filling in its lists take about as long as the database takes to answer it.

`set_read_timeout` gives psycopg the read timeout that it lacks, and `replan_when_slow` keeps
PostgreSQL's plans up to date. `add_checkpoints` lets a search be stopped between two statements.
"""

import functools
import itertools
import logging
import os
import socket
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.sql.compiler import SQLCompiler

from placement.db.connection import trait_guard
from placement.db.sql.batches import KEYS, batches, padded
from placement.model.checkpoints import checkpoint

_LOG = logging.getLogger("sqlalchemy.engine.Engine")
_HAS_CHECKPOINTS = "has_checkpoints"  # an option of the engine
_SLOW_SECONDS, _SECONDS_BETWEEN_REPLANS = 0.1, 5

# A psycopg operation: it yields the socket event that it waits for, and is sent the one that came.
_Steps = Generator[Any, Any, Any]


class Placeholder:
    """A value in a statement that stands for a parameter. Its subclasses are amounts and names.

    So the code that builds a condition from values can also build it once for any values.
    """

    @property
    def key(self) -> str:
        return f"placeholder_{self}"


class AmountPlaceholder(Placeholder, int):
    pass


class NamePlaceholder(Placeholder, str):
    pass


class Compiled(NamedTuple):
    """A statement's text and parameters for one dialect and one number of keys."""

    text: str
    # Where each placeholder's value comes from: a parameter's name, a position in KEYS, a function
    # that computes it, or a key of `constants`.
    sources: list[object]
    constants: dict[object, Any]
    functions: list[Callable[[], Any]]

    def filled(self, keys: Sequence[Any], values: Mapping[Any, Any]) -> list[Any]:
        """Return a value for each placeholder."""
        known = {**self.constants, **values}
        if keys:
            known.update(enumerate(keys))
        for compute in self.functions:
            known[compute] = compute()
        return [*map(known.__getitem__, self.sources)]


class Prepared:
    """A statement with rows, which is compiled once and then handed straight to the driver.

    On PostgreSQL it is also a server-side prepared statement. SQLAlchemy converts neither its
    parameters nor its results, so only numbers and text suit it.
    """

    def __init__(self, statement: sa.SelectBase | sa.Insert) -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, int], Compiled] = {}

    def rows(self, connection: sa.Connection, **values: Any) -> list[Any]:
        """Return the statement's rows, with `values` for its named parameters."""
        return self._run(connection, [], values)

    def rows_for(self, connection: sa.Connection, keys: Iterable[Any], **values: Any) -> list[Any]:
        """Return the rows of a statement that says `IN KEYS`, running it once for each batch."""
        rows = []
        for batch in batches(keys):
            rows += self._run(connection, padded(batch), values)
        return rows

    def rows_while(
        self, connection: sa.Connection, work: Callable[[], None], keys: list[Any], **values: Any
    ) -> list[Any]:
        """Return what `rows_for` does, and do some work that does not use the connection.

        On PostgreSQL the work is done while the server runs the statement (pipelining).
        """
        undone, errors = [work], list[Exception]()

        def work_once() -> None:
            try:
                while undone:
                    undone.pop()()
            except Exception as error:  # which must wait until the rows have been read
                errors.append(error)

        runs = (self._run(connection, padded(each), values, work_once) for each in batches(keys))
        rows = list(itertools.chain.from_iterable(runs))
        work_once()
        if errors:
            raise errors.pop()
        return rows

    def _run(
        self,
        connection: sa.Connection,
        keys: list[Any],
        values: dict[str, Any],
        meanwhile: Callable[[], None] | None = None,
    ) -> list[Any]:
        cache_key = connection.dialect.name, len(keys)
        if (compiled := self._compiled.get(cache_key)) is None:
            compiled = compile_positional(self._statement, connection.dialect, len(keys), values)
            self._compiled[cache_key] = compiled
        if self._statement.is_dml:
            trait_guard.check(connection, compiled.text)
        return fetch(connection, compiled.text, compiled.filled(keys, values), meanwhile)


def set_read_timeout(connection: Any, seconds: Callable[[], float]) -> None:
    """Make a psycopg connection fail once the server has sent nothing for `seconds()`.

    TCP keepalives cannot tell, because a hung server's kernel still answers them. So this wraps
    `connection.wait`, through which psycopg does all of its waiting.
    """
    wait = connection.wait

    def watched(steps: _Steps) -> _Steps:
        last_heard = time.monotonic()
        try:
            awaited = next(steps)
            while True:
                if ready := (yield awaited):
                    last_heard = time.monotonic()
                elif time.monotonic() - last_heard > seconds():
                    _shut_down_socket(connection.fileno())
                awaited = steps.send(ready)
        except StopIteration as done:
            return done.value

    connection.wait = lambda steps, *args, **options: wait(watched(steps), *args, **options)


def replan_when_slow(engine: sa.Engine) -> None:
    """Make a PostgreSQL session plan its statements again after it has been in use for long.

    A session keeps a plan until the table is analyzed, which may be never. One that was made for a
    tiny table can read all of it, and so gets slower as the table grows.
    """

    @sa.event.listens_for(engine, "checkout")
    def note_start(_: object, entry: sa.pool.ConnectionPoolEntry, __: object) -> None:
        entry.info["started"] = time.monotonic()

    @sa.event.listens_for(engine, "checkin")
    def replan(connection: Any, entry: sa.pool.ConnectionPoolEntry) -> None:
        now = time.monotonic()
        was_slow = connection and now - entry.info.get("started", now) > _SLOW_SECONDS
        if was_slow and now > entry.info.get("next_replan", 0):
            entry.info["next_replan"] = now + _SECONDS_BETWEEN_REPLANS
            with suppress(engine.dialect.loaded_dbapi.Error):  # its next use reports a failure
                connection.execute("DISCARD PLANS", prepare=False)
                connection.commit()


def add_checkpoints(engine: sa.Engine) -> None:
    """Pass a checkpoint before each of the engine's statements, also those that `fetch` runs."""
    engine.update_execution_options(**{_HAS_CHECKPOINTS: True})
    for event in ("do_execute", "do_execute_no_params"):
        sa.event.listen(engine, event, lambda *_: checkpoint(may_pause=False))


def compile_positional(
    statement: sa.ClauseElement, dialect: sa.Dialect, key_count: int, given: Iterable[str]
) -> Compiled:
    """Return the statement for so many KEYS. A write sets the columns that are among `given`."""
    compiled = statement.compile(dialect=_positional(dialect), column_keys=list(given))
    assert isinstance(compiled, SQLCompiler)
    parameters = {name for name, bind in compiled.binds.items() if bind.required}
    dummies = dict.fromkeys(parameters) | {KEYS.key: [0] * key_count}
    state = compiled.construct_expanded_state(dummies)
    computed = {name: bind.callable for name, bind in compiled.binds.items() if bind.callable}
    by_name: dict[str, object] = {**{name: name for name in parameters}, **computed}
    by_name |= {name: at for at, name in enumerate(state.parameter_expansion.get(KEYS.key, ()))}
    sources: list[object] = []
    constants: dict[object, Any] = {}
    for name, value in zip(state.positiontup or (), state.positional_parameters, strict=True):
        sources.append(value.key if isinstance(value, Placeholder) else by_name.get(name, (name,)))
        if sources[-1] == (name,):
            constants[name,] = value
    return Compiled(state.statement, sources, constants, list(set(computed.values())))


@functools.lru_cache(maxsize=16)
def _positional(dialect: sa.Dialect) -> sa.Dialect:
    """Return a copy of the dialect that writes the driver's positional placeholders."""
    styles = {"postgresql": "numeric_dollar", "mysql": "format", "sqlite": "qmark"}
    return dialect.__class__(paramstyle=styles[dialect.name])  # type: ignore[call-arg]


def fetch(
    connection: sa.Connection,
    text: str,
    parameters: Iterable[Any] = (),
    meanwhile: Callable[[], None] | None = None,
) -> list[Any]:
    """Return the rows of `text`. It logs, calls listeners and raises errors as SQLAlchemy would."""
    dialect, driver = connection.dialect, connection.connection.dbapi_connection
    assert driver is not None
    if _HAS_CHECKPOINTS in connection.get_execution_options():
        checkpoint(may_pause=False)
    _announce(connection, text, values := tuple(parameters))
    try:
        if dialect.name == "postgresql":
            return list(driver.own_pipeline.rows(text, values, meanwhile))
        cursor = driver.cursor()
        cursor.execute(text, values)
        return list(cursor.fetchall())
    except dialect.loaded_dbapi.Error as error:
        if is_lost := dialect.is_disconnect(error, connection.connection, None):
            connection.invalidate(error)
        raise sa.exc.DBAPIError.instance(
            text, None, error, dialect.loaded_dbapi.Error, True, is_lost, dialect
        ) from error


def defer(connection: sa.Connection, *texts: bytes) -> None:
    """Have PostgreSQL run these statements before the connection's next one, in its round trip."""
    driver: Any = connection.connection.dbapi_connection
    driver.own_pipeline.deferred = texts


def defer_to_commit(connection: sa.Connection, text: str, parameters: Iterable[Any]) -> None:
    """Have PostgreSQL run a last statement in the commit's round trip. No other may follow it."""
    _announce(connection, text, values := tuple(parameters))
    driver: Any = connection.connection.dbapi_connection
    driver.own_pipeline.last = text, values


def _announce(connection: sa.Connection, text: str, values: tuple[Any, ...]) -> None:
    _LOG.info("%s", text)
    for listener in connection.dispatch.before_cursor_execute:
        listener(connection, None, text, values, None, False)


def _shut_down_socket(descriptor: int) -> None:
    """Shut the socket down, so that the driver reports a lost connection in its usual way."""
    with socket.socket(fileno=os.dup(descriptor)) as duplicate, suppress(OSError):
        duplicate.shutdown(socket.SHUT_RDWR)
