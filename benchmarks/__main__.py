"""`python -m benchmarks`, or `make bench ARGS=...`."""

import argparse
import inspect
import math
import sys
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

import benchmarks
from benchmarks import machine, snapshots
from benchmarks.client import BenchmarkError
from benchmarks.installations import openstack_placement
from benchmarks.lab import Lab
from benchmarks.report import markdown
from benchmarks.suites import SUITES
from placement.db.connection import engines
from tests.support.storage.databases import ENGINES

_SERVERS = """
PLACEMENT_TEST_POSTGRESQL and PLACEMENT_TEST_MARIADB name the database servers, as for the tests.
SQLite files go under TMPDIR, which should be on a real disk."""
_CHART = Path("docs/growth.svg")
_SNAPSHOT = f"""a fleet for `plans`, with a row of {snapshots.COLUMNS} for each VM. Its nodes are
0, 1 or 0|1, and its amounts are for each node. Hosts are numbered from 0, and have two NUMA nodes
of 44 PCPU and 184388 MEMORY_MB. Such data is that of a production cluster, from
bytedance/DRL-based-VM-Rescheduling (Apache-2.0)"""


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    summaries = (f"  {name:12}{_about(name).splitlines()[0]}" for name in SUITES)
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=benchmarks.__doc__,
        epilog="\n".join(["suites:", *summaries, _SERVERS]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all of them")
    add("--engine", choices=ENGINES, default="sqlite", help="default: %(default)s")
    add("--scale", type=float, default=1, help="multiplies the number of hosts")
    add("--runs", type=int, default=9, help="timed rounds after the first; default: %(default)s")
    add("--peer", type=Path, metavar="VENV", help="an environment that holds OpenStack Placement")
    add("--peer-growth", action="store_true", help="include it in `growth`, which takes minutes")
    meaning = (
        f"of `growth`, beside which that of `refusals` goes; default: {_CHART}. "
        "`plans` draws moves.svg beside it only if this is given"
    )
    add("--chart", type=Path, help=meaning)
    add("--snapshot", type=Path, metavar="FILE.csv", help=_SNAPSHOT)
    options = parser.parse_intermixed_args(words)
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}; choose from {', '.join(SUITES)}")
    if not 0 < options.scale < math.inf or options.runs < 1:
        parser.error("--scale and --runs must be above 0")
    if options.peer_growth and not options.peer:
        parser.error("--peer-growth needs --peer")
    options.is_chart_named, options.chart = bool(options.chart), options.chart or _CHART
    if not options.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {options.chart.parent}")
    return options


def _about(suite: str) -> str:
    return inspect.getdoc(SUITES[suite]) or ""


def _engine_version(lab: Lab) -> str:
    query = "SELECT sqlite_version()" if lab.engine == "sqlite" else "SELECT version()"
    with lab.database() as url:
        engine = sa.create_engine(engines.parse_url(url), poolclass=sa.NullPool)
        with engine.connect() as connection:
            words = connection.exec_driver_sql(query).scalar_one().split()
    return next(word for word in words if word[0].isdigit())


def main(words: Sequence[str] | None = None) -> None:
    options = _parse(words)
    try:
        peer = options.peer and openstack_placement(options.peer)
        lab = Lab(
            options.engine,
            options.scale,
            options.runs,
            peer,
            options.peer_growth,
            options.chart,
            options.is_chart_named,
            snapshots.read(options.snapshot) if options.snapshot else (),
        )
        print(f"Machine: {machine.description()}.")
        print(f"Database: {lab.engine} {_engine_version(lab)}.")
        print(f"Scale {lab.scale:g}, {lab.runs} timed rounds.")
        for name in options.suites or SUITES:
            print(f"\n## {name}\n\n{_about(name)}\n", flush=True)
            print(markdown(list(SUITES[name](lab))), flush=True)
    except BenchmarkError as error:
        sys.exit(str(error))
    except sa.exc.OperationalError as error:
        sys.exit(f"The database failed: {error.orig}")


if __name__ == "__main__":
    main()
