"""What a suite works with: the options of the run, and fleets on throw-away databases."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks import fleet as fleets
from benchmarks.fleet import Fleet, Shape
from benchmarks.installations import OURS, Installation, Server
from benchmarks.snapshots import Snapshot
from benchmarks.traces import Trace
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings, PlacementSettings
from placement.service.moving.importing.importer import import_database
from tests.support.storage.databases import scratch_database

T = TypeVar("T")

_FEWEST_HOSTS = 4


class Skipped(Exception):
    """A suite lacks its input."""


def needed(given: T | None, option: str) -> T:
    """Return the input that `option` gave, or skip the suite."""
    if given is None:
        raise Skipped(f"it needs {option}, of which --help says more")
    return given


@dataclass(frozen=True, slots=True)
class Site:
    """One fleet, in our database and in that of OpenStack Placement."""

    fleet: Fleet
    url: str
    source_url: str
    peer: Installation | None

    @contextmanager
    def servers(self, workers: int = 1, peer_config: str = "") -> Iterator[list[Server]]:
        """Newly started: ours, and then OpenStack Placement if it takes part."""
        with ExitStack() as running:
            wanted = [OURS.serve(self.url, workers)]
            if self.peer:
                wanted.append(self.peer.serve(self.source_url, workers, peer_config))
            yield [running.enter_context(each) for each in wanted]


@dataclass(frozen=True, slots=True)
class Lab:
    engine: str
    scale: float = 1
    runs: int = 7
    peer: Installation | None = None
    kubernetes: Path | None = None  # the folder of its programs
    trace: Trace | None = None
    snapshot: Snapshot | None = None
    docs: Path | None = None

    def draw(self, name: str, svg: str) -> None:
        if self.docs:
            (self.docs / name).write_text(svg)

    def scaled(self, hosts: float) -> int:
        return max(_FEWEST_HOSTS, round(hosts * self.scale))

    @contextmanager
    def database(self) -> Iterator[str]:
        with (
            tempfile.TemporaryDirectory() as folder,
            scratch_database(Path(folder), self.engine) as url,
        ):
            yield url

    @contextmanager
    def source(self, shape: Shape, hosts: int) -> Iterator[tuple[Fleet, str]]:
        """A fleet, and the URL of the OpenStack Placement database that holds it."""
        with self.database() as url:
            if self.peer:
                self.peer.manage(url, "db", "sync")
            yield fleets.write(url, shape, hosts), url

    @contextmanager
    def site(self, shape: Shape, hosts: int) -> Iterator[Site]:
        with self.source(shape, hosts) as (fleet, source_url), self.database() as url:
            with closing(Database(DatabaseSettings(url))) as database:
                import_database(database, source_url, PlacementSettings(), lambda *_: None)
                fleets.store_requests(database, fleet)
            yield Site(fleet, url, source_url, self.peer)
