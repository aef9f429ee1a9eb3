"""The `placement class` commands."""

import argparse
from collections.abc import Iterable

from placement.cli import lookup, typed
from placement.cli.bases import FleetCommand, Listing, Record, Row

_SUMS = ("hosts", "capacity", "used", "free", "booked", "available")


class List(Listing):
    """List the resource classes.

    Example: placement class list -f value
    """

    columns = ("name",)

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        return [{"name": name} for name in self.client.list_classes()]


class Show(Record):
    """Show how much of a class the fleet has.

    available is what is free on providers that are in service.

    Example: placement class show PCPU
    """

    columns = ("name", *_SUMS)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "name", type=typed.symbol, metavar="CLASS", help="a resource class, such as VCPU"
        )

    def record(self, arguments: argparse.Namespace) -> Row:
        lookup.require_class(self.client, arguments.name)
        by_pool: list[Row] = [
            row for row in self.client.fleet_usage() if row["resource_class"] == arguments.name
        ]
        return {"name": arguments.name} | {key: sum(row[key] for row in by_pool) for key in _SUMS}


class _Change(FleetCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "names",
            nargs="+",
            action=typed.Items,
            type=typed.symbol,
            metavar="CLASS",
            help="a name that begins with CUSTOM_",
        )


class Set(_Change):
    """Create custom resource classes, unless they exist.

    Example: placement class set CUSTOM_LICENSE
    """

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.change({name: name for name in parsed_args.names}, self.client.ensure_class)


class Delete(_Change):
    """Delete custom resource classes that no provider has.

    Example: placement class delete CUSTOM_LICENSE
    """

    full_name = "class delete"

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.change({name: name for name in parsed_args.names}, self.client.delete_class)
