"""`python -m benchmarks`, or `make bench ARGS=...`."""

import argparse
import inspect
import math
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa

import benchmarks
from benchmarks import machine, report, snapshots, traces
from benchmarks.client import BenchmarkError
from benchmarks.installations import kubernetes_programs, openstack_placement
from benchmarks.lab import Lab, Skipped
from benchmarks.report import Row
from benchmarks.suites import SUITES
from tests.support.storage.databases import ENGINES

_SERVERS = """
PLACEMENT_TEST_POSTGRESQL and PLACEMENT_TEST_MARIADB name the database servers, as for the tests.
SQLite files go under TMPDIR, which should be on a real disk.
A suite that fails does not stop the others, and the exit status is then 1."""
_PEER = "an environment with PyPI's openstack-placement, gunicorn, and psycopg2 or PyMySQL"
_KUBERNETES = """a folder with etcd, kube-apiserver and kube-scheduler. `make test-kubernetes` puts
conda-forge's in .venv-kubernetes/bin"""


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    summaries = (f"  {name:16}{_about(name).splitlines()[0]}" for name in SUITES)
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
    add("--runs", type=int, default=7, help="timed rounds after the first; default: %(default)s")
    meaning = f"also put each table in DIR/{report.PAGE}, and draw the charts in DIR"
    add("--docs", type=Path, metavar="DIR", help=meaning)
    add = parser.add_argument_group("inputs", "A suite that lacks one is skipped.").add_argument
    add("--peer", type=Path, metavar="VENV", help=_PEER)
    add("--kubernetes", type=Path, metavar="DIR", help=_KUBERNETES)
    add("--trace", type=Path, metavar="DIR", help=traces.SOURCE)
    add("--snapshot", type=Path, metavar="FILE", help=snapshots.SOURCE)
    options = parser.parse_intermixed_args(words)
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]}; choose from {', '.join(SUITES)}")
    if not 0 < options.scale < math.inf or options.runs < 1:
        parser.error("--scale and --runs must be above 0")
    if options.docs and not (options.docs / report.PAGE).is_file():
        parser.error(f"--docs: there is no {options.docs / report.PAGE}")
    return options


def _about(suite: str) -> str:
    return inspect.getdoc(SUITES[suite]) or ""


def _lab(options: argparse.Namespace) -> Lab:
    """Return the lab with its inputs read, so that a bad one stops the run before any suite."""
    return Lab(
        options.engine,
        options.scale,
        options.runs,
        peer=options.peer and openstack_placement(options.peer),
        kubernetes=options.kubernetes and kubernetes_programs(options.kubernetes),
        trace=options.trace and traces.read(options.trace),
        snapshot=options.snapshot and snapshots.read(options.snapshot),
        docs=options.docs,
    )


def _publish(lab: Lab, name: str, rows: Sequence[Row]) -> None:
    table = report.markdown(rows)
    print(table, flush=True)
    if lab.docs:
        report.replace_table(lab.docs / report.PAGE, name, table)


def _run(lab: Lab, name: str) -> bool:
    """Return False if the suite failed."""
    print(f"\n## {name}\n\n{_about(name)}\n", flush=True)
    start = time.monotonic()
    try:
        _publish(lab, name, list(SUITES[name](lab)))
    except Skipped as reason:
        print(f"Skipped: {reason}.")
    except Exception as error:
        cause = error if isinstance(error, BenchmarkError) else traceback.format_exc()
        print(f"Failed: {cause}")
        return False
    else:
        print(f"\nThe suite took {time.monotonic() - start:.0f} s.")
    return True


def main(words: Sequence[str] | None = None) -> None:
    options = _parse(words)
    try:
        lab = _lab(options)
        with lab.database() as url:
            _publish(lab, "machine", [machine.description(url) | {"Rounds": lab.runs}])
    except BenchmarkError as error:
        sys.exit(str(error))
    except sa.exc.OperationalError as error:
        sys.exit(f"The database failed: {error.orig}")
    if failed := [name for name in options.suites or SUITES if not _run(lab, name)]:
        sys.exit(f"These suites failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
