"""The `placement schedule` command."""

import argparse
import getpass
import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, cast

from placement.cli import explanations, lookup
from placement.cli.bases import Listing, Row
from placement.cli.commands import queries
from placement.cli.run import parse_resources
from placement.model.errors import Invalid, PlacementError
from placement.model.scheduling import Affinity, Strategy, TopologyPolicy

if TYPE_CHECKING:
    from placement.client import shapes

_FIRST_GROUP = "app"
_TRAIT_OPTIONS = {
    "required": "a trait that its providers must have",
    "forbidden": "a trait that they must not have",
    "preferred": "a trait that ranks a host higher",
}
_CHOICES = {"topology_policy": TopologyPolicy, "strategy": Strategy, "affinity": Affinity}
_COPIED_OPTIONS = (*_CHOICES, "pool", "limit", "ttl", "root_required")
_MAX_CLAIMS = 100_000  # only so that a typo cannot fill the memory; the service has its own limit


class _InOrder(argparse.Action):
    """Collects options in the order given, since each applies to the --group before it."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        namespace.parts = [*namespace.parts, (self.dest, values)]


class Schedule(Listing):
    """Rank the hosts for a request, or claim the best with --claim.

    Example: placement schedule --resources PCPU=4,MEMORY_MB=8192 --topology-policy restricted
    Example: placement schedule --group web --resources VCPU=2 --group db --resources VCPU=4 --claim
    """

    columns = ("host", "allocations", "numa_nodes", "preferred_met", "score", "consumer", "cpus")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.set_defaults(parts=[])
        add = parser.add_argument_group("groups", "Each option may be repeated.").add_argument
        add("--group", action=_InOrder, help="start a group; the options below apply to it")
        add(
            "--resources",
            action=_InOrder,
            type=parse_resources,
            required=True,
            metavar="CLASS=N,...",
            help="what the group needs",
        )
        for option, meaning in _TRAIT_OPTIONS.items():
            add(f"--{option}", action=_InOrder, metavar="TRAIT", help=meaning)

        add = parser.add_argument_group("hosts").add_argument
        for option, kind in _CHOICES.items():
            add(f"--{option.replace('_', '-')}", choices=[each.value for each in kind])
        add("--pool", help="only this pool's hosts")
        add("--host", help="only this host, by name or uuid")
        add("--member-of", action="append", metavar="AGGREGATE", help="a uuid or a pool's name")
        add("--root-required", action="append", metavar="TRAIT", help="a trait of the host itself")
        add("--limit", type=int, metavar="N", help="how many hosts to rank (default: 5)")

        group = parser.add_argument_group("claiming")
        add = group.add_mutually_exclusive_group().add_argument
        add("--claim", type=int, nargs="?", const=1, metavar="N", help="for N new consumers, or 1")
        add("--consumer", action="append", metavar="UUID", help="for this one; may be repeated")
        add = group.add_argument
        add("--ttl", type=int, metavar="SECONDS", help="make the claim a lease")
        add("--project", metavar="ID", help="whose usage it counts as (default: your user name)")
        add("--user", metavar="ID", help="who claims (default: your user name)")
        add("--type", default="JOB", help="the consumer type (default: %(default)s)")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        from placement.client import NoFit

        try:
            answer = self.client.schedule(self._request(arguments))
        except NoFit as error:
            self._explain(error.explanation)
            raise PlacementError("Nothing fits, so nothing was claimed.") from error
        if "explanation" in answer:
            self._explain(answer["explanation"])
            self.warn("Nothing fits.")
        placements = answer["placements"]
        names = lookup.names_of(self.client, (u for p in placements for u in p["allocations"]))
        return [
            {
                "consumer": None,
                "cpus": {},
                **each,
                "host": each["host"]["name"],
                "allocations": queries.allocations_by_name(each["allocations"], names),
                "numa_nodes": queries.with_provider_names(each["numa_nodes"], names),
            }
            for each in placements
        ]

    def _explain(self, explanation: "shapes.Explanation") -> None:
        print(*explanations.lines(explanation), sep="\n", file=self.app.stderr)

    def _request(self, arguments: argparse.Namespace) -> "shapes.ScheduleRequest":
        given = vars(arguments)
        request = {key: given[key] for key in _COPIED_OPTIONS if given[key] is not None}
        request["groups"] = _groups(arguments.parts)
        if arguments.host is not None:
            request["in_tree"] = lookup.uuid_of(self.client, arguments.host)
        if arguments.member_of:
            request["member_of"] = [
                queries.aggregates_by_uuid(self.client, each) for each in arguments.member_of
            ]
        if consumers := _consumers(arguments):
            request["consumers"] = consumers
        return cast("shapes.ScheduleRequest", request)


def _groups(parts: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the request's groups, from the options that `_InOrder` collected."""
    groups: dict[str, Any] = {}
    name = _FIRST_GROUP
    for option, value in parts:
        if option == "group":
            name = value
        group = groups.setdefault(name, {"resources": {}})
        if option in _TRAIT_OPTIONS:
            group.setdefault(option, []).extend(trait.strip() for trait in value.split(","))
        for resource_class, amount in value if option == "resources" else ():
            if resource_class in group["resources"]:
                raise Invalid(f"Group {name} names {resource_class} twice.")
            group["resources"][resource_class] = amount
    return groups


def _consumers(arguments: argparse.Namespace) -> list["shapes.NewConsumer"]:
    """Return the consumers to claim for, or none if the command only ranks hosts."""
    if arguments.claim is not None and not 1 <= arguments.claim <= _MAX_CLAIMS:
        raise Invalid(f"--claim takes a number from 1 to {_MAX_CLAIMS}.")
    uuids = arguments.consumer or [str(uuid.uuid4()) for _ in range(arguments.claim or 0)]
    return [
        {
            "uuid": each,
            "project_id": arguments.project or getpass.getuser(),
            "user_id": arguments.user or getpass.getuser(),
            "consumer_type": arguments.type,
        }
        for each in uuids
    ]
