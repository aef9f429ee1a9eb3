"""Provider trees as text, in plain strings since a table library takes seconds on a large fleet."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from placement.cli.lookup import Tree
from placement.cli.terminal import printable
from placement.model.states import MISSING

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


def state(status: Mapping[str, Any]) -> str:
    """Return a status as one word. `withheld` means below a provider that is not on offer."""
    if status["state"] == MISSING:
        return MISSING
    if not status["enabled"]:
        return "disabled"
    return "withheld" if status["withheld_by"] and status["state"] != "down" else status["state"]


def free(inventory: Mapping[str, int]) -> int:
    """Return the free amount, or 0 if the inventory has shrunk below what is allocated."""
    return max(inventory["capacity"] - _taken(inventory), 0)


def _taken(inventory: Mapping[str, int]) -> int:
    return inventory["used"] + inventory["booked"]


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
            amounts = f"{free(inventory)} free of {inventory['capacity']}"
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
    word = state(status)
    notes = [] if word == "unmonitored" and provider["parent_provider_uuid"] else [word]
    if word == MISSING and not status["enabled"]:
        notes.append("disabled")
    if status["reason"]:
        notes = [f"{', '.join(notes) or word}: {status['reason']}"]
    if pool:
        notes.append(f"pool {pool}")
    if status["waiting"]:
        notes.append(f"waiting: {status['waiting']}")
    return printable(provider["name"] + (f"  ({', '.join(notes)})" if notes else ""))


def _bar(inventory: Mapping[str, int], glyphs: Glyphs) -> str:
    """Return a usage bar. It is full only if none is free, and empty only if none is used."""
    if not free(inventory):
        return glyphs.used * _BAR_WIDTH
    filled = _taken(inventory) and max(_taken(inventory) * _BAR_WIDTH // inventory["capacity"], 1)
    return glyphs.used * filled + glyphs.free * (_BAR_WIDTH - filled)
