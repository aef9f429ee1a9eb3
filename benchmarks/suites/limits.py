import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.client import BenchmarkError
from benchmarks.installations import Server
from benchmarks.lab import Lab
from benchmarks.report import Row
from placement.db import schema
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from tests.support.calls.limits import CASES, FLEET, Case
from tests.support.processes import hosts

# A request costs no more for being near these.
_OF_TIME = {"max_days_ahead", "max_days_booked", "max_preemptible_ttl"}


def run(lab: Lab) -> Iterator[Row]:
    """One request at each limit of size and one past it, each on a new worker."""
    with lab.database() as url:
        with closing(Database(DatabaseSettings(url))) as database:
            database.write(schema.sync)
        with _serving(url) as server:
            server.call("POST", "/fleet/apply", FLEET)
        for name, case in CASES.items():
            if case.option not in _OF_TIME:
                yield {"Limit on": name, "Default": case.limit} | _measure(url, case)


def _measure(database_url: str, case: Case) -> Row:
    row: Row = {}
    peaks = []
    if case.option != "search_budget":  # no request is known to need just that much
        with _serving(database_url) as server:
            row["ms at the limit"] = server.call(*case.request(case.limit)).ms
            peaks.append(server.worker_peak_mib())
    with _serving(database_url) as server:
        refusal = server.call(*case.request(case.limit + 1), check=False)
        peaks.append(server.worker_peak_mib())
    if not 400 <= refusal.status < 500:
        raise BenchmarkError(f"A request past {case.option} gave {refusal.status}.")
    return row | {"ms to refuse more": refusal.ms, "MiB": max(peaks)}


@contextmanager
def _serving(database_url: str) -> Iterator[Server]:
    """With the worker that `placement serve` uses."""
    with (
        tempfile.TemporaryDirectory() as name,
        hosts.default_server(Path(name), database_url) as url,
    ):
        yield Server(url, hosts.master(Path(name)).pid)
