"""Whether the database answers, found out in a bounded time even if it hangs."""

import threading
import time
from concurrent.futures import Future

import sqlalchemy as sa

from placement.db.database import Database
from placement.db.tables import resource_classes
from placement.model.errors import Unavailable

PATIENCE_SECONDS = 2.0
_ANY_ROW = sa.select(resource_classes.c.id).order_by(resource_classes.c.id).limit(1)
# A probe of a database that hangs keeps its thread and its connection, so there are only a few.
_PROBES = threading.BoundedSemaphore(3)


def require_answer(database: Database) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    answer: Future[object] = Future()

    def probe() -> None:
        try:
            answer.set_result(database.glance(lambda connection: connection.scalar(_ANY_ROW)))
        except Exception as error:
            answer.set_exception(error)
        finally:
            _PROBES.release()

    if _PROBES.acquire(timeout=PATIENCE_SECONDS):
        # Not an executor, whose threads would hold up the worker's exit.
        threading.Thread(target=probe, name="health-probe", daemon=True).start()
    try:
        answer.result(deadline - time.monotonic())
    except Exception as error:
        raise Unavailable("The database does not answer.") from error
