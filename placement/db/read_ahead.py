"""Letting the database find the next page while this process searches the last."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import sqlalchemy as sa

T = TypeVar("T")


def is_worthwhile(connection: sa.Connection) -> bool:
    """The worker has nothing else to do, a connection to spare, and a driver that waits in C."""
    pool = connection.engine.pool
    return (
        connection.dialect.name == "postgresql"
        and isinstance(pool, sa.QueuePool)
        and pool.checkedout() == 1
        and pool.size() != 1
    )


def start(engine: sa.Engine, read: Callable[[sa.Connection], T]) -> Future[T]:
    """Run `read` on a connection of its own."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            with engine.connect() as connection:
                value = read(connection)
        except Exception as error:
            result.set_exception(error)
        else:
            result.set_result(value)

    # start() waits for the thread, which then keeps the interpreter until its statement is sent.
    threading.Thread(target=run, name="read-ahead").start()
    return result
