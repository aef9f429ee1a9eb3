"""The `placement provider` commands."""

import argparse
from collections import Counter
from collections.abc import Iterable

from placement.cli import lookup
from placement.cli.bases import (
    PROVIDERS_HELP,
    FleetCommand,
    Listing,
    Record,
    Row,
    add_domain_option,
)
from placement.cli.commands.fleet import summary
from placement.model.errors import Invalid

_COLUMNS = ("name", "uuid", "parent", "host", "pool", "state", "generation")


class List(Listing):
    """List providers.

    Example: placement provider list --search numa
    """

    columns = (*_COLUMNS, "domain")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "hosts", nargs="*", metavar="HOST", help=f"only these trees: {PROVIDERS_HELP}"
        )
        parser.add_argument("--search", default="", metavar="TEXT", help="a part of the name")
        add_domain_option(parser.add_argument, "only the trees")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        found = self.providers(arguments.hosts, arguments.domain, search=arguments.search or None)
        trees = {each.tree["uuid"]: each.tree for each in found}.values()
        text = arguments.search.lower()
        return [summary(each) for each in lookup.providers_in(trees) if text in each.name.lower()]


class Show(Record):
    """Show a provider with all that it has, and the consumers that hold any of it.

    Example: placement provider show compute-1:numa0
    """

    columns = (
        *_COLUMNS,
        *("reason", "last_seen", "waiting", "inventories", "traits", "aggregates", "cpus"),
        *("enabled", "consumers", "domain"),
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("provider", metavar="PROVIDER", help="a name or a uuid")

    def record(self, arguments: argparse.Namespace) -> Row:
        found = lookup.provider(self.client, arguments.provider)
        consumers = {
            each["uuid"]: each["allocations"][found.uuid]["resources"]
            for each in self.client.consumers(provider=found.uuid, page_size=1000)
        }
        # A tenant is told only of its own consumers.
        unnamed = Counter({name: e["used"] for name, e in found.provider["inventories"].items()})
        for resources in consumers.values():
            unnamed -= Counter(resources)
        if others := dict(+unnamed):
            consumers["others"] = others
        return {**found.provider["status"], **summary(found), "consumers": consumers}


class Set(FleetCommand):
    """Create providers, or rename or move them.

    Example: placement provider set compute-1:numa0 --parent compute-1
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("provider", metavar="PROVIDER", help="a name, a uuid or a host list")
        parser.add_argument("--name", help="a new name for one provider that exists")
        place = parser.add_mutually_exclusive_group()
        place.add_argument("--parent", metavar="PROVIDER", help="put it below this one")
        place.add_argument("--root", action="store_true", help="make it a tree of its own")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        client, word, new_name = self.client, parsed_args.provider, parsed_args.name
        moves = parsed_args.root or parsed_args.parent is not None
        parent = None if parsed_args.parent is None else lookup.uuid_of(client, parsed_args.parent)
        if one := lookup.find_exact(client, word):
            names, existing = [one["name"]], [one]
        elif new_name is not None:
            hint = lookup.near(client, [word])
            raise Invalid(
                f"--name renames one provider, and none has the name or uuid {word}.{hint}"
            )
        else:
            names = lookup.expand_host_list(word)
            existing = [] if names == [word] else client.list_providers()
        uuids = {each["name"]: each["uuid"] for each in existing}

        def write(name: str) -> None:
            target_name = name if new_name is None else new_name
            if name not in uuids:
                client.create_provider(name, parent=parent)
            elif moves:
                client.move_provider(uuids[name], target_name, parent)
            elif target_name != name:
                client.rename_provider(uuids[name], target_name)

        self.change({name: name for name in names}, write)


class Delete(FleetCommand):
    """Delete providers that have no children, no claims and no bookings.

    `placement host retire` removes a whole tree.

    Example: placement provider delete compute-1:numa1
    """

    full_name = "provider delete"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("providers", nargs="+", metavar="PROVIDER", help=PROVIDERS_HELP)
        parser.add_argument(
            "--force", action="store_true", help="also delete what reservations have booked of them"
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        found = self.providers(parsed_args.providers)
        # A tree lists parents first, but children must be deleted first.
        found.sort(key=lambda each: -each.tree["providers"].index(each.provider))
        self.change_providers(
            found, lambda uuid: self.client.delete_provider(uuid, force=parsed_args.force)
        )
