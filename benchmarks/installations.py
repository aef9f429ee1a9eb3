"""This service or OpenStack Placement, run as an operator would run it."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import sqlalchemy as sa

from benchmarks import machine
from benchmarks.client import PATIENCE_SECONDS, BenchmarkError, Client
from tests.support.processes import hosts

_SAMPLE_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class Server(Client):
    pid: int

    def worker_peak_mib(self) -> float:
        workers = psutil.Process(self.pid).children()
        return max((machine.peak_mib(worker.pid) for worker in workers), default=0)


@dataclass(frozen=True, slots=True)
class Cost:
    seconds: float
    peak_mib: float


@dataclass(frozen=True, slots=True)
class Installation:
    commands: Path
    postgresql_driver: str

    def manage(self, database_url: str, *arguments: str) -> Cost:
        """Run `placement-manage`."""
        with self._configured(database_url, "") as folder, open(folder / "log", "w") as log:
            command = [self.commands / "placement-manage", f"--config-file={folder}/placement.conf"]
            start, peak = time.perf_counter(), 0.0
            with subprocess.Popen([*command, *arguments], stdout=log, stderr=log) as process:
                while process.poll() is None:
                    peak = max(peak, machine.peak_mib(process.pid))
                    time.sleep(_SAMPLE_SECONDS)
            if process.returncode:
                raise BenchmarkError(f"{command[0]} failed:\n{(folder / 'log').read_text()}")
            return Cost(time.perf_counter() - start, peak)

    @contextmanager
    def serve(
        self, database_url: str, workers: int, config: str = "", threads: int = 0
    ) -> Iterator[Server]:
        """gunicorn with synchronous workers, or with `threads` our own.

        `config` is more text for placement.conf.
        """
        own = ["--worker-class=placement.wsgi.worker.Worker", f"--threads={threads}"]
        with self._configured(database_url, config) as folder:
            command = [
                str(self.commands / "gunicorn"),
                "--bind=fd://{socket}",
                f"--workers={workers}",
                *(own if threads else ()),
                f"--timeout={PATIENCE_SECONDS}",
                f"--pid={folder / 'pid'}",
                hosts.APPLICATION,
            ]
            with hosts.hosted(command, folder, no_proxy="*") as url:
                yield Server(url, int((folder / "pid").read_text()))

    @contextmanager
    def _configured(self, database_url: str, config: str) -> Iterator[Path]:
        url = sa.make_url(database_url)
        backend = url.get_backend_name()
        drivers = {"postgresql": self.postgresql_driver, "sqlite": "pysqlite"}
        url = url.set(drivername=f"{backend}+{drivers.get(backend, 'pymysql')}")
        with tempfile.TemporaryDirectory() as name:
            text = f"[api]\nauth_strategy = noauth2\n{config}"
            hosts.write_config(Path(name), url.render_as_string(hide_password=False), text)
            yield Path(name)


OURS = Installation(Path(sys.executable).parent, "psycopg")


def openstack_placement(environment: Path) -> Installation:
    commands = environment.expanduser().absolute() / "bin"
    for name in ("placement-manage", "gunicorn"):
        if not (commands / name).exists():
            raise BenchmarkError(
                f"There is no {commands / name}. --peer takes a virtual environment that holds "
                "openstack-placement, gunicorn, and psycopg2 or PyMySQL."
            )
    return Installation(commands, "psycopg2")


def kubernetes_programs(folder: Path) -> Path:
    for name in ("etcd", "kube-apiserver", "kube-scheduler"):
        if not (folder / name).exists():
            raise BenchmarkError(f"--kubernetes: there is no {folder / name}.")
    return folder.absolute()
