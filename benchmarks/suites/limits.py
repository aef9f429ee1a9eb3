import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.installations import Server
from benchmarks.lab import Lab
from benchmarks.report import Row
from placement.db import schema
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from tests.support.calls.limits import CASES, FLEET
from tests.support.processes import hosts


def run(lab: Lab) -> Iterator[Row]:
    """One request at half of each limit, one at the limit and one past it, each on a new worker."""
    with lab.database() as url:
        with closing(Database(DatabaseSettings(url))) as database:
            database.write(schema.sync)
        with _serving(url) as server:
            server.call("POST", "/fleet/apply", FLEET)
        for name, case in CASES.items():
            row: Row = {"request": name, "option": case.option}
            sizes = {"half": case.limit // 2, "limit": case.limit, "past": case.limit + 1}
            for label, size in sizes.items():
                with _serving(url) as server:
                    answer = server.call(*case.request(size), check=False)
                    peak = server.worker_peak_mib()
                row[label] = f"{answer.status}, {answer.ms:,.0f} ms, {peak:.0f} MiB"
            yield row


@contextmanager
def _serving(database_url: str) -> Iterator[Server]:
    """With the worker that `placement serve` uses."""
    with (
        tempfile.TemporaryDirectory() as name,
        hosts.default_server(Path(name), database_url) as url,
    ):
        yield Server(url, hosts.master(Path(name)).pid)
