"""The `placement pool` commands."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING

from placement.cli import help_layout, policy_options, suggestions, typed
from placement.cli.bases import FleetCommand, Listing, Record, Row, add_domain_option
from placement.model.descriptions import hostlists
from placement.model.descriptions.pools import DYNAMIC, TopologyScope
from placement.model.descriptions.topology import Topology
from placement.model.errors import Invalid, NotFound, listed
from placement.model.requests.scheduling import TopologyPolicy

if TYPE_CHECKING:
    from placement.client import shapes

_SETTINGS = (
    *("hosts", "cpu_manager_policy", "topology_policy"),
    *("kube_reserved_cpu", "system_reserved_cpu", "reserved_cpus"),
)
# Their columns come last, so that scripts find the others where they were.
_LATER_SETTINGS = ("full_cores_only", "memory_manager_policy", "reserved_memory", "topology_scope")


class List(Listing):
    """List the pools.

    Example: placement pool list
    """

    columns = (
        "name",
        *_SETTINGS[:3],
        "host_count",
        "member_count",
        "memory_manager_policy",
        "topology_scope",
    )

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        return self.client.list_pools()


class Show(Record):
    """Show a pool, and which of its hosts are waiting to apply its policy.

    Example: placement pool show pinned
    """

    columns = (
        *("name", "aggregate", *_SETTINGS),
        *("host_count", "member_count", "waiting", *_LATER_SETTINGS),
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="POOL", help="a pool's name")

    def record(self, arguments: argparse.Namespace) -> Row:
        return _checked(self, self.client.get_pool(arguments.name))


class Set(FleetCommand):
    """Create a pool, or change the settings that are given.

    An empty value, as in --reserved-cpus '', restores the default.

    Example: placement pool set pinned --hosts 'compute-[1-8]' --cpu-manager-policy static
    Example: placement pool set pinned --add-hosts compute-9 --remove-hosts compute-1
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("name", metavar="POOL", help="a pool's name")
        where = parser.add_mutually_exclusive_group().add_argument
        where("--hosts", metavar="LIST", help="all its hosts, which need not exist yet")
        add_domain_option(where, "in place of --hosts, the present host list")
        add(
            "--add-hosts", action="append", metavar="LIST", help="more hosts for a pool that exists"
        )
        add("--remove-hosts", action="append", metavar="LIST", help="hosts that leave it")
        add = parser.add_argument_group("policies").add_argument
        policy_options.add_to(add)
        add(
            "--full-cores-only",
            action=argparse.BooleanOptionalAction,
            help="whether PCPU is given only as whole cores",
        )
        add(
            "--topology-policy",
            choices=[DYNAMIC, *map(str, TopologyPolicy)],
            metavar="POLICY",
            help=f"the hosts' own: one of %(choices)s; {DYNAMIC} follows each request",
        )
        help_layout.group(parser, help_layout.PODS).add_argument(
            "--topology-scope",
            type=str.lower,
            choices=[*map(str, TopologyScope)],
            help="whether the hosts' kubelets align each container, or the whole pod",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        name, given = parsed_args.name, vars(parsed_args)
        settings = {
            k: None if given[k] == "" else given[k]
            for k in (*_SETTINGS, *_LATER_SETTINGS)
            if given[k] is not None
        }
        edits = {key: ",".join(given[key]) for key in ("add_hosts", "remove_hosts") if given[key]}
        if parsed_args.domain is not None:
            topology = Topology.of_fields(self.client.get_topology())
            settings["hosts"] = topology.hosts_of(parsed_args.domain)
        if edits and "hosts" in settings:
            option = "--hosts" if parsed_args.domain is None else "--domain"
            self.refuse(f"{option} cannot go with --add-hosts or --remove-hosts")
        pools = {pool["name"]: pool for pool in self.client.list_pools()}
        if not settings.get("hosts", name in pools):
            hint = "" if name in pools else suggestions.did_you_mean([name], pools)
            raise Invalid(f"Pool {name} needs --hosts.{hint}")
        if "remove_hosts" in edits:
            _require_listed(pools[name], hostlists.expand(edits["remove_hosts"]))
        # Only what was given is sent, so that another caller's change is not undone.
        _checked(self, self.client.update_pool(name, settings, **edits))


class Delete(FleetCommand):
    """Delete pools. Their hosts stay, with the default policies.

    Example: placement pool delete pinned
    """

    full_name = "pool delete"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "names", nargs="+", action=typed.Items, metavar="POOL", help="a pool's name"
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.change({name: name for name in parsed_args.names}, self.client.delete_pool)


def _require_listed(pool: "shapes.Pool", hosts: list[str]) -> None:
    present = hostlists.expand_stored(pool["hosts"])
    if others := set(hosts).difference(present):
        hint = suggestions.did_you_mean(others, present)
        raise NotFound(f"Pool {pool['name']} does not list {listed(others)}.{hint}")


def _checked(command: FleetCommand, pool: "shapes.Pool") -> "shapes.Pool":
    """Return the pool, after a warning if hosts exist that its list may have been meant to name."""
    if similar := pool.get("similar_hosts"):
        pairs = listed(f"{host} (listed as {name})" for host, name in similar.items())
        command.warn(f"Not in pool {pool['name']}, since a name must match exactly: {pairs}.")
    return pool
