"""The `placement compare` command."""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from placement.cli import connection
from placement.cli.connection import ClientCommand
from placement.cli.terminal import printable, progress
from placement.model.errors import SetupError

if TYPE_CHECKING:
    from placement.cli.comparing.comparison import Finding, Stage
    from placement.client import Client

_ANSWER_SECONDS = 300  # OpenStack Placement can take minutes over one candidates query
_MOST_JOBS = 16
_SHOWN_REQUESTS, _SHOWN_DIFFERENCES, _SHOWN_CHARACTERS = 50, 10, 300
_REPORT_SECONDS = 10
_OTHER_CREDENTIALS = " Give its credentials with --against-token-file or --against-os-cloud."


class Compare(ClientCommand):
    """Compare the data and the answers of two running services, by reading only.

    The exit status is 0 if they differ only in the known ways, 1 if they differ in any other, and
    2 if they could not be compared.

    Example: placement compare --os-cloud admin --against http://old.example:8778 --log api.log
    """

    failure_status = 2

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--against", required=True, metavar="URL", help="the other service")
        credentials = parser.add_mutually_exclusive_group()
        credentials.add_argument(
            "--against-token-file",
            type=Path,
            metavar="FILE",
            help="a token for the other service, which otherwise gets only Keystone's credentials",
        )
        credentials.add_argument(
            "--against-os-cloud", metavar="NAME", help="an entry of clouds.yaml for it"
        )
        parser.add_argument(
            "--log",
            action="extend",
            nargs="+",
            default=[],
            metavar="FILE",
            help="also replay the GETs of these access logs, or with - of standard input",
        )
        parser.add_argument(
            "--jobs",
            type=int,
            choices=range(1, _MOST_JOBS + 1),
            default=4,
            metavar="N",
            help=f"how many requests to have under way, up to {_MOST_JOBS} (default: 4)",
        )
        parser.add_argument("--all", action="store_true", help="print every difference in full")

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        from placement.cli.comparing import access_log
        from placement.cli.comparing.comparison import Comparison
        from placement.cli.comparing.services import Service

        timeout = parsed_args.timeout or _ANSWER_SECONDS
        with self._other_client(parsed_args) as other:
            if other.url == self.client.url:
                raise SetupError(f"Both services are {other.url}. Name the first with --url.")
            a = Service(self.client.with_options(timeout=timeout))
            b = Service(other.with_options(timeout=timeout), _OTHER_CREDENTIALS)
            comparison = Comparison(a, b)
            logged = parsed_args.log and access_log.read(
                parsed_args.log, comparison.version, self.warn
            )
            for label, service in (("A", a), ("B", b)):
                kind = "" if service.is_ours else " (OpenStack Placement)"
                self._print(f"{label} is {service.client.url}{kind}")
            different, known = 0, Counter[str]()
            for stage in comparison.stages(logged):
                for finding in self._run(stage, parsed_args.jobs):
                    known.update(finding.known)
                    different += bool(finding.unknown)
                    if finding.unknown and (parsed_args.all or different <= _SHOWN_REQUESTS):
                        self._show(finding, comparison.names, parsed_args.all)
                self._print(f"{stage.what} compared: {len(stage.tasks):,}")
        for reason, count in known.most_common():
            self._print(f"Known difference, in {count:,} of the answers: {reason}.")
        if not different:
            self._print("No other difference was found." if known else "No difference was found.")
            return 0
        hidden = not parsed_args.all and different > _SHOWN_REQUESTS
        self._print(f"Answers that differ: {different:,}." + " --all prints them all." * hidden)
        return 1

    def _other_client(self, arguments: argparse.Namespace) -> "Client":
        own = {"token_file": arguments.against_token_file, "os_cloud": arguments.against_os_cloud}
        if not any(own.values()):
            return self.client.at(arguments.against)
        changed = vars(arguments) | own | {"url": arguments.against}
        return connection.connect(argparse.Namespace(**changed))

    def _run(self, stage: "Stage", jobs: int) -> Iterator["Finding"]:
        """Run the stage's tasks on a pool of threads, and yield their findings in order."""
        from concurrent.futures import ThreadPoolExecutor

        pool, stream = ThreadPoolExecutor(jobs), self.app.stderr
        reported = time.monotonic()
        try:
            futures = [pool.submit(task) for task in stage.tasks]
            for done, future in enumerate(progress(futures, stage.what, stream), 1):
                yield from future.result()
                if not stream.isatty() and time.monotonic() - reported > _REPORT_SECONDS:
                    print(f"{stage.what}: {done:,} of {len(futures):,}", file=stream, flush=True)
                    reported = time.monotonic()
        finally:
            pool.shutdown(cancel_futures=True)

    def _show(self, finding: "Finding", names: dict[str, str], in_full: bool) -> None:
        from placement.cli.comparing.known import ABSENT
        from placement.cli.comparing.services import as_json

        target, version = finding.request
        name = next(filter(None, map(names.get, finding.request.path.split("/"))), None)
        self._print(f"GET {target} at 1.{version}" + (f" ({name})" if name else ""))
        shown = finding.unknown if in_full else finding.unknown[:_SHOWN_DIFFERENCES]
        for at, a, b in shown:
            place = " > ".join(names.get(key, key) for key in at)
            if ABSENT in (a, b):
                side, value = ("B", b) if a is ABSENT else ("A", a)
                is_provider = at[:-1] == ("resource_providers",) and at[-1] not in names
                line = f"only on {side}: {place}" + (f" ({value['name']})" if is_provider else "")
            else:
                line = f"{place}: {as_json(a)} on A, {as_json(b)} on B"
            is_cut = not in_full and len(line) > _SHOWN_CHARACTERS
            self._print(f"  {line[:_SHOWN_CHARACTERS]}..." if is_cut else f"  {line}")
        if more := len(finding.unknown) - len(shown):
            self._print(f"  and {more:,} more, which --all prints")

    def _print(self, line: str) -> None:
        print(printable(line), file=self.app.stdout, flush=True)
