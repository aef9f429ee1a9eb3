"""A suite is a function from a `Lab` to the rows of a table. Its docstring is the caption."""

from collections.abc import Callable, Iterable

from benchmarks.lab import Lab
from benchmarks.report import Row
from benchmarks.suites import (
    candidates,
    claims,
    db_import,
    discovery,
    domains,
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
    strategies,
    throughput,
)

SUITES: dict[str, Callable[[Lab], Iterable[Row]]] = {
    "candidates": candidates.run,
    "growth": growth.run,
    "hard": hard.run,
    "polling": polling.run,
    "claims": claims.run,
    "schedule": schedule.run,
    "domains": domains.run,
    "refusals": strategies.refusals,
    "tight": strategies.claims,
    "rate": throughput.rate,
    "level": throughput.level,
    "reservations": reservations.run,
    "plans": plans.run,
    "preemption": preemption.run,
    "verdicts": kubernetes.verdicts,
    "kubernetes": kubernetes.rate,
    "history": history.run,
    "heartbeats": heartbeats.run,
    "discovery": discovery.run,
    "operators": operators.run,
    "limits": limits.run,
    "import": db_import.run,
}
