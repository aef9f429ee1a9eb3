"""Base classes for the operators' commands: those that change things, list rows or show one."""

import abc
import argparse
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from cliff.formatters.base import SingleFormatter
from cliff.lister import Lister

from placement.cli import cells, lookup, spreadsheets, tables, terminal
from placement.cli.connection import ClientCommand
from placement.model.errors import Invalid, NotFound, PlacementError, listed

T = TypeVar("T")
Row = Mapping[str, Any]

PROVIDERS_HELP = "names, uuids or host lists such as 'compute-[1-8]'"


def add_domain_option(add: Callable[..., object], meaning: str = "only the hosts") -> None:
    add("--domain", help=f"{meaning} of this domain, such as b1 or b1/r1")


class FleetCommand(ClientCommand):
    """A command with helpers to find providers and to change many things in turn."""

    def fleet(self, **filters: Any) -> Iterable[lookup.Tree]:
        """Return the trees that pass the filters, with a progress bar while they are read."""
        return terminal.progress(self.client.trees(**filters), "Reading", self.app.stderr)

    def providers(
        self, words: Sequence[str], domain: str | None = None, **filters: Any
    ) -> list[lookup.FoundProvider]:
        """Return the providers that `words` name, or without words, all in the filtered trees.

        Either way, a `domain` keeps only its own.
        """
        if not words:
            return list(lookup.providers_in(self.fleet(domain=domain, **filters)))
        found = lookup.providers(self.client, words)
        if domain is None:
            return found
        inside = {each["uuid"] for each in self.client.tree_summaries(domain=domain)}
        return [each for each in found if each.tree["uuid"] in inside]

    def targets(self, words: Sequence[str], domain: str | None) -> list[lookup.FoundProvider]:
        """Return the providers to change: those that `words` name, or else a domain's hosts."""
        if bool(words) == (domain is not None):
            self.refuse("give either names or --domain")
        found = [e for e in self.providers(words, domain) if words or e.uuid == e.tree["uuid"]]
        if not found:
            raise NotFound(f"No host of domain {domain} exists yet.")
        return found

    def host_names(self, words: Sequence[str]) -> list[str]:
        """Return the names of the hosts that `words` name, or raise Invalid for a part of one."""
        found = self.providers(words)
        if parts := [each.name for each in found if each.uuid != each.tree["uuid"]]:
            raise Invalid(f"Give whole hosts, and not parts of them: {listed(parts)}.")
        return [each.name for each in found]

    def warn_of_unknown(self, words: Sequence[str | None]) -> None:
        """Warn of words that name no provider, which may be why an answer is empty."""
        try:
            if given := [word for word in words if word]:
                lookup.providers(self.client, given)
        except NotFound as error:
            self.warn(error)
        except PlacementError:
            pass  # the answer stands, though the token may not read trees

    def change(self, targets: Mapping[str, T], change: Callable[[T], object]) -> None:
        """Call `change` on each value of `targets` in turn, and stop at the first failure.

        The keys are names. The error gives the one that failed, and how many were done.
        """
        names = terminal.progress(list(targets), "Writing", self.app.stderr)
        for done, name in enumerate(names):
            try:
                change(targets[name])
            except PlacementError as error:
                names.close()  # or the bar would later wipe out the message
                rest = f" Stopped after {done} of {len(targets)}." if len(targets) > 1 else ""
                raise PlacementError(f"{name}: {error}{rest}") from error

    def change_providers(
        self, found: Iterable[lookup.FoundProvider], change: Callable[[str], object]
    ) -> None:
        """Call `change` with the uuid of each provider, and stop at the first failure."""
        self.change({each.name: each.uuid for each in found}, change)


class Listing(FleetCommand, Lister):
    """A command that prints rows, in any of cliff's output formats."""

    columns: tuple[str, ...]
    # Shown only if asked for or filled, so that a fleet without a topology never sees them.
    optional_columns: tuple[str, ...] = ("domain",)

    @abc.abstractmethod
    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        """Return the rows to print. Each has a key for every column, and may have more."""

    def drawing(self) -> Iterable[str] | None:
        """Return lines to print instead of the default table, or None. It runs after `rows`."""
        return None

    def must_fit(self) -> bool:
        """Return True if a table that is too wide for the terminal is to be laid out anew."""
        return False

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        # Check the columns first: a typo found after claiming would lose the claim's output.
        for column in parsed_args.columns:
            if _column_name(column) not in self.columns:
                raise Invalid(
                    f"There is no column {column}. Choose from {', '.join(self.columns)}."
                )
        cell, rows = cells.for_format(parsed_args.formatter), self.rows(parsed_args)
        return self.columns, ([cell(row[column]) for column in self.columns] for row in rows)

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Any
    ) -> int:
        plain = not (parsed_args.columns or parsed_args.sort_columns)
        if plain and parsed_args.formatter == "table" and (lines := self.drawing()) is not None:
            self.app.stdout.writelines(f"{line}\n" for line in lines)
            return 0
        if parsed_args.formatter == "table" and parsed_args.max_width >= 0 and self.must_fit():
            self.formatter = tables.FittingTable()
        elif parsed_args.formatter == "csv":
            self.formatter = spreadsheets.PlainCsv()
        self.emit(parsed_args, self._without_unused(parsed_args, list(data)))
        return 0

    def _without_unused(
        self, arguments: argparse.Namespace, data: list[list[Any]]
    ) -> list[list[Any]]:
        """Return the rows without the unused optional columns, which it also drops by name."""
        asked = set(map(_column_name, [*arguments.columns, *(arguments.sort_columns or ())]))
        kept = [
            name not in self.optional_columns or name in asked or any(row[at] for row in data)
            for at, name in enumerate(self.columns)
        ]
        self.columns = tuple(itertools.compress(self.columns, kept))
        return [list(itertools.compress(row, kept)) for row in data]

    def emit(self, arguments: argparse.Namespace, data: list[list[Any]]) -> None:
        """Print the rows with the chosen formatter."""
        super().produce_output(arguments, self.columns, data)


def _column_name(typed: str) -> str:
    return typed.lower().strip().replace(" ", "_")


class WideListing(Listing):
    """A listing of long rows. They are fitted to a terminal, and stay one line each in a pipe."""

    def must_fit(self) -> bool:
        return self.app.stdout.isatty()


class Record(WideListing):
    """A command that prints one record. It replaces cliff's ShowOne, which has no CSV."""

    @abc.abstractmethod
    def record(self, arguments: argparse.Namespace) -> Row: ...

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        return [self.record(arguments)]

    def emit(self, arguments: argparse.Namespace, data: list[list[Any]]) -> None:
        if not isinstance(self.formatter, SingleFormatter):
            super().emit(arguments, data)
            return
        chosen, _ = self._generate_columns_and_selector(arguments, self.columns)
        values = [data[0][self.columns.index(column)] for column in chosen]
        self.formatter.emit_one(chosen, values, self.app.stdout, arguments)
