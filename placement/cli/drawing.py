"""Trees of providers and domains as plain text. A table library takes seconds on a large fleet."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TextIO

from placement.cli import maintenance_words
from placement.cli.lookup import Tree
from placement.cli.terminal import printable
from placement.model.descriptions.topology import SEPARATOR
from placement.model.fleet.states import MISSING, Outage

_BAR_WIDTH = 10

Node = Mapping[str, Any]


class Glyphs(NamedTuple):
    """The characters that draw a tree's branches and its usage bars."""

    branch: str
    last_branch: str
    trunk: str
    used: str
    free: str


UNICODE = Glyphs("├─ ", "└─ ", "│  ", "█", "░")
ASCII = Glyphs("|- ", "`- ", "|  ", "#", ".")


def glyphs_for(stream: TextIO) -> Glyphs:
    return UNICODE if (stream.encoding or "").lower().startswith("utf") else ASCII


def lines(tree: Tree, glyphs: Glyphs) -> Iterator[str]:
    """Return the lines that draw one tree, with each provider's state, usage and traits."""
    children = defaultdict(list)
    for provider in tree["providers"]:
        children[provider["parent_provider_uuid"]].append(provider)
    width = max((len(name) for p in tree["providers"] for name in p["inventories"]), default=0)

    def describe(provider: Node) -> tuple[list[str], list[Node]]:
        own = [_heading(provider, tree), *_amounts(provider["inventories"], width, glyphs)]
        if provider["traits"]:
            own.append(f"traits: {', '.join(provider['traits'])}")
        return own, children[provider["uuid"]]

    return _branches(tree["providers"][0], describe, glyphs)


def domain_lines(domains: Sequence[Node], glyphs: Glyphs) -> Iterator[str]:
    """Yield the lines that draw domains, with the hosts and the room of each."""
    names, children = {each["domain"] for each in domains}, defaultdict(list)
    for domain in domains:
        parent = domain["domain"].rpartition(SEPARATOR)[0]
        children[parent if parent in names else None].append(domain)
    width = max((len(name) for each in domains for name in each["resources"]), default=0)

    def describe(domain: Node) -> tuple[list[str], list[Node]]:
        below, notes = children[domain["domain"]], hosts_in_words(domain["host_count"])
        notes += f", {domain['unknown_hosts']:,} unknown" if domain["unknown_hosts"] else ""
        notes += "" if below else f": {domain['hosts']}"
        heading = printable(f"{domain['domain']}  ({domain['level']}, {notes})")
        return [heading, *_amounts(domain["resources"], width, glyphs)], below

    for top in children[None]:
        yield from _branches(top, describe, glyphs)


def hosts_in_words(count: int) -> str:
    return "1 host" if count == 1 else f"{count:,} hosts"


def _branches(
    node: Node,
    describe: Callable[[Node], tuple[list[str], list[Node]]],
    glyphs: Glyphs,
    lead: str = "",
    indent: str = "",
) -> Iterator[str]:
    """Yield the lines of a subtree. `describe` returns a node's own lines and its children."""
    (heading, *details), below = describe(node)
    yield lead + heading
    margin = indent + (glyphs.trunk if below else "   ")
    yield from (margin + detail for detail in details)
    for child in below[:-1]:
        yield from _branches(child, describe, glyphs, indent + glyphs.branch, indent + glyphs.trunk)
    if below:
        yield from _branches(
            below[-1], describe, glyphs, indent + glyphs.last_branch, indent + "   "
        )


def _amounts(by_class: Mapping[str, Node], width: int, glyphs: Glyphs) -> Iterator[str]:
    for name, each in sorted(by_class.items()):
        amounts = f"{each['free']} free of {each['capacity']}"
        amounts += f", {each['booked']} booked" if each["booked"] else ""
        if each.get("available", each["free"]) != each["free"]:
            amounts += f", {each['available']} available"
        yield f"{name:<{width}} {_bar(each, glyphs)} {amounts}"


def _heading(provider: Node, tree: Tree) -> str:
    status = provider["status"]
    word = status["effective_state"]
    notes = [] if word == "unmonitored" and provider["parent_provider_uuid"] else [word]
    if status["state"] == MISSING != word:
        notes.insert(0, MISSING)
    if status["reason"]:
        notes = [f"{', '.join(notes) or word}: {status['reason']}"]
    if status["maintenance"] and not provider["parent_provider_uuid"]:
        notes = [each for each in notes if each != Outage.MAINTENANCE]
        notes.append(maintenance_words.window(status["maintenance"]))
    if not provider["parent_provider_uuid"]:
        notes += [f"{key} {tree[key]}" for key in ("pool", "domain") if tree[key]]
    if status["waiting"]:
        notes.append(f"waiting: {status['waiting']}")
    return printable(provider["name"] + (f"  ({', '.join(notes)})" if notes else ""))


def _bar(inventory: Mapping[str, int], glyphs: Glyphs) -> str:
    """Return a usage bar. It is full only if none is free, and empty only if none is used."""
    if not inventory["free"]:
        return glyphs.used * _BAR_WIDTH
    taken = inventory["used"] + inventory["booked"]
    filled = taken and max(taken * _BAR_WIDTH // inventory["capacity"], 1)
    return glyphs.used * filled + glyphs.free * (_BAR_WIDTH - filled)
