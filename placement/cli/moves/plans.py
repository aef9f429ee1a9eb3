"""The `placement plan` commands."""

import abc
import argparse
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

from placement.cli import claiming, schedule_options, terminal, typed
from placement.cli.bases import PROVIDERS_HELP, Listing, Row, add_domain_option
from placement.cli.moves import protections, shell, survival, words
from placement.model.errors import PlacementError
from placement.model.plans import MOST_MOVES, USUAL_MOVES
from placement.model.requests.scheduling import MOST_COUNTED

if TYPE_CHECKING:
    from placement.client import shapes

_NOT_REACHED, _STOPPED = 3, 4  # exit statuses
_IN_A_TABLE = ("move", "consumer", "name", "resources", "from", "to", "gain")
_COLUMNS = (*_IN_A_TABLE, "project_id", "consumer_type", "generation", "allocations")


class _Planning(Listing):
    """A command that prints a plan's moves and a summary, and with --exec makes the moves first."""

    optional_columns = ()

    @abc.abstractmethod
    def goal(self, arguments: argparse.Namespace) -> "shapes.PlanRequest":
        """Return the part of the request that says what the plan is for."""

    @abc.abstractmethod
    def describe(self, plan: "shapes.Plan") -> Iterable[str]:
        """Return the lines that say how near a plan comes to the goal."""

    def is_worthwhile(self, plan: "shapes.Plan") -> bool:
        """Return whether --exec would make a plan's moves."""
        return True

    def status_of(self, plan: "shapes.Plan") -> int:
        return 0 if plan["achieved"] else _STOPPED if plan["stopped_by"] else _NOT_REACHED

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument_group("moves").add_argument
        meaning = f"the most moves in all, up to {MOST_MOVES} (default: {USUAL_MOVES})"
        add("--max-moves", type=typed.count_up_to(MOST_MOVES), metavar="N", help=meaning)
        protections.add_options(add)
        shell.add_options(add)
        meaning = "with --exec, claim nothing, since the command has Nova write the allocations"
        add("--advise", action="store_true", help=meaning)

    def run(self, parsed_args: argparse.Namespace) -> int:
        self.summary: list[str] = []
        self.status = 0
        self._failure: str | None = None
        if not parsed_args.exec and (parsed_args.advise or parsed_args.keep_credentials):
            self.refuse("--advise and --keep-credentials go with --exec")
        return super().run(parsed_args) or self.status

    def limits(self, arguments: argparse.Namespace, default_moves: int) -> "shapes.PlanRequest":
        """Return the part of the request that says what may move."""
        most = arguments.max_moves or default_moves
        return {"max_moves": most, "fixed": protections.fixed_of(self, arguments)}

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        request = self.goal(arguments) | self.limits(arguments, USUAL_MOVES)
        if arguments.exec:
            return self._carry_out(arguments, request)
        plan = self.client.plan(request)
        rows = self._report(arguments, request, plan)
        if plan["moves"] and self.is_worthwhile(plan):
            self.summary.append("Nothing was moved. --exec COMMAND carries the plan out.")
        return rows

    def _carry_out(self, arguments: argparse.Namespace, request: "shapes.PlanRequest") -> list[Row]:
        """Return the rows of the moves that it has made, also if a later one has failed."""
        from placement.cli.moves.adviser import Adviser
        from placement.cli.moves.following import Follower
        from placement.cli.moves.mover import Mover

        command = shell.Shell(self, arguments.exec)
        carrier = (Adviser if arguments.advise else Mover)(self.client, command)
        follower = Follower(self.client, command, carrier)
        try:
            plan = follower.follow(request, self.is_worthwhile)
        except PlacementError as error:
            if not (follower.made or command.signals):
                raise
            self._failure = f"After {words.counted(len(follower.made), 'move')}: {error}"
            self.status = command.status_of_failure()
            return _rows_of(follower.made)
        return self._report(arguments, request, plan)

    def _report(
        self, arguments: argparse.Namespace, request: "shapes.PlanRequest", plan: "shapes.Plan"
    ) -> list[Row]:
        """Return a plan's rows, and set the summary and the exit status."""
        self.summary, self.status = [*self.describe(plan)], self.status_of(plan)
        if plan["stopped_by"] and not plan["achieved"]:
            self.summary.append(words.limit(plan["stopped_by"], request["max_moves"]))
        # A table leaves those that stay to the summary, since their reasons are long.
        stuck = () if arguments.formatter == "table" else plan.get("stuck", ())
        blank = dict.fromkeys(self.columns)
        return [
            *_rows_of(plan["moves"]),
            *({**blank, **e, "from": e["host"]["name"]} for e in stuck),
        ]

    def emit(self, arguments: argparse.Namespace, data: list[list[Any]]) -> None:
        is_table = arguments.formatter == "table"
        if is_table and not arguments.columns and "move" in self.columns:
            has_names = any(row[self.columns.index("name")] for row in data)
            arguments.columns = [each for each in _IN_A_TABLE if has_names or each != "name"]
        try:
            if data or not is_table:
                super().emit(arguments, data)
            for line in self.summary:
                print(
                    terminal.printable(line), file=self.app.stdout if is_table else self.app.stderr
                )
        finally:
            if self._failure:  # which may name a command to run, so a closed pipe must not lose it
                self.warn(self._failure)


def _rows_of(moves: Iterable["shapes.Move"]) -> list[Row]:
    return [
        {**e, "move": number, "from": e["from"]["name"], "to": e["to"]["name"], "reason": None}
        for number, e in enumerate(moves, 1)
    ]


class Room(_Planning):
    """Find the fewest moves that make room for a request, and with --exec make them.

    The exit status is 3 if no plan reaches the goal, and 4 if --max-moves or the service's budget
    stopped the search first. --exec then moves nothing, unless --defragment is given.

    Example: placement plan room --resources PGPU=8 --copies 2
    Example: placement plan room --resources PCPU=16 --defragment --max-moves 20 --exec ./migrate
    """

    columns = _COLUMNS

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        schedule_options.add_wanted(parser, needs_resources=True, has_containers=True)
        group = parser.add_argument_group("goal")
        add = group.add_mutually_exclusive_group().add_argument
        meaning = "how many of the request must fit (default: 1, or one slice)"
        add("--copies", type=typed.count_up_to(MOST_COUNTED), metavar="N", help=meaning)
        add("--defragment", action="store_true", help="make room for as many as possible")
        schedule_options.add_gang_option(group.add_argument)
        claiming.add_for_option(group.add_argument)
        super().add_arguments(parser)

    def goal(self, arguments: argparse.Namespace) -> "shapes.PlanRequest":
        wanted = cast("shapes.ScheduleRequest", schedule_options.wanted_of(self.client, arguments))
        step = arguments.slice["size"] if arguments.slice else 1
        self._copies: int | None = None if arguments.defragment else arguments.copies or step
        return {"room_for": wanted, "copies": self._copies or MOST_COUNTED // step * step}

    def describe(self, plan: "shapes.Plan") -> Iterator[str]:
        yield from words.room(plan, self._copies)
        if self.is_worthwhile(plan):
            return
        if self._arguments.exec and plan["moves"]:
            yield "The fleet changed meanwhile and put the goal out of reach, so --exec stopped."
        elif self._arguments.exec or plan["moves"]:
            yield "--exec makes no moves for a goal that they miss, unless --defragment is given."

    def is_worthwhile(self, plan: "shapes.Plan") -> bool:
        return plan["achieved"] or not self._copies

    def status_of(self, plan: "shapes.Plan") -> int:
        return super().status_of(plan) if self._copies else 0


class Drain(_Planning):
    """Find the moves that empty some hosts, and with --exec make them.

    The exit status is 3 if some consumers must stay, and 4 if --max-moves or the service's budget
    stopped the search first. --exec moves those that can move in either case.

    Example: placement plan drain 'compute-[1-2]'
    Example: placement plan drain --domain b1/r1 --exec ./migrate
    Example: placement plan drain --each rack
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hosts", nargs="*", metavar="HOST", help=PROVIDERS_HELP)
        add_domain_option(parser.add_argument, "the hosts")
        parser.add_argument(
            "--each",
            metavar="LEVEL",
            help="say of each domain of this level whether it could be emptied; --max-moves is "
            f"then {MOST_MOVES} by default",
        )
        super().add_arguments(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        if parsed_args.each is not None:
            if parsed_args.hosts or parsed_args.exec:
                self.refuse("--each takes neither hosts nor --exec")
        elif bool(parsed_args.hosts) == (parsed_args.domain is not None):
            self.refuse("give either hosts, --domain or --each")
        self.columns = (*_COLUMNS, "reason") if parsed_args.each is None else survival.COLUMNS
        return super().take_action(parsed_args)

    def goal(self, arguments: argparse.Namespace) -> "shapes.PlanRequest":
        if arguments.hosts:
            return {"empty": {"hosts": self.host_names(arguments.hosts)}}
        return {"empty": {"domain": arguments.domain}}

    def describe(self, plan: "shapes.Plan") -> Iterator[str]:
        return words.drain(plan)

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        if arguments.each is None:
            return super().rows(arguments)
        domains = survival.domains_of(self.client, arguments.each, arguments.domain)
        request = self.limits(arguments, MOST_MOVES)
        rows = [
            survival.judge(self.client, each, request)
            for each in terminal.progress(domains, "Planning", self.app.stderr)
        ]
        answer, sentence = survival.verdict(rows, arguments.each, arguments.domain)
        self.summary = [sentence]
        self.status = {survival.NO: _NOT_REACHED, survival.UNKNOWN: _STOPPED}.get(answer, 0)
        return rows
