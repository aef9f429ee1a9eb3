"""Choosing victims on large fleets that have no room, beside a plain claim."""

import statistics
import uuid
from contextlib import closing
from typing import Any

import sqlalchemy as sa

from benchmarks import shapes
from benchmarks.client import Answer, BenchmarkError, Client
from benchmarks.lab import Lab
from benchmarks.report import Row, side_by_side
from placement.db.connection.database import Database
from placement.db.tables import consumers, gang_requests
from placement.model.settings import DatabaseSettings
from placement.service.moving import bulk
from placement.service.reads.reservations import time_on

Body = dict[str, Any]

_HOSTS, _GANG, _TTL = 50_000, 8, 3600
_SMALL_VM = shapes.Vm((0,), 2, 4096).request
_SMALL_JOB = shapes.gpu_job([200])
_LARGE_VM = shapes.Vm((0,), 32, 1024).request
_WHOLE_HOST = shapes.gpu_job([1000] * 8)
# A shape, a request that fits and one that does not, and the size of the preemptible gangs.
_FLEETS = {
    "NUMA hosts": (shapes.fragmented, _SMALL_VM, _LARGE_VM, 1),
    "The same, in gangs of 64": (shapes.fragmented, _SMALL_VM, _LARGE_VM, 64),
    "GPU hosts": (shapes.fragmented_gpus, _SMALL_JOB, _WHOLE_HOST, 1),
}
_OWNER = {"project_id": "p", "user_id": "u"}


def run(lab: Lab) -> list[Row]:
    """POST /schedule with `preempt` on one worker, on the fleets of `plans`.

    Half of the consumers are preemptible. The request is for 32 PCPU on one NUMA node, or for all
    eight GPUs of a host, and fits nowhere. The holds stay, so each round has other victims. The
    first round is left out of the median.
    """
    hosts, columns = lab.scaled(_HOSTS), {}
    for name, (shape, small, large, gang_size) in _FLEETS.items():
        with Lab(lab.engine).site(shape, hosts) as site:
            with closing(Database(DatabaseSettings(site.url))) as database:
                database.write(_make_preemptible, gang_size)
                bulk.analyze(database.writer, [consumers])
            with site.servers() as (server,):
                columns[name] = _column(
                    server, small, large, lab.runs, min(_GANG, hosts // 25 or 1)
                )
    return side_by_side(f"ms on {hosts:,} hosts", columns)


def _column(server: Client, small: Body, large: Body, runs: int, gang: int) -> Row:
    preempting = large | {"preempt": True}
    calls = {
        "A small claim that fits": (small, 1, 200),
        "Preempt, up to its 202": (preempting, 1, 202),
        "A dry run with `preempt`, for five hosts": (preempting, 0, 200),
        "A refusal whose hint is to preempt": (large, 1, 409),
        f"Preempt for a gang of {gang}": (preempting, gang, 202),
    }
    column: Row = {}
    slowest = 0.0
    for call, (request, count, status) in calls.items():
        first, *others = answers = [_schedule(server, request, count) for _ in range(1 + runs)]
        for each in answers:
            if each.status != status:
                raise BenchmarkError(f"{call} gave {each.status}: {each.content[:300]!r}")
        column[call] = statistics.median(each.ms for each in others)
        slowest = max(slowest, first.ms)
    return column | {"The slowest first call": slowest}


def _schedule(server: Client, request: Body, count: int) -> Answer:
    new = [{"uuid": str(uuid.uuid4()), **_OWNER} for _ in range(count)]
    return server.call(
        "POST", "/schedule", request | ({"consumers": new} if new else {}), check=False
    )


def _make_preemptible(connection: sa.Connection, gang_size: int) -> None:
    """Mark imported consumers, which is far quicker than scheduling each."""
    lease = {"ttl": _TTL, "expires_at": time_on(connection) + 1000 * _TTL}
    marking = sa.update(consumers).where(consumers.c.id % 16 < 8)
    connection.execute(marking.values(preemptible=True, **lease))
    last, span = connection.scalar(sa.select(sa.func.max(consumers.c.id))) or 0, 2 * gang_size
    for start in range(0, last, span) if gang_size > 1 else ():
        gang = str(uuid.uuid4())
        row = {"uuid": gang, "gang": gang, "generation": 0, "rules": "{}", "request": "{}"}
        connection.execute(sa.insert(gang_requests), row)
        members = marking.where(consumers.c.id.between(start, start + span - 1))
        connection.execute(members.values(gang=gang))
