"""The `placement inventory` commands."""

import argparse
from collections.abc import Iterable
from typing import Any

from placement.cli import lookup, suggestions, typed
from placement.cli.bases import (
    PROVIDERS_HELP,
    FleetCommand,
    Listing,
    Record,
    Row,
    add_domain_option,
)
from placement.cli.commands.fleet import add_class_filter, inventory_rows
from placement.model.errors import Invalid, NotFound, listed

_FIELDS = {
    "total": "how much there is; needed for a new inventory",
    "reserved": "how much of it is never given out",
    "allocation_ratio": "how many times the rest may be given out",
    "min_unit": "the least that one claim takes",
    "max_unit": "the most that one claim takes",
    "step_size": "a claim takes a multiple of this",
}


class List(Listing):
    """List inventories with their use.

    Example: placement inventory list 'compute-[1-8]:numa[0-1]' --class PCPU
    """

    columns = ("provider", "resource_class", *_FIELDS, "capacity", "used", "free")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "providers", nargs="*", metavar="PROVIDER", help=f"{PROVIDERS_HELP} (default: all)"
        )
        add_class_filter(parser)
        add_domain_option(parser.add_argument, "only the trees")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        if arguments.resource_class:
            lookup.require_class(self.client, arguments.resource_class)
        found = self.providers(arguments.providers, arguments.domain)
        rows = (row for each in found for row in inventory_rows(each))
        return [row for row in rows if arguments.resource_class in (None, row["resource_class"])]


class Show(Record):
    """Show one inventory.

    Example: placement inventory show compute-1 DISK_GB
    """

    columns = List.columns

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("provider", metavar="PROVIDER", help="a name or a uuid")
        parser.add_argument(
            "resource_class",
            type=typed.symbol,
            metavar="CLASS",
            help="a resource class, such as VCPU",
        )

    def record(self, arguments: argparse.Namespace) -> Row:
        found = lookup.provider(self.client, arguments.provider)
        _require([found], arguments.resource_class)
        return next(
            r for r in inventory_rows(found) if r["resource_class"] == arguments.resource_class
        )


class _Change(FleetCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("providers", nargs="+", metavar="PROVIDER", help=PROVIDERS_HELP)
        last = parser.add_argument(
            "resource_class",
            type=typed.symbol,
            metavar="CLASS",
            help="a resource class, such as VCPU",
        )
        last.required = False  # argparse takes the only word beside --domain for a provider
        add_domain_option(parser.add_argument, "in place of PROVIDER, every host")

    def named(self, arguments: argparse.Namespace) -> tuple[list[str], str]:
        """Return the words for the providers, and the class."""
        if arguments.resource_class is not None:
            return arguments.providers, arguments.resource_class
        if arguments.domain is None:
            self.refuse("the following arguments are required: CLASS")
        return [], typed.symbol(arguments.providers[0])


class Set(_Change):
    """Add an inventory, or change the fields that are given.

    Example: placement inventory set 'compute-[1-8]' VCPU --total 64 --allocation-ratio 4
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        for field, meaning in _FIELDS.items():
            value_type = float if field == "allocation_ratio" else typed.quantity
            parser.add_argument(
                f"--{field.replace('_', '-')}", type=value_type, metavar="N", help=meaning
            )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        words, resource_class = self.named(parsed_args)
        given = {k: v for k, v in vars(parsed_args).items() if k in _FIELDS and v is not None}
        try:
            given |= {
                k: typed.amount(resource_class, v) for k, v in given.items() if isinstance(v, str)
            }
        except Invalid as error:
            self.refuse(error)
        if not given:
            raise Invalid("Give a field to set, such as --total.")
        found = self.targets(words, parsed_args.domain)
        if "total" not in given:
            _require(found, resource_class, " Give --total to add one.")

        def merged(old: dict[str, Any]) -> dict[str, Any]:
            return old | {resource_class: old.get(resource_class, {}) | given}

        self.change_providers(found, lambda uuid: self.client.update_inventories(uuid, merged))


class Delete(_Change):
    """Delete an inventory that has no claims.

    Example: placement inventory delete compute-1 DISK_GB
    """

    full_name = "inventory delete"

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        words, resource_class = self.named(parsed_args)
        found = self.targets(words, parsed_args.domain)
        _require(found, resource_class)
        self.change_providers(
            found, lambda uuid: self.client.delete_inventory(uuid, resource_class)
        )


def _require(found: list[lookup.FoundProvider], resource_class: str, advice: str = "") -> None:
    if lacking := [
        each.name for each in found if resource_class not in each.provider["inventories"]
    ]:
        present = {name for each in found for name in each.provider["inventories"]}
        if resource_class not in present:
            advice += suggestions.did_you_mean([resource_class], present)
        raise NotFound(f"There is no inventory of {resource_class} on {listed(lacking)}.{advice}")
