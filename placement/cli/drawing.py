"""Provider trees as text, in plain strings since a table library takes seconds on a large fleet."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from placement.cli import maintenance_words
from placement.cli.lookup import Tree
from placement.cli.terminal import printable
from placement.model.fleet.states import MISSING, Outage

_BAR_WIDTH = 10


class Glyphs(NamedTuple):
    """The characters that draw a tree's branches and its usage bars."""

    branch: str
    last_branch: str
    trunk: str
    used: str
    free: str


UNICODE = Glyphs("├─ ", "└─ ", "│  ", "█", "░")
ASCII = Glyphs("|- ", "`- ", "|  ", "#", ".")


def lines(tree: Tree, glyphs: Glyphs) -> Iterator[str]:
    """Return the lines that draw one tree, with each provider's state, usage and traits."""
    children = defaultdict(list)
    for provider in tree["providers"]:
        children[provider["parent_provider_uuid"]].append(provider)
    width = max((len(name) for p in tree["providers"] for name in p["inventories"]), default=0)

    def draw(provider: Mapping[str, Any], lead: str, indent: str) -> Iterator[str]:
        below = children[provider["uuid"]]
        yield lead + _heading(provider, None if lead else tree["pool"])
        margin = indent + (glyphs.trunk if below else "   ")
        for name, inventory in sorted(provider["inventories"].items()):
            amounts = f"{inventory['free']} free of {inventory['capacity']}"
            amounts += f", {inventory['booked']} booked" if inventory["booked"] else ""
            yield f"{margin}{name:<{width}} {_bar(inventory, glyphs)} {amounts}"
        if provider["traits"]:
            yield f"{margin}traits: {', '.join(provider['traits'])}"
        for child in below[:-1]:
            yield from draw(child, indent + glyphs.branch, indent + glyphs.trunk)
        if below:
            yield from draw(below[-1], indent + glyphs.last_branch, indent + "   ")

    return draw(tree["providers"][0], "", "")


def _heading(provider: Mapping[str, Any], pool: str | None) -> str:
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
    if pool:
        notes.append(f"pool {pool}")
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
