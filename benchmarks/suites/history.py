"""Usage and lists from a large history of claims."""

import random
import statistics
import time
import uuid
from collections.abc import Iterator
from contextlib import closing

import sqlalchemy as sa

from benchmarks import shapes
from benchmarks.lab import Lab
from benchmarks.report import Row
from placement.db.connection.database import Database
from placement.db.tables import past_claims
from placement.model import clock
from placement.model.settings import DatabaseSettings, HistorySettings
from placement.service.consumer_side.ledger import history
from placement.service.moving import bulk

_ROWS, _HOSTS, _PROJECTS, _FLAVORS = 5_000_000, 5000, 200, 40
_DAY_MS, _MONTH = 86_400_000, 30
_COLUMNS = (
    *("id", "started_at", "ended_at", "consumer", "host", "user_id", "ended_by"),
    *("project_id", "resources", "usage_key"),
)


def run(lab: Lab) -> Iterator[Row]:
    """The last 30 days of a history whose claims ended evenly over 400 days, on one worker.

    The claims are of 200 projects and 40 flavors, and last two hours on average. The fleet's
    present consumers are summed too.
    """
    count, now = lab.scaled(_ROWS), round(time.time() * 1000)
    since = f"since={clock.iso_of_ms(now - _MONTH * _DAY_MS)}"
    calls = {
        "Every project's usage": f"/history/usage?{since}",
        "One project's usage": f"/history/usage?{since}&project_id=project7",
        "A page of claims": f"/history/claims?{since}",
    }
    with Lab(lab.engine).site(shapes.flat, lab.scaled(_HOSTS)) as site:
        with closing(Database(DatabaseSettings(site.url))) as database:
            database.write(_fill, _rows(count, now, HistorySettings().days))
            bulk.analyze(database.writer, [past_claims])
        with site.servers() as (server,):
            for call, path in calls.items():
                _, *times = (server.get(path).ms for _ in range(1 + lab.runs))
                yield {f"Call, on {count:,} claims": call, "ms": statistics.median(times)}


def _fill(connection: sa.Connection, rows: Iterator[bulk.Row]) -> None:
    with bulk.loading(connection, [past_claims]):
        bulk.Writer(connection, {}, lambda *_: None).write(past_claims, _COLUMNS, rows)


def _rows(count: int, now: int, days: int) -> Iterator[bulk.Row]:
    chance = random.Random(0)
    flavors = [{"VCPU": n + 1, "MEMORY_MB": 2048 * (n + 1), "DISK_GB": 20} for n in range(_FLAVORS)]
    kinds = [
        tuple(history.use_columns(f"project{number}", each).values())
        for number in range(_PROJECTS)
        for each in flavors
    ]
    for number in range(count):
        end = now - days * _DAY_MS * (count - number) // count
        start = end - round(chance.expovariate(12 / _DAY_MS))
        consumer, host = str(uuid.UUID(int=number)), f"host{chance.randrange(_HOSTS)}"
        yield number + 1, start, end, consumer, host, "user", "release", *chance.choice(kinds)
