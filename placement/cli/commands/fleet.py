"""The `placement tree` and `placement usage` commands."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from placement.cli import drawing, lookup, typed
from placement.cli.bases import PROVIDERS_HELP, Listing, Row, add_domain_option
from placement.cli.commands import history
from placement.model.errors import Invalid
from placement.model.holdings.history import Grouping

_PRESENT_USE = (
    "pool",
    "resource_class",
    "hosts",
    "capacity",
    "used",
    "free",
    "largest_on_one_node",
    "booked",
    "available",
)
_HOURS = ("unit_hours", "booked_hours", "preemptible_hours")


class Tree(Listing):
    """Draw hosts with their usage, free amounts, traits and state.

    With -f or -c, it gives a row for each provider and class.

    Example: placement tree 'compute-[1-2]'
    """

    columns = (
        *("host", "pool", "name", "uuid", "parent", "state"),
        *("resource_class", "capacity", "used", "free", "traits", "maintenance", "domain"),
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "names", nargs="*", metavar="NAME", help=f"{PROVIDERS_HELP} (default: all)"
        )
        parser.add_argument("--pool", help="only this pool's hosts")
        add_domain_option(parser.add_argument)

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        if arguments.pool:
            self.client.get_pool(arguments.pool)
        if arguments.names:
            found = self.providers(arguments.names, arguments.domain)
            trees = {each.tree["uuid"]: each.tree for each in found}
            self._trees = [t for t in trees.values() if arguments.pool in (None, t["pool"])]
        else:
            self._trees = list(self.fleet(pool=arguments.pool, domain=arguments.domain))
        return (row for each in lookup.providers_in(self._trees) for row in _tree_rows(each))

    def drawing(self) -> Iterable[str]:
        glyphs = drawing.glyphs_for(self.app.stdout)
        return ("\n".join(drawing.lines(tree, glyphs)) for tree in self._trees)


class Usage(Listing):
    """Show the fleet's capacity and use by pool and class, or with --since, who used what.

    available is what is free on providers that are in service: not down, disabled or missing.
    largest_on_one_node is the largest request that still fits one NUMA node. unit_hours is each
    amount times the hours for which it was held, and booked_hours the same for what was booked
    and not claimed. preemptible_hours, if there are any, is the part of unit_hours that preemptible
    claims held. Days are local ones, and a host counts for the pool that it is in now.

    Example: placement usage --class PCPU
    Example: placement usage --since 30d --by project -f csv
    Example: placement usage --since monday --by pool,day
    """

    optional_columns = ("preemptible_hours",)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--pool", help="only this pool")
        add_domain_option(parser.add_argument)
        add_class_filter(parser)
        add = parser.add_argument_group("past use").add_argument
        history.add_filters(add)
        summed_by = f"sum by any of {', '.join(Grouping)} (default: project)"
        add("--by", action=typed.Items, metavar="WHAT", help=summed_by)

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], Iterable[Any]]:
        self._by = Grouping.named(parsed_args.by or (), "--by")
        past_use = (*(each.key for each in self._by), "resource_class", *_HOURS)
        self.columns = _PRESENT_USE if parsed_args.since is None else past_use
        return super().take_action(parsed_args)

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        filters = history.filters(arguments)
        if arguments.since is None:
            if arguments.by or any(filters.values()):
                raise Invalid("--by, --until, --project and --user go with --since.")
            return self._present(arguments)
        if arguments.pool:
            self.client.get_pool(arguments.pool)
        zone = history.local_zone() if Grouping.DAY in self._by else None
        report = self.client.usage_report(
            **filters, pool=arguments.pool, domain=arguments.domain, by=self._by, time_zone=zone
        )
        history.warn_of_gap(self, report, "These sums are lower bounds")
        wanted = arguments.resource_class
        rows: list[Row] = [e for e in report["usages"] if wanted in (None, e["resource_class"])]
        if wanted and not rows:  # only then, since the history outlives a class
            lookup.require_class(self.client, wanted)
        return [{**row, **{key: round(row[key], 6) for key in _HOURS}} for row in rows]

    def _present(self, arguments: argparse.Namespace) -> Iterable[Row]:
        if arguments.pool:
            self.client.get_pool(arguments.pool)
        if arguments.resource_class:
            lookup.require_class(self.client, arguments.resource_class)
        return [
            row
            for row in self.client.fleet_usage(domain=arguments.domain)
            if arguments.pool in (None, row["pool"])
            and arguments.resource_class in (None, row["resource_class"])
        ]


def add_class_filter(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--class", dest="resource_class", type=typed.symbol, metavar="CLASS", help="only this class"
    )


def summary(found: lookup.FoundProvider) -> dict[str, object]:
    """Return a provider's fields, plus its host, pool, domain, parent's name and state."""
    parent = found.provider["parent_provider_uuid"]
    return {
        **found.provider,
        "host": found.tree["name"],
        "pool": found.tree["pool"],
        "domain": found.tree["domain"],
        "parent": next((p["name"] for p in found.tree["providers"] if p["uuid"] == parent), None),
        "state": found.provider["status"]["effective_state"],
    }


def inventory_rows(found: lookup.FoundProvider) -> list[dict[str, object]]:
    return [
        {"provider": found.name, "resource_class": name, **each}
        for name, each in sorted(found.provider["inventories"].items())
    ]


def _tree_rows(found: lookup.FoundProvider) -> Iterator[Row]:
    window = found.provider["status"]["maintenance"]
    provider = summary(found) | {"maintenance": window and window["name"]}
    nothing = dict.fromkeys(("resource_class", "capacity", "used", "free"))
    return (provider | each for each in inventory_rows(found) or [nothing])
