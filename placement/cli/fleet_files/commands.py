"""The `placement export` and `placement apply` commands. They import YAML only when they run."""

import argparse
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, TextIO

from placement.cli.connection import ClientCommand
from placement.cli.terminal import progress
from placement.model.errors import Invalid

if TYPE_CHECKING:
    from placement.cli.fleet_files.reading import RequestFile
    from placement.client import shapes

_APPLY_SECONDS = 600
_REFUSALS = (400, 409, 413)


class Export(ClientCommand):
    """Write the fleet's pools, trees and topology to standard output, as YAML that `apply` reads.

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
        pools, topology = self.client.list_pools(), self.client.get_topology()
        self.app.stdout.write(writing.fleet_file(pools, trees, topology, uuids=parsed_args.uuids))


class FileCommand(ClientCommand):
    """A command that makes the fleet match a file. Its refusals name the file and the line."""

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="the file, or - for standard input")
        parser.add_argument(
            "--dry-run", action="store_true", help="show the difference, and write nothing"
        )

    def read(
        self, arguments: argparse.Namespace, parse: Callable[[bytes], "RequestFile"]
    ) -> "RequestFile":
        # Scanning a large file's nodes for cycles would take longer than parsing it.
        gc.disable()
        try:
            content = _read(arguments.file)
            with _busy("Reading the file", self.app.stderr):
                return parse(content)
        except Invalid as error:
            raise Invalid(f"{arguments.file}: {error}") from error
        finally:
            gc.enable()

    def apply(
        self, arguments: argparse.Namespace, file: "RequestFile", *, prune: bool = False
    ) -> "shapes.Applied":
        from placement.client.errors import ApiError

        client = self.client.with_options(timeout=arguments.timeout or _APPLY_SECONDS)
        try:
            with _busy("Comparing" if arguments.dry_run else "Applying", self.app.stderr):
                return client.apply(file.body, dry_run=arguments.dry_run, prune=prune)
        except ApiError as error:
            if error.status not in _REFUSALS:
                raise
            words = " ".join(map(file.located, error.problems)) or error.detail
            raise Invalid(f"{arguments.file}: {words} Nothing was written.") from error


class Apply(FileCommand):
    """Make pools, trees and the topology match a YAML file, all of them or none.

    It removes only what a fleet file has set, and names what others have set beside that.

    Example: placement apply etc/fleet.yaml --dry-run
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--prune",
            action="store_true",
            help="also remove what others have set under the keys that the file gives",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from placement.cli.fleet_files import reading, report

        file = self.read(parsed_args, reading.FleetFile)
        applied = self.apply(parsed_args, file, prune=parsed_args.prune)
        for line in report.overruled_lines(applied["overruled"]):
            self.warn(line)
        for line in report.lines(applied["changes"], applied["left"], dry_run=parsed_args.dry_run):
            print(line, file=self.app.stdout)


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
