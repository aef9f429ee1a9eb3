"""The answer to a scrape: the counts of all workers, and the fleet as the database has it."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from wsgiref.types import WSGIEnvironment

from prometheus_client import generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from placement.api.metrics import multiprocess
from placement.db.connection.database import Database
from placement.db.search.cache import TreeCache
from placement.model.errors import Unavailable
from placement.model.identity import Owner
from placement.service import monitoring
from placement.service.monitoring import DEVICE_STATES, HOST_STATES, Figures

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SUMS = {
    "capacity": "Capacity.",
    "used": "What is allocated.",
    "booked": "What is booked and not claimed.",
    "free": "What can still be given out.",
    "largest_on_one_node": "The most that fits one NUMA node now.",
}
_LOG = logging.getLogger(__name__)


@dataclass
class _Scrape:
    """A fixed list of metrics, as the collector that `generate_latest` takes."""

    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def render(database: Database, cache: TreeCache, owner: Owner, environ: WSGIEnvironment) -> bytes:
    """Return all metrics in Prometheus's text format."""
    return generate_latest(
        _Scrape([*_request_metrics(environ), *_fleet_metrics(database, cache, owner)])
    )


def _request_metrics(environ: WSGIEnvironment) -> Iterable[Metric]:
    try:
        workers = MultiProcessCollector(None, multiprocess.server_folder(environ))  # type: ignore[no-untyped-call]
        return list(workers.collect())  # type: ignore[no-untyped-call]
    except OSError as error:
        _LOG.warning("The metrics of requests cannot be read: %s", error)
        return ()


def _fleet_metrics(database: Database, cache: TreeCache, owner: Owner) -> Iterator[Metric]:
    try:
        figures = database.read(monitoring.figures, cache, owner)
    except Unavailable:
        figures = None
    yield _gauge("database_up", "Whether the database answered.", "", {(): figures is not None})
    if figures:
        yield from _of_room(figures)
        yield from _of_states(figures)
        yield from _of_maintenance(figures)
        yield from _of_projects(figures)


def _of_room(figures: Figures) -> Iterator[Metric]:
    labels, totals = "resource_class pool", {(e.resource_class, e.pool): e for e in figures.usage}
    for name, meaning in _SUMS.items():
        yield _gauge(name, meaning, labels, {k: getattr(each, name) for k, each in totals.items()})


def _of_states(figures: Figures) -> Iterator[Metric]:
    """Yield the counts of hosts and devices. Every state has a series, even while it is 0."""
    hosts = {(pool, state): 0 for pool in figures.waiting for state in HOST_STATES}
    yield _gauge("hosts", "Hosts.", "pool state", {**hosts, **figures.hosts})
    waiting = {(pool,): count for pool, count in figures.waiting.items()}
    yield _gauge("hosts_waiting", "Hosts whose agent cannot apply a change.", "pool", waiting)
    keys = ((pool, name, state) for pool, name, _ in figures.devices for state in DEVICE_STATES)
    devices = {key: figures.devices[key] for key in keys}
    yield _gauge("devices", "Providers of a device's class.", "pool resource_class state", devices)


def _of_maintenance(figures: Figures) -> Iterator[Metric]:
    hosts, starts, ends = {}, {}, {}
    for seen, *_, host_count, unknown in figures.maintenance:
        name, start, end, _reason, stage = seen.status
        hosts[name, stage] = host_count - len(unknown)
        starts[name,] = start / 1000
        if end is not None:
            ends[name,] = end / 1000
    yield _gauge("maintenance_hosts", "Hosts in a window that has not ended.", "name state", hosts)
    yield _gauge("maintenance_start_seconds", "Its start, since 1970.", "name", starts)
    yield _gauge("maintenance_end_seconds", "Its end, if it has one.", "name", ends)


def _of_projects(figures: Figures) -> Iterator[Metric]:
    for name, field, meaning in (
        ("limit", "limits", "A project's limit."),
        ("used", "used", "What counts against it."),
        ("borrow", "borrow", "The most that a project's preemptible claims may hold."),
        ("borrowed", "borrowed", "What they hold."),
    ):
        amounts = {
            (each.project_id, resource_class): amount
            for each in figures.quotas
            for resource_class, amount in getattr(each, field).items()
        }
        yield _gauge(f"quota_{name}", meaning, "project resource_class", amounts)
    counts, states = figures.reservations, ("pending", "active")
    every = {(each,): counts[each, False] + counts[each, True] for each in states}
    at_risk = {(each,): counts[each, True] for each in states}
    yield _gauge("reservations", "Reservations that have not ended.", "state", every)
    yield _gauge("reservations_at_risk", "Those that cannot be claimed in full.", "state", at_risk)


def _gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Metric:
    """Return a gauge from its values by their labels, of which None is the empty text."""
    family = GaugeMetricFamily(f"placement_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric([each or "" for each in key], value)
    return family
