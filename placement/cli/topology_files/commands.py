"""The `placement topology` commands. They import the readers of files only when they run."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator

from placement.cli import drawing, lookup, typed
from placement.cli.bases import FleetCommand, Listing, Row
from placement.cli.commands.fleet import add_class_filter
from placement.cli.fleet_files.commands import FileCommand
from placement.cli.terminal import one_line
from placement.model.descriptions import hostlists
from placement.model.descriptions.topology import Topology, lineage
from placement.model.errors import listed

_AMOUNTS = ("capacity", "used", "booked", "free", "available")


class Set(FileCommand):
    """Replace the map of racks, blocks or switches with that of a file.

    The file is Slurm's topology.conf, a CSV with a column for the hosts and one for each level, or
    the JSON or YAML of GET /topology. Its hosts need not exist yet.

    Example: placement topology set topology.conf --levels block,rack
    Example: placement topology set racks.csv --dry-run
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--levels",
            type=typed.phrases,
            default=[],
            metavar="LEVEL,...",
            help="from the widest down: names for a topology.conf's levels, or a CSV's columns",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from placement.cli.fleet_files import report
        from placement.cli.topology_files import reading

        file = self.read(parsed_args, lambda data: reading.request_of(data, parsed_args.levels))
        # Read first, so that no failure comes after the write.
        trees = {each["name"]: each for each in self.client.tree_summaries()}
        changes = self.apply(parsed_args, file)["changes"]
        topology = Topology.of_fields(file.body["topology"])
        named = {name for each in topology.domains for name in hostlists.expand_stored(each.hosts)}
        if not changes:
            outcome = "Nothing to change. The map has {}."
        else:
            outcome = (
                "Would store {}. Nothing was written." if parsed_args.dry_run else "Stored {}."
            )
        lines = report.change_lines(changes, dry_run=parsed_args.dry_run)
        print(*lines, outcome.format(_extent(topology, len(named))), sep="\n", file=self.app.stdout)
        if unknown := named - trees.keys():
            self.warn(f"No host has these names yet: {listed(unknown)}.")
        if outside := [n for n, tree in trees.items() if n not in named and not tree["sharing"]]:
            self.warn(f"These hosts are in no domain: {listed(outside)}.")


def _extent(topology: Topology, hosts: int) -> str:
    """Return words such as "64 hosts in block (2) > rack (8)"."""
    counts = (
        f"{level} ({len({each.path[:depth] for each in topology.domains}):,})"
        for depth, level in enumerate(topology.levels, 1)
    )
    return one_line(f"{drawing.hosts_in_words(hosts)} in {' > '.join(counts) or 'no levels'}")


class Show(Listing):
    """Draw the map, with each domain's hosts and free room.

    With -f or -c, it gives a row for each domain and class. available is what is free on providers
    that are in service, and unknown_hosts counts the names that no host has.

    Example: placement topology show
    Example: placement topology show b1 --class PGPU -f csv
    """

    columns = (
        *("domain", "level", "host_count", "unknown_hosts"),
        *("resource_class", *_AMOUNTS, "hosts"),
    )
    optional_columns = ()

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        meaning = "only this one, such as b1 or b1/r1"
        parser.add_argument("domain", nargs="?", metavar="DOMAIN", help=meaning)
        add_class_filter(parser)

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        if wanted := arguments.resource_class:
            lookup.require_class(self.client, wanted)
        usage = self.client.topology_usage(arguments.domain)
        if not usage["levels"]:
            self.warn("The fleet has no topology. `placement topology set FILE` gives it one.")
        lists = defaultdict(list)
        for lowest in Topology.of_fields(self.client.get_topology()).domains:
            for name in lineage(lowest.name):
                lists[name].append(lowest.hosts)
        self._outside = 0 if arguments.domain else usage["hosts_in_no_domain"]
        self._domains: list[Row] = [
            {
                **each,
                "host_count": each["hosts"],
                "hosts": ",".join(lists[each["domain"]]),
                "resources": {k: v for k, v in each["resources"].items() if wanted in (None, k)},
            }
            for each in usage["domains"]
        ]
        return (row for each in self._domains for row in _class_rows(each))

    def drawing(self) -> Iterator[str]:
        yield from drawing.domain_lines(self._domains, drawing.glyphs_for(self.app.stdout))
        if self._domains and self._outside:
            yield f"In no domain: {drawing.hosts_in_words(self._outside)}"


def _class_rows(domain: Row) -> list[Row]:
    classes = [{"resource_class": k, **v} for k, v in sorted(domain["resources"].items())]
    return [
        {**domain, **e} for e in classes or [{"resource_class": None, **dict.fromkeys(_AMOUNTS, 0)}]
    ]


class Delete(FleetCommand):
    """Delete the map. The hosts and their claims stay.

    Example: placement topology delete
    """

    full_name = "topology delete"

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.client.delete_topology()
