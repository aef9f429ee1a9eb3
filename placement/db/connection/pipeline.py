"""PostgreSQL's hottest statements, run on libpq in its pipeline mode.

That lets BEGIN share the round trip of the transaction's first statement, and COMMIT that of its
last. It also spares psycopg's cursors, which take the worker longer than a small statement takes
the server. psycopg still converts the values and waits for the socket.
"""

import itertools
import re
from collections import OrderedDict
from collections.abc import Callable, Generator, Sequence
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.waiting import Ready, Wait

_MOST_PREPARED = 128
_IDLE, _FAILED, _BAD = pq.TransactionStatus.IDLE, pq.TransactionStatus.INERROR, pq.ConnStatus.BAD
_SYNC, _ERROR = pq.ExecStatus.PIPELINE_SYNC, pq.ExecStatus.FATAL_ERROR
# After these, psycopg deallocates every prepared statement, also those that are not its own.
_DEALLOCATES = re.compile(r"\s*(DROP|ALTER|ROLLBACK)\b", re.IGNORECASE)


class Pipeline:
    """One connection's prepared statements, and those that wait to go with the next one."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._converter = connection, Transformer(connection)
        self._names = OrderedDict[tuple[str, object], bytes]()  # by text and types, as an LRU
        self._numbers = itertools.count()
        self.deferred: Sequence[bytes] = ()
        self.last: tuple[str, Sequence[Any]] | None = None  # which waits to go with COMMIT

    def rows(
        self,
        text: str,
        values: Sequence[Any],
        meanwhile: Callable[[], None] | None = None,
        then: bytes | None = None,
    ) -> list[Any]:
        """Return the rows of a statement, which it prepares the first time.

        It may call `meanwhile`, which must not use the connection, while the server works. The
        server runs `then` after the statement, unless that has failed.
        """
        connection, converter, names = self._connection, self._converter, self._names
        link = connection.pgconn
        if not (connection.autocommit or self.deferred) and link.transaction_status == _IDLE:
            cursor = connection.execute(text, values)  # psycopg begins the transaction
            return cursor.fetchall() if cursor.description else []
        parameters = converter.dump_sequence(values, [PyFormat.AUTO] * len(values))
        key = text, converter.types
        try:
            self._begin_sending()
            if not (name := names.get(key)):
                if len(names) >= _MOST_PREPARED:
                    link.send_query_params(b"DEALLOCATE " + names.popitem(last=False)[1], None)
                name = b"hot%d" % next(self._numbers)
                link.send_prepare(name, text.encode(), converter.types)
            link.send_query_prepared(name, parameters, converter.formats)
            if then:
                link.send_query_params(then, None)
            results = self._exchange(meanwhile)
        except BaseException:
            connection.close()  # it cannot leave the pipeline
            raise
        *earlier, own = results[:-1] if then else results
        if key in names:
            names.move_to_end(key)
        elif earlier[-1].status == pq.ExecStatus.COMMAND_OK:
            names[key] = name
        _raise_first_error(results)
        converter.set_pgresult(own)
        found: list[Any] = converter.load_rows(0, own.ntuples, tuple)
        converter.set_pgresult(None)
        return found

    def give_way_to(self, statement: str) -> None:
        """Prepare for a statement that psycopg will run."""
        if self.deferred:
            self._flush()
        if _DEALLOCATES.match(statement):
            self._names.clear()

    def _flush(self) -> None:
        try:
            self._begin_sending()
            results = self._exchange()
        except BaseException:
            self._connection.close()
            raise
        _raise_first_error(results)

    def commit(self) -> None:
        """Commit, in one round trip with the `last` statement. If that fails, roll back."""
        last, self.last = self.last, None
        try:
            if last:
                self.rows(*last, then=b"COMMIT")
        except psycopg.Error:
            if self._connection.pgconn.transaction_status == _FAILED:
                self.end(b"ROLLBACK")
            raise
        self.end(b"COMMIT")

    def end(self, how: bytes) -> None:
        """End the transaction. psycopg's own ROLLBACK would deallocate every statement."""
        self.deferred, self.last = (), None
        if self._connection.pgconn.transaction_status != _IDLE:
            self.deferred = [how]
            self._flush()

    def _begin_sending(self) -> None:
        link, deferred, self.deferred = self._connection.pgconn, self.deferred, ()
        link.enter_pipeline_mode()
        for each in deferred:
            link.send_query_params(each, None)

    def _exchange(self, meanwhile: Callable[[], None] | None = None) -> list[Any]:
        link = self._connection.pgconn
        link.pipeline_sync()
        if meanwhile:
            meanwhile()
        results: list[Any] = self._connection.wait(_results(link))
        link.exit_pipeline_mode()
        return results


def _raise_first_error(results: Sequence[Any]) -> None:
    for each in results:
        if each.status == _ERROR:
            raise psycopg.errors.error_from_result(each)


def _results(link: Any) -> Generator[Wait, Ready, list[Any]]:
    """Send what the link has buffered, and return its results. It yields what it waits for."""
    while link.flush():
        if (yield Wait.RW) & Ready.R:
            link.consume_input()
    results: list[Any] = []
    while True:
        while link.is_busy():
            if (yield Wait.R):
                link.consume_input()
        if (result := link.get_result()) is None:  # between two statements
            if link.status == _BAD:
                raise psycopg.OperationalError("the connection is lost")
        elif result.status == _SYNC:
            return results
        else:
            results.append(result)


def install(engine: sa.Engine) -> None:
    """Give each connection an `own_pipeline`, and keep SQLAlchemy in step with it."""

    @sa.event.listens_for(engine, "connect", insert=True)
    def attach(connection: Any, _: object) -> None:
        connection.own_pipeline = Pipeline(connection)

    def give_way(cursor: Any, statement: str, *_: object) -> None:
        cursor.connection.own_pipeline.give_way_to(statement)

    for event in ("do_execute", "do_executemany", "do_execute_no_params"):
        sa.event.listen(engine, event, give_way)

    dialect: Any = engine.dialect
    dialect.do_commit = lambda connection: connection.own_pipeline.commit()
    dialect.do_rollback = lambda connection: connection.own_pipeline.end(b"ROLLBACK")
