"""The `placement consumer` commands."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from placement.cli import claiming, consumer_names, lookup, times, typed
from placement.cli.bases import (
    PROVIDERS_HELP,
    FleetCommand,
    Listing,
    Record,
    Row,
    WideListing,
    add_domain_option,
)
from placement.cli.commands.queries import allocations_by_name, totals_of
from placement.model.errors import NotFound, listed

if TYPE_CHECKING:
    from placement.client import Client, shapes

_MAX_AGE = 2**31 - 1
_COLUMNS = ("uuid", "consumer_type", "project_id", "hosts", "resources", "created_at", "expires_at")
_OPTIONAL = ("moving_to", "moving_since", "new_allocations", "new_cpus", "preemptible")


class List(WideListing):
    """List the consumers that pass every filter, with what they hold.

    Example: placement consumer list --host 'compute-[1-8]' --older-than 1d
    Example: placement consumer list --provider compute-1:gpu:0000:3b:00.0
    """

    columns = (*_COLUMNS, "name", "moving_to", "moving_since", "preemptible")
    optional_columns = _OPTIONAL

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--host", action="append", help=f"whole hosts: {PROVIDERS_HELP}; may be repeated")
        add(
            "--provider", action="append", help="just this provider, such as a GPU; may be repeated"
        )
        add_domain_option(add, "only those on the hosts")
        add("--project", metavar="ID", help="only this project's")
        add("--user", metavar="ID", help="only this user's")
        add("--name", type=consumer_names.name, help="only those with this name")
        add("--search", metavar="TEXT", help="part of a name or a project, or the start of a uuid")
        add("--gang", type=consumer_names.name, help=consumer_names.GANG_HELP)
        add("--type", type=typed.consumer_type, help="a consumer type, or `unknown`")
        age = times.whole_seconds(0, _MAX_AGE)
        add(
            "--older-than",
            type=age,
            metavar="DURATION",
            help="only those that first claimed at least this long ago",
        )
        add("--moving", action="store_const", const=True, help="only those that hold two places")
        meaning = "only those whose room may be taken back, or only the others"
        add("--preemptible", action=argparse.BooleanOptionalAction, help=meaning)

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        filters = {
            "project_id": arguments.project,
            "user_id": arguments.user,
            "consumer_type": arguments.type,
            "older_than": arguments.older_than,
            "name": arguments.name,
            "search": arguments.search,
            "domain": arguments.domain,
            "moving": arguments.moving,
            "preemptible": arguments.preemptible,
            "gang": arguments.gang and consumer_names.gang_of(self.client, arguments.gang),
        }
        wanted = (
            {each.uuid for each in self.providers(arguments.provider)}
            if arguments.provider
            else set()
        )
        if len(wanted) == 1:
            filters["provider"] = next(iter(wanted))
        found = (
            self._on_hosts(arguments.host, filters)
            if arguments.host
            else self.client.consumers(**filters)
        )
        return (_row(each) for each in found if not wanted or wanted & _providers_of(each))

    def _on_hosts(self, words: list[str], filters: dict[str, Any]) -> list["shapes.Consumer"]:
        hosts = self.providers(words)
        if parts := [each.name for each in hosts if each.uuid != each.tree["uuid"]]:
            self.warn(
                f"These are the consumers of the whole host. To see who holds {listed(parts)}, "
                "give --provider instead of --host."
            )
        return on_hosts(self.client, hosts, **filters)


class Show(Record):
    """Show a consumer, with what it holds on each provider.

    Example: placement consumer show 0b1f6c0e-52a4-4b7e-8f0d-3c9a7d2e6f15
    """

    columns = (
        *(*_COLUMNS, "user_id", "updated_at", "ttl", "allocations", "cpus"),
        *("numa_node_ids", "pci_addresses", "name", "gang", "request", "reservation", "notice"),
        *_OPTIONAL,
    )
    optional_columns = _OPTIONAL

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("consumer", **consumer_names.ARGUMENT)

    def must_fit(self) -> bool:
        return True

    def record(self, arguments: argparse.Namespace) -> Row:
        consumer = self.client.get_consumer(consumer_names.uuid_of(self.client, arguments.consumer))
        names, new = lookup.names_of(self.client, _providers_of(consumer)), consumer["moving_to"]
        return {
            **_row(consumer),
            "notice": consumer["notice"] and consumer["notice"]["reason"],
            "allocations": allocations_by_name(consumer["allocations"], names),
            "cpus": {names[uuid]: cpus for uuid, cpus in consumer["cpus"].items()},
            "new_allocations": new and allocations_by_name(new["allocations"], names),
            "new_cpus": new and {names[e]: cpus for e, cpus in self._new_cpus(consumer, new)},
        }

    def _new_cpus(
        self, consumer: "shapes.Consumer", new: "shapes.Destination"
    ) -> Iterator[tuple[str, str]]:
        """Yield the CPUs of the new place by provider, since a placement has them by group."""
        for uuid, held in new["allocations"].items() if new.get("cpus") else ():
            assigned = self.client.get_cpus(uuid)["assigned"] if "PCPU" in held["resources"] else {}
            if cpus := assigned.get(consumer["uuid"]):
                yield uuid, cpus


class Renew(Listing):
    """Start the leases of some consumers again from now.

    Example: placement consumer renew 0b1f6c0e-52a4-4b7e-8f0d-3c9a7d2e6f15 --ttl 1h
    """

    columns = ("uuid", "ttl", "expires_at")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_targets(parser)
        parser.add_argument(
            "--ttl",
            type=claiming.lease_length,
            metavar="DURATION",
            help="for how long (default: as long as it last did)",
        )

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        renewed: list[Row] = []
        self.change(
            _targets(self, arguments),
            lambda uuid: renewed.append(self.client.renew(uuid, arguments.ttl)),
        )
        return renewed


class Release(FleetCommand):
    """Give back all that some consumers hold.

    Example: placement consumer release 0b1f6c0e-52a4-4b7e-8f0d-3c9a7d2e6f15
    Example: placement consumer release --gang training
    """

    full_name = "consumer release"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_targets(parser)

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.change(_targets(self, parsed_args), self.client.delete_allocations)


def on_hosts(
    client: "Client", found: Sequence[lookup.FoundProvider], **filters: Any
) -> list["shapes.Consumer"]:
    """Return the consumers that have allocations in the trees of these providers."""
    roots = {each.tree["uuid"] for each in found}
    consumers = client.consumers(host=found[0].uuid if len(roots) == 1 else None, **filters)
    # Match on allocations, since a consumer's `hosts` leave out sharing providers.
    within = {provider["uuid"] for each in found for provider in each.tree["providers"]}
    return [each for each in consumers if not within.isdisjoint(_providers_of(each))]


def _add_targets(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("consumers", nargs="*", **consumer_names.ARGUMENT)
    meaning = f"all its members, {consumer_names.GANG_HELP}"
    parser.add_argument("--gang", type=consumer_names.name, help=meaning)


def _targets(command: FleetCommand, arguments: argparse.Namespace) -> dict[str, str]:
    """Return the uuid of each consumer that is named, once, by the word for it."""
    if not (arguments.consumers or arguments.gang):
        command.refuse("give a CONSUMER or --gang")
    found = consumer_names.uuids_of(command.client, arguments.consumers)
    if arguments.gang:
        gang = consumer_names.gang_of(command.client, arguments.gang)
        if not (members := [each["uuid"] for each in command.client.consumers(gang=gang)]):
            raise NotFound(f"--gang: no consumer is in gang {gang}.")
        found |= dict(zip(members, members, strict=True))
    return {word: uuid for uuid, word in {uuid: word for word, uuid in found.items()}.items()}


def _providers_of(consumer: "shapes.Consumer") -> set[str]:
    """Return the uuids of the providers on which it holds something, in either place of a move."""
    new = consumer["moving_to"]
    return {*consumer["allocations"], *(new["allocations"] if new else ())}


def _row(consumer: "shapes.Consumer") -> Row:
    new = consumer["moving_to"]
    return {
        **consumer,
        "hosts": [host["name"] for host in consumer["hosts"]],
        "resources": totals_of(consumer["allocations"]),
        "moving_to": new and new["host"]["name"],
        "moving_since": new and new["since"],
    }
