"""The `placement trait` commands."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING

from placement.cli import lookup, suggestions, typed
from placement.cli.bases import (
    PROVIDERS_HELP,
    FleetCommand,
    Listing,
    Record,
    Row,
    add_domain_option,
)
from placement.model.errors import NotFound, listed
from placement.model.names import CUSTOM_PREFIX

if TYPE_CHECKING:
    from placement.client import Client


def _add_providers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--provider", action="append", default=[], help=f"{PROVIDERS_HELP}; may be repeated"
    )


class List(Listing):
    """List the traits that exist, or those of some providers.

    Example: placement trait list --provider compute-1
    """

    columns = ("name",)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_providers(parser)
        add_domain_option(parser.add_argument, "only those in the trees")
        parser.add_argument("--in-use", action="store_true", help="only those on some provider")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        if arguments.provider or arguments.domain is not None:
            found = self.providers(arguments.provider, arguments.domain)
            names = {trait for each in found for trait in each.provider["traits"]}
        else:
            names = set(self.client.list_traits(associated=arguments.in_use or None))
        return [{"name": name} for name in sorted(names)]


class Show(Record):
    """Show which providers have a trait.

    Example: placement trait show HW_CPU_X86_AVX2
    """

    columns = ("name", "providers")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "trait", type=typed.symbol, metavar="TRAIT", help="a trait, such as CUSTOM_GOLD"
        )

    def record(self, arguments: argparse.Namespace) -> Row:
        _require(self.client, [arguments.trait])
        found = self.client.list_providers(required=[arguments.trait])
        return {"name": arguments.trait, "providers": sorted(each["name"] for each in found)}


class _Change(FleetCommand):
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "traits",
            nargs="+",
            action=typed.Items,
            type=typed.symbol,
            metavar="TRAIT",
            help="a trait, such as CUSTOM_GOLD",
        )
        _add_providers(parser)
        add_domain_option(parser.add_argument, "in place of --provider, every host")

    def chosen(self, arguments: argparse.Namespace) -> list[lookup.FoundProvider]:
        is_given = arguments.provider or arguments.domain is not None
        return self.targets(arguments.provider, arguments.domain) if is_given else []


class Set(_Change):
    """Create custom traits, and with --provider add traits to providers.

    Example: placement trait set CUSTOM_GOLD --provider 'compute-[1-8]'
    """

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        client, traits = self.client, set(parsed_args.traits)
        found = self.chosen(parsed_args)
        custom = {name: name for name in sorted(traits) if name.startswith(CUSTOM_PREFIX)}
        _require(client, traits - custom.keys(), f" A new one starts with {CUSTOM_PREFIX}.")
        self.change(custom, client.ensure_trait)
        self.change_providers(found, lambda uuid: client.update_provider_traits(uuid, traits.union))


class Delete(_Change):
    """Take traits from providers, or without --provider delete unused custom traits.

    Example: placement trait delete CUSTOM_GOLD --provider compute-1
    """

    full_name = "trait delete"

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        client, traits = self.client, set(parsed_args.traits)
        _require(client, traits)
        if found := self.chosen(parsed_args):
            self.change_providers(
                found,
                lambda uuid: client.update_provider_traits(uuid, lambda old: old - traits),
            )
        else:
            self.change({name: name for name in sorted(traits)}, client.delete_trait)


class History(Listing):
    """Show who changed a provider's traits, and when.

    Example: placement trait history compute-1:fpga0
    """

    columns = ("changed_at", "added", "removed", "user_id", "project_id", "request_id")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("provider", metavar="PROVIDER", help="a name or a uuid")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        return self.client.trait_history(lookup.uuid_of(self.client, arguments.provider))


def _require(client: "Client", traits: Iterable[str], advice: str = "") -> None:
    known = client.list_traits()
    if unknown := set(traits).difference(known):
        hint = suggestions.did_you_mean(unknown, known)
        raise NotFound(f"There is no trait {listed(unknown)}.{advice}{hint}")
