"""Gathering what the lines of a file say into one map."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from placement.cli.fleet_files import names
from placement.cli.fleet_files.nodes import InvalidLine
from placement.model.descriptions import hostlists
from placement.model.descriptions.topology import SEPARATOR, Domain, Topology
from placement.model.errors import Invalid

# The service has a lower limit of its own. This one keeps a typo from filling the memory.
MOST_NAMES = 1_000_000

Path = tuple[str, ...]


class Entry(NamedTuple):
    """What one line says: these hosts are in this lowest domain."""

    line: int
    path: Path
    hosts: str  # a host list


def expanded(text: str, line: int) -> list[str]:
    """Return the names in the host list on a line."""
    try:
        return hostlists.expand(text, MOST_NAMES)
    except Invalid as error:
        why = f"it has over {MOST_NAMES:,} names." if error.limit_option else str(error)
        raise InvalidLine(line, why) from None


def gathered(levels: Sequence[str], entries: Iterable[Entry]) -> tuple[Topology, list[int]]:
    """Return the map, and the first line of each of its domains.

    Domains keep the order in which they first come, with those of one parent together.
    """
    entry_of: dict[str, Entry] = {}
    first_lines: dict[Path, int] = {}  # of the domains of every level
    named = 0  # with repeats, which cost time too
    for entry in entries:
        for depth in range(len(levels)):
            first_lines.setdefault(entry.path[: depth + 1], entry.line)
        listed = expanded(entry.hosts, entry.line)
        if (named := named + len(listed)) > MOST_NAMES:
            raise InvalidLine(entry.line, f"the file names over {MOST_NAMES:,} hosts.")
        for host in listed:
            if (first := entry_of.setdefault(host, entry)).path != entry.path:
                raise InvalidLine(
                    entry.line,
                    f"{host} is in {SEPARATOR.join(entry.path)} here, and in "
                    f"{SEPARATOR.join(first.path)} on line {first.line}. "
                    f"A host can be in only one {levels[-1]}.",
                )
    hosts = defaultdict(list)
    for host, entry in entry_of.items():
        hosts[entry.path].append(host)
    paths = sorted(hosts, key=lambda path: [first_lines[path[: n + 1]] for n in range(len(path))])
    domains = tuple(Domain(path, names.folded(hosts[path])) for path in paths)
    return Topology(tuple(levels), domains), [first_lines[path] for path in paths]
