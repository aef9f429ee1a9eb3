"""Giving up on a PostgreSQL server that has gone silent. psycopg has no time-out for that."""

import os
import socket
import time
from collections.abc import Generator
from contextlib import suppress
from typing import Any

Steps = Generator[Any, Any, Any]  # psycopg's: it yields what it waits for, and is told what came


def limit(connection: Any, seconds: float) -> None:
    """A hung server's kernel still answers keepalives, so only a clock can tell."""
    wait = connection.wait

    def watched(steps: Steps) -> Steps:
        heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > seconds:
                    _hang_up(connection.fileno())
                wanted = steps.send(ready)
        except StopIteration as done:
            return done.value

    connection.wait = lambda steps, *args, **options: wait(watched(steps), *args, **options)


def _hang_up(descriptor: int) -> None:
    """The driver then reports a lost connection in its usual way."""
    with socket.socket(fileno=os.dup(descriptor)) as twin, suppress(OSError):
        twin.shutdown(socket.SHUT_RDWR)
