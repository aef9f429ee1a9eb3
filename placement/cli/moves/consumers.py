"""The `placement consumer move` and `resize` commands."""

import argparse
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from placement.cli import consumer_names, explanations, lookup, schedule_options
from placement.cli.bases import PROVIDERS_HELP, Record, Row
from placement.cli.commands import queries
from placement.cli.moves import shell, sizes, words
from placement.model.errors import PlacementError

if TYPE_CHECKING:
    from placement.client import shapes


class _Placing(Record):
    """A command that gives one consumer a new place, and prints it."""

    columns = ("consumer", "host", "allocations", "numa_nodes", "cpus", "pci_addresses", "domain")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("consumer", **consumer_names.ARGUMENT)
        schedule_options.add_groups(parser, least=0)

    def must_fit(self) -> bool:
        return True

    def row(self, placement: "shapes.Placement") -> Row:
        names = lookup.names_of(self.client, placement["allocations"])
        row = dict(queries.placement_row(placement, names))
        for column in ("numa_nodes", "cpus"):  # without a request, a consumer's group has no name
            row[column] = {key or schedule_options.FIRST_GROUP: e for key, e in row[column].items()}
        return row

    @contextlib.contextmanager
    def explaining(self, refusal: Callable[["shapes.Explanation"], str]) -> Iterator[None]:
        """Print the explanation of a NoFit, and raise the `refusal` for it in its place."""
        from placement.client import NoFit

        try:
            yield
        except NoFit as error:
            print(*explanations.lines(error.explanation), sep="\n", file=self.app.stderr)
            raise PlacementError(refusal(error.explanation)) from error


class Move(_Placing):
    """Claim a place on another host for a consumer, and later --finish or --cancel the move.

    Until then it holds both places. --exec does it all: it claims, runs the command, and finishes,
    or cancels if the command fails. --resources changes its size, as for `consumer resize`.

    Example: placement consumer move web-1 --host 'compute-[3-4]'
    Example: placement consumer move web-1 --finish
    Example: placement consumer move web-1 --resources PCPU=8 --exec ./migrate
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        meaning = f"choose among these: {PROVIDERS_HELP}; may be repeated"
        parser.add_argument("--host", "--hosts", action="append", help=meaning)
        add = parser.add_mutually_exclusive_group().add_argument
        add("--finish", action="store_true", help="free the old place")
        add("--cancel", action="store_true", help="free the new place")
        shell.add_options(parser.add_argument)

    def run(self, parsed_args: argparse.Namespace) -> int:
        self._shell: shell.Shell | None = None
        self._is_ending = parsed_args.finish or parsed_args.cancel
        if self._is_ending and (parsed_args.host or parsed_args.parts or parsed_args.exec):
            self.refuse("--finish and --cancel take no host, size or --exec")
        if parsed_args.keep_credentials and not parsed_args.exec:
            self.refuse("--keep-credentials goes with --exec")
        status = super().run(parsed_args)
        return self._shell.status_of_failure() if status and self._shell else status

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        if not self._is_ending:
            return super().rows(arguments)
        uuid = consumer_names.uuid_of(self.client, arguments.consumer)
        if arguments.finish:
            self.client.finish_move(uuid)
        elif (consumer := self.client.get_consumer(uuid))["moving_to"]:
            self.client.cancel_move(uuid)
        else:
            self.warn(f"It was not moving, so nothing was cancelled. {words.whereabouts(consumer)}")
        return []

    def record(self, arguments: argparse.Namespace) -> Row:
        consumer = self.client.get_consumer(consumer_names.uuid_of(self.client, arguments.consumer))
        wanted: dict[str, Any] = {
            "hosts": arguments.host and self.host_names(arguments.host),
            "groups": arguments.parts and sizes.changed(consumer, arguments.parts, self.warn),
        }
        refusal = "It fits on no other host that it may use, so nothing was claimed."
        with self.explaining(lambda why: refusal + sizes.hint(wanted["groups"] or {}, why)):
            if arguments.exec:
                return self.row(self._whole_move(consumer, wanted, arguments.exec))
            placement = self.client.move(consumer["uuid"], **wanted)
        if arguments.formatter == "table":
            self.warn(f"It holds both places. {words.how_to_end(consumer['uuid'])}")
        return self.row(placement)

    def emit(self, arguments: argparse.Namespace, data: list[list[Any]]) -> None:
        if data:
            super().emit(arguments, data)

    def _whole_move(
        self, consumer: "shapes.Consumer", wanted: dict[str, Any], line: str
    ) -> "shapes.Placement":
        """Claim, run the command and finish, and return the new place."""
        from placement.cli.moves.mover import Mover

        self._shell = shell.Shell(self, line)
        mover = Mover(self.client, self._shell)
        # One without a host cannot move, which the service says when it refuses the claim.
        move = {
            **consumer,
            "consumer": consumer["uuid"],
            "from": next(iter(consumer["hosts"]), None),
        }
        with self._shell.holding_signals():
            placement = mover.claim(move, generation=consumer["consumer_generation"], **wanted)
            if not mover.complete(move, placement):
                raise PlacementError(words.released(move))
        return placement


class Resize(_Placing):
    """Change what a consumer holds, at once and on its own host.

    What is not mentioned is kept: the other classes, the traits and the other groups. CLASS=0 drops
    a class. An option such as --required replaces that list of the group.

    Example: placement consumer resize web-1 --resources PCPU=8
    Example: placement consumer resize web-1 --group db --resources MEMORY_MB=16G,PGPU=0
    """

    def record(self, arguments: argparse.Namespace) -> Row:
        if not any(option != "group" for option, _ in arguments.parts or ()):
            self.refuse("give --resources, or another option of a group")
        uuid = consumer_names.uuid_of(self.client, arguments.consumer)
        groups: dict[str, Any] = {}

        def resize() -> "shapes.Placement":
            nonlocal groups
            consumer = self.client.get_consumer(uuid)
            groups = sizes.changed(consumer, arguments.parts, self.warn)
            return self.client.resize(uuid, groups, generation=consumer["consumer_generation"])

        with self.explaining(lambda why: self._refusal(groups, why) + sizes.hint(groups, why)):
            return self.row(self.client.retry_on_conflict(resize))

    def _refusal(self, groups: dict[str, Any], why: "shapes.Explanation") -> str:
        """Say why there is no resize, and advise a move unless no host could take the new size."""
        cause = "has no room for"
        if why["ever_fits"] is False:
            anywhere = self.client.schedule({"groups": groups}).get("explanation")
            if anywhere and anywhere["ever_fits"] is False:
                return "No host could hold that even if it were empty, so nothing was changed."
            cause = "could never hold"
        advice = "`placement consumer move` takes the same options."
        return f"Its host {cause} that, so nothing was changed. {advice}"
