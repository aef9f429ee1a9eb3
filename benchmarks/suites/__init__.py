"""A suite is a function from a `Lab` to the rows of a table. Its docstring is the caption.

The tables are those of docs/performance.md, in its order.
"""

from collections.abc import Callable, Iterable

from benchmarks.lab import Lab
from benchmarks.report import Row
from benchmarks.suites import (
    candidates,
    claims,
    db_import,
    discovery,
    domains,
    events,
    growth,
    hard,
    heartbeats,
    history,
    kubernetes,
    limits,
    operators,
    plans,
    polling,
    preemption,
    reservations,
    schedule,
    size,
    snapshot,
    strategies,
    throughput,
    trace,
)

SUITES: dict[str, Callable[[Lab], Iterable[Row]]] = {
    "candidates": candidates.run,
    "engines": candidates.engines,
    "claims": claims.run,
    "growth": growth.run,
    "hard": hard.run,
    "polling": polling.run,
    "rate": throughput.rate,
    "kube-scheduler": kubernetes.own_rate,
    "level": throughput.level,
    "schedule": schedule.run,
    "domains": domains.run,
    "refusals": strategies.refusals,
    "tight": strategies.claims,
    "trace": trace.run,
    "plans": plans.run,
    "snapshot": snapshot.run,
    "preemption": preemption.run,
    "reservations": reservations.run,
    "history": history.run,
    "events": events.run,
    "kubernetes": kubernetes.rate,
    "verdicts": kubernetes.verdicts,
    "heartbeats": heartbeats.run,
    "discovery": discovery.run,
    "operators": operators.run,
    "import": db_import.run,
    "size": size.run,
    "limits": limits.run,
}
