"""The `placement export` and `placement apply` commands. They import YAML only when they run."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, TextIO

from placement.cli.connection import ClientCommand
from placement.cli.terminal import progress
from placement.model.errors import Invalid

if TYPE_CHECKING:
    from placement.client import shapes

_APPLY_SECONDS = 600
_REFUSALS = (400, 409, 413)


class Export(ClientCommand):
    """Write the fleet's pools and trees to standard output, as YAML that `apply` reads.

    Example: placement export > fleet.yaml
    """

    output_encoding = "utf-8"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--uuids",
            action=argparse.BooleanOptionalAction,
            default=True,
            help="keep each uuid that does not derive from the name, such as Nova's (the default); "
            "hosts that have one are not folded",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from placement.cli.fleet_files import writing

        trees = progress(self.client.trees(), "Reading hosts", self.app.stderr)
        text = writing.fleet_file(self.client.list_pools(), trees, uuids=parsed_args.uuids)
        self.app.stdout.write(text)


class Apply(ClientCommand):
    """Create and change pools and trees to match a YAML file, all of them or none.

    It removes only what a fleet file has set, and names what others have set beside that.

    Example: placement apply etc/fleet.yaml --dry-run
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="a fleet file, or - for standard input")
        parser.add_argument(
            "--dry-run", action="store_true", help="show the difference, and write nothing"
        )
        parser.add_argument(
            "--prune",
            action="store_true",
            help="also remove what others have set under the keys that the file gives",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from placement.cli.fleet_files import report

        try:
            applied = self._apply(parsed_args)
        except Invalid as error:
            raise Invalid(f"{parsed_args.file}: {error}") from error
        for line in report.overruled_lines(applied["overruled"]):
            self.warn(line)
        for line in report.lines(applied["changes"], applied["left"], dry_run=parsed_args.dry_run):
            print(line, file=self.app.stdout)

    def _apply(self, arguments: argparse.Namespace) -> "shapes.Applied":
        from placement.cli.fleet_files.reading import FleetFile
        from placement.client.errors import ApiError

        content = _read(arguments.file)
        with _busy("Reading the file", self.app.stderr):
            file = FleetFile(content)
        client = self.client.with_options(timeout=arguments.timeout or _APPLY_SECONDS)
        try:
            with _busy("Comparing" if arguments.dry_run else "Applying", self.app.stderr):
                return client.apply(file.body, dry_run=arguments.dry_run, prune=arguments.prune)
        except ApiError as error:
            if error.status not in _REFUSALS:
                raise
            words = " ".join(map(file.located, error.problems)) or error.detail
            raise Invalid(f"{words} Nothing was written.") from error


def _read(name: str) -> bytes:
    from placement.cli.fleet_files.nodes import MAX_BYTES

    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise Invalid(f"{error.strerror}.") from None


@contextmanager
def _busy(doing: str, stream: TextIO) -> Iterator[None]:
    """Show a pulsing progress bar while the block runs, for work that has no steps to count."""
    for _ in progress((step for step in [doing]), doing, stream):
        yield
