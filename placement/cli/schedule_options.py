"""The options that describe a /schedule request, which `schedule` and `explain` both take."""

import argparse
import functools
import getpass
import itertools
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from placement.cli import claiming, consumer_names, help_layout, lookup, typed
from placement.cli.bases import add_domain_option
from placement.model.errors import Invalid
from placement.model.requests.scheduling import MOST_COUNTED, Affinity, Strategy, TopologyPolicy

if TYPE_CHECKING:
    from placement.client import Client, shapes

FIRST_GROUP = "app"
CONSUMERS = "consumers"  # the title of some options in --help
_LIST_OPTIONS = {
    "required": ("TRAIT", "a trait that it must have"),
    "forbidden": ("TRAIT", "a trait that its providers must not have"),
    "preferred": ("TRAIT", "a trait that ranks a host higher"),
    "unsplit": ("CLASS", "a class that must come from one provider"),
    "same_parent": ("CLASS,CLASS", "classes whose providers must have one parent"),
}
_CONTAINER_OPTIONS = {
    "container": {},
    "init_container": {"init": True},
    "sidecar": {"sidecar": True},
}
_CONTAINER_HELP = {
    "container": "in place of --group: begin a container of a pod, with the --resources that "
    "follow. The pod is laid out as the kubelet would",
    "init_container": "begin an init container, which ends before the next one starts",
    "sidecar": "begin an init container that keeps running",
}
TOPOLOGY_POLICY_HELP = "how it must lie on NUMA nodes: one of %(choices)s (default: none)"
_CHOICES = {
    "topology_policy": (TopologyPolicy, "POLICY", TOPOLOGY_POLICY_HELP),
    "strategy": (
        Strategy,
        None,
        "prefer the emptiest host, the fullest, or the one where the request strands the least "
        "(default: the service's, which is tight unless configured)",
    ),
    "affinity": (Affinity, None, "whether the consumers may or must share a host (default: any)"),
}
_DOMAIN_FIELDS = ("domain", "within", "apart", "slice")
_COPIED = (
    *(*_CHOICES, *_DOMAIN_FIELDS),
    *("pool", "limit", "ttl", "duration", "root_required", "count", "reservation", "movable"),
)
_OTHERS = ("parts", "host", "hosts", "member_of", "same_aggregate", "claim", "consumer", "gang")


class _InOrder(argparse.Action):
    """Collects options in the order given, since each applies to the --group before it."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        namespace.parts = [*(namespace.parts or ()), (self.dest, values)]


def add_groups(
    parser: argparse.ArgumentParser,
    *,
    needs_resources: bool = False,
    has_containers: bool = False,
    least: int = 1,
) -> None:
    """Add the options that `groups_of` reads. An amount must be `least` or more."""
    parser.set_defaults(parts=None)
    about = (
        "A request has one group of amounts and traits, or several that each begin with --group, "
        "such as one for each process. Each option may be repeated."
    )
    add = parser.add_argument_group("resources", about).add_argument
    add(
        "--resources",
        action=_InOrder,
        type=functools.partial(typed.resources, least=least),
        required=needs_resources,
        metavar="CLASS=N,...",
        help="what the group needs, such as VCPU=2,MEMORY_MB=4G",
    )
    for option, (metavar, meaning) in _LIST_OPTIONS.items():
        add(_flag(option), action=_InOrder, type=typed.traits, metavar=metavar, help=meaning)
    meaning = "begin a group; the options above apply to it when they follow"
    add("--group", action=_InOrder, metavar="NAME", help=meaning)
    if has_containers:
        add = help_layout.group(parser, help_layout.PODS).add_argument
        for option, meaning in _CONTAINER_HELP.items():
            add(_flag(option), action=_InOrder, metavar="NAME", help=meaning)


def add_wanted(
    parser: argparse.ArgumentParser, *, needs_resources: bool, has_containers: bool = False
) -> None:
    """Add the options that say what is wanted and where, which a reservation takes too."""
    add_groups(parser, needs_resources=needs_resources, has_containers=has_containers)
    add = parser.add_argument_group("hosts").add_argument
    for option, (kind, metavar, meaning) in _CHOICES.items():
        add(_flag(option), choices=[each.value for each in kind], metavar=metavar, help=meaning)
    add("--pool", help="only this pool's hosts")
    add("--host", help="only this host, by name or uuid")
    add("--hosts", action="append", metavar="LIST", help="only these, such as 'compute-[1-8]'")
    add(
        "--member-of",
        action="append",
        metavar="AGGREGATE",
        help="only the hosts in this aggregate, by its uuid or its pool's name",
    )
    add(
        "--same-aggregate",
        action="append",
        metavar="AGGREGATE,...",
        help="put all the consumers into any one of these",
    )
    add(
        "--root-required",
        action="append",
        type=typed.traits,
        metavar="TRAIT",
        help="a trait that the host itself must have",
    )
    add_domain_options(parser)


def add_domain_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "domains", "Racks, blocks or switches, as `placement topology show` draws them."
    ).add_argument
    add_domain_option(add)
    add("--within", metavar="LEVEL", help="put all the consumers into one domain of this level")
    add("--apart", metavar="LEVEL", help="put each consumer into another domain of this level")
    meaning = "put each run of so many consumers into one domain, as in 8:rack"
    add("--slice", type=_slice, metavar="SIZE:LEVEL", help=meaning)


def domain_fields(arguments: argparse.Namespace) -> "shapes.ScheduleRequest":
    """Return the options of `add_domain_options` that were given, as a request's fields."""
    given = {key: value for key in _DOMAIN_FIELDS if (value := getattr(arguments, key)) is not None}
    return cast("shapes.ScheduleRequest", given)


def _slice(text: str) -> "shapes.Slice":
    size, _, level = map(str.strip, text.partition(":"))
    if not (size.isdecimal() and level):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size and a level, such as 8:rack")
    return {"size": typed.count(size), "within": level}


def _flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def add_to(parser: argparse.ArgumentParser) -> None:
    add_wanted(parser, needs_resources=False, has_containers=True)
    group = help_layout.group(parser, CONSUMERS)
    group.add_argument("--limit", type=int, metavar="N", help="how many hosts to rank (default: 5)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--count", action="store_const", const=True, help="say how many consumers would fit")
    add(
        "--claim",
        type=int,
        nargs="?",
        const=1,
        metavar="N",
        help="claim for N new consumers (default: 1)",
    )
    add(
        "--consumer",
        action=typed.Items,
        metavar="UUID",
        help="claim for the consumer of this uuid; may be repeated",
    )
    add = group.add_argument
    meaning = "your own word for the consumers, or repeated, for each in turn"
    add("--name", action="append", type=consumer_names.name, help=meaning)
    add_gang_option(add)
    add(
        "--ttl",
        type=claiming.lease_length,
        metavar="DURATION",
        help="make the claim a lease, which ends after this long unless it is renewed, such as 1h",
    )
    claiming.add_for_option(add)
    meaning = "let no plan or command move or resize it"
    add("--immovable", dest="movable", action="store_const", const=False, help=meaning)
    add("--project", metavar="ID", help=claiming.PROJECT_HELP)
    claiming.add_wait_option(add)
    add("--user", metavar="ID", help="who claims (default: your user name)")
    add("--type", type=typed.symbol, default="JOB", help="the consumer type (default: %(default)s)")


def add_gang_option(add: Callable[..., object]) -> None:
    add("--gang", type=consumer_names.name, help=f"join this gang, {consumer_names.GANG_HELP}")


def any_given(arguments: argparse.Namespace) -> bool:
    return any(getattr(arguments, key, None) is not None for key in (*_COPIED, *_OTHERS))


def wanted_of(client: "Client", arguments: argparse.Namespace) -> dict[str, Any]:
    """Return a request's fields from the options, with uuids for the names of aggregates."""
    given = vars(arguments)
    request = {key: given[key] for key in _COPIED if given.get(key) is not None}
    if any(option in _CONTAINER_OPTIONS for option, _ in arguments.parts or ()):
        request["containers"] = _containers(arguments.parts)
    elif arguments.parts:
        request["groups"] = groups_of(arguments.parts)
    if arguments.host is not None:
        request["in_tree"] = lookup.uuid_of(client, arguments.host)
    if arguments.hosts:
        request["hosts"] = [n for each in arguments.hosts for n in lookup.expand_host_list(each)]
        if not given.get("verdicts"):  # which answer for an unknown host too
            lookup.require_hosts(client, request["hosts"])
    if arguments.member_of:
        request["member_of"] = [lookup.member_of(client, each) for each in arguments.member_of]
    if arguments.same_aggregate:
        words = typed.items(",".join(arguments.same_aggregate))
        request["same_aggregate"] = [lookup.aggregate(client, each) for each in words]
    if given.get("gang"):
        request["gang"] = consumer_names.gang_of(client, arguments.gang)
    return request


def request_of(client: "Client", arguments: argparse.Namespace) -> "shapes.ScheduleRequest":
    request = wanted_of(client, arguments)
    if consumers := _consumers(client, arguments):
        request["consumers"] = consumers
    elif arguments.wait is not None or arguments.name:
        raise Invalid(f"--{'name' if arguments.name else 'wait'} goes with --claim or --consumer.")
    elif arguments.project:
        request["project_id"] = arguments.project
    return cast("shapes.ScheduleRequest", request)


def groups_of(parts: list[tuple[str, Any]], name: str = FIRST_GROUP) -> dict[str, Any]:
    """Return the groups in the options. `name` is for those that come before any --group."""
    groups: dict[str, Any] = {}
    for option, value in parts:
        if option == "group":
            name = value
        group = groups.setdefault(name, {"resources": {}})
        if option in _LIST_OPTIONS:
            group.setdefault(option, []).extend(
                [value] if value.startswith("in:") else typed.items(value)
            )
        elif option == "resources":
            pairs = [*group["resources"].items(), *value]
            group["resources"] = typed.amounts_of(pairs, f"Group {name}")
    return groups


def _containers(parts: list[tuple[str, Any]]) -> list[dict[str, Any]]:
    """Return the request's containers, from the options that `_InOrder` collected."""
    containers: list[dict[str, Any]] = []
    for option, value in parts:
        if option in _CONTAINER_OPTIONS:
            containers.append({"name": value, "resources": {}, **_CONTAINER_OPTIONS[option]})
        elif option == "resources" and containers:
            pairs = [*containers[-1]["resources"].items(), *value]
            containers[-1]["resources"] = typed.amounts_of(
                pairs, f"Container {containers[-1]['name']}"
            )
        else:
            raise Invalid(
                f"With containers, only --resources may follow each, and not {_flag(option)}."
            )
    return containers


def _consumers(client: "Client", arguments: argparse.Namespace) -> list["shapes.NewConsumer"]:
    """Return the consumers to claim for, or none if the command only ranks hosts."""
    # The service has a lower limit of its own. This one keeps a typo from filling the memory.
    if arguments.claim is not None and not 1 <= arguments.claim <= MOST_COUNTED:
        raise Invalid(f"--claim takes a number from 1 to {MOST_COUNTED}.")
    uuids = arguments.consumer or [str(uuid.uuid4()) for _ in range(arguments.claim or 0)]
    if not uuids:
        return []
    if len(names := arguments.name or [None]) not in (1, len(uuids)):
        raise Invalid(f"Give --name once, or once for each of the {len(uuids)} consumers.")
    project = arguments.project
    if reservation := getattr(arguments, "reservation", None):
        project = project or client.get_reservation(reservation)["project_id"]
    project, user = claiming.owner(client, project, arguments.user, getpass.getuser)
    return [
        claiming.new_consumer(each, project, user, arguments.type, name)
        for each, name in zip(uuids, itertools.cycle(names))
    ]
