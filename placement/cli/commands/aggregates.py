"""The `placement aggregate` commands."""

import argparse
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from placement.cli import lookup
from placement.cli.bases import (
    PROVIDERS_HELP,
    FleetCommand,
    Listing,
    Record,
    Row,
    add_domain_option,
)
from placement.model.errors import Invalid, NotFound

if TYPE_CHECKING:
    from placement.client import Client


class List(Listing):
    """List the aggregates that have members.

    Example: placement aggregate list compute-1
    """

    columns = ("uuid", "pool", "members")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "providers", nargs="*", metavar="PROVIDER", help=f"count only these: {PROVIDERS_HELP}"
        )
        add_domain_option(parser.add_argument, "count only the trees")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        found = self.providers(arguments.providers, arguments.domain)
        pools = _pool_names(self.client)
        sizes = Counter(uuid for each in found for uuid in each.provider["aggregates"])
        return [{"uuid": u, "pool": pools.get(u), "members": sizes[u]} for u in sorted(sizes)]


class Show(Record):
    """Show an aggregate's members.

    Example: placement aggregate show pinned
    """

    columns = ("uuid", "pool", "providers")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("aggregate", metavar="AGGREGATE", help="a uuid or a pool's name")

    def record(self, arguments: argparse.Namespace) -> Row:
        uuid = lookup.aggregate(self.client, arguments.aggregate)
        names = sorted(_members(self.client, uuid))
        return {"uuid": uuid, "pool": _pool_names(self.client).get(uuid), "providers": names}


class Set(FleetCommand):
    """Add providers to an aggregate.

    Example: placement aggregate set 5f0c1e52-8d0b-4c57-9d39-0e6f3a1b7c44 'compute-[1-8]'
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("aggregate", metavar="UUID", help="the aggregate's uuid")
        named = parser.add_argument("providers", nargs="+", metavar="PROVIDER", help=PROVIDERS_HELP)
        named.required = False  # with nargs="*", no option could stand between it and the uuid
        add_domain_option(parser.add_argument, "in place of PROVIDER, every host")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        joined = {_non_pool_aggregate(self.client, parsed_args.aggregate)}
        self.change_providers(
            self.targets(parsed_args.providers or (), parsed_args.domain),
            lambda uuid: self.client.update_aggregates(uuid, joined.union),
        )


class Delete(FleetCommand):
    """Take some providers, or all, out of an aggregate.

    Example: placement aggregate delete 5f0c1e52-8d0b-4c57-9d39-0e6f3a1b7c44 compute-8
    """

    full_name = "aggregate delete"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("aggregate", metavar="UUID", help="the aggregate's uuid")
        parser.add_argument(
            "providers", nargs="*", metavar="PROVIDER", help=f"{PROVIDERS_HELP} (default: all)"
        )
        add_domain_option(parser.add_argument, "in place of PROVIDER, every host")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        left = _non_pool_aggregate(self.client, parsed_args.aggregate)
        if parsed_args.providers or parsed_args.domain is not None:
            found = self.targets(parsed_args.providers, parsed_args.domain)
            leaving = {each.name: each.uuid for each in found}
        elif not (leaving := _members(self.client, left)):
            raise NotFound(f"No provider is in aggregate {left}.")
        self.change(leaving, lambda u: self.client.update_aggregates(u, lambda old: old - {left}))


def _members(client: "Client", uuid: str) -> dict[str, str]:
    """Return the uuids of an aggregate's providers, by name."""
    return {each["name"]: each["uuid"] for each in client.list_providers(member_of=[uuid])}


def _pool_names(client: "Client") -> dict[str, str]:
    """Return the name of each pool, by the uuid of its aggregate."""
    return {pool["aggregate"]: pool["name"] for pool in client.list_pools()}


def _non_pool_aggregate(client: "Client", word: str) -> str:
    """Return the aggregate's uuid, or raise Invalid if it is a pool's, which only the pool sets."""
    uuid = lookup.aggregate(client, word)
    if pool := _pool_names(client).get(uuid):
        raise Invalid(f"That is a pool's aggregate. Use `placement pool set {pool} --hosts LIST`.")
    return uuid
