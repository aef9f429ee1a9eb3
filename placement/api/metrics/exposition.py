"""The answer to a scrape: the counts of all workers, and the fleet as the database has it."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from wsgiref.types import WSGIEnvironment

from prometheus_client import generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from placement.api.metrics import multiprocess
from placement.db.connection.database import Database
from placement.model.errors import Unavailable
from placement.service.reads import usage

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BY_CLASS_AND_POOL = ("resource_class", "pool")
_LOG = logging.getLogger(__name__)


@dataclass
class _Scrape:
    """A fixed list of metrics, as the collector that `generate_latest` takes."""

    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def render(database: Database, environ: WSGIEnvironment) -> bytes:
    """Return all metrics in Prometheus's text format."""
    return generate_latest(_Scrape([*_request_metrics(environ), *_fleet_metrics(database)]))


def _request_metrics(environ: WSGIEnvironment) -> Iterable[Metric]:
    try:
        workers = MultiProcessCollector(None, multiprocess.server_folder(environ))  # type: ignore[no-untyped-call]
        return list(workers.collect())  # type: ignore[no-untyped-call]
    except OSError as error:
        _LOG.warning("The metrics of requests cannot be read: %s", error)
        return ()


def _fleet_metrics(database: Database) -> Iterator[Metric]:
    try:
        totals = database.read(usage.totals)
    except Unavailable:
        totals = None
    is_up = totals is not None
    yield GaugeMetricFamily("placement_database_up", "Whether the database answered.", is_up)
    capacity = GaugeMetricFamily("placement_capacity", "Capacity.", labels=_BY_CLASS_AND_POOL)
    used = GaugeMetricFamily("placement_used", "What is allocated.", labels=_BY_CLASS_AND_POOL)
    booked = GaugeMetricFamily(
        "placement_booked", "What is booked and not claimed.", labels=_BY_CLASS_AND_POOL
    )
    for each in totals or ():
        labels = each.resource_class, each.pool or ""
        capacity.add_metric(labels, each.capacity)
        used.add_metric(labels, each.used)
        booked.add_metric(labels, each.booked)
    yield from (capacity, used, booked)
