"""Provider trees as text. Plain strings, since a table library needs seconds for a large fleet."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from placement.cli.lookup import Tree
from placement.cli.terminal import printable

_BAR_WIDTH = 10


class Pen(NamedTuple):
    branch: str
    last_branch: str
    trunk: str
    used: str
    free: str


UNICODE = Pen("├─ ", "└─ ", "│  ", "█", "░")
ASCII = Pen("|- ", "`- ", "|  ", "#", ".")


def state(status: Mapping[str, Any]) -> str:
    """One word. `withheld` is a provider below one that is disabled or down."""
    if not status["enabled"]:
        return "disabled"
    return "withheld" if status["withheld_by"] and status["state"] != "down" else status["state"]


def free(fill: Mapping[str, int]) -> int:
    """An inventory may have shrunk below what is allocated."""
    return max(fill["capacity"] - fill["used"], 0)


def lines(tree: Tree, pen: Pen) -> Iterator[str]:
    children = defaultdict(list)
    for provider in tree["providers"]:
        children[provider["parent_provider_uuid"]].append(provider)
    width = max((len(name) for p in tree["providers"] for name in p["inventories"]), default=0)

    def draw(provider: Mapping[str, Any], lead: str, indent: str) -> Iterator[str]:
        below = children[provider["uuid"]]
        yield lead + _heading(provider, None if lead else tree["pool"])
        margin = indent + (pen.trunk if below else "   ")
        for name, fill in sorted(provider["inventories"].items()):
            amounts = f"{free(fill)} free of {fill['capacity']}"
            yield f"{margin}{name:<{width}} {_bar(fill, pen)} {amounts}"
        if provider["traits"]:
            yield f"{margin}traits: {', '.join(provider['traits'])}"
        for child in below[:-1]:
            yield from draw(child, indent + pen.branch, indent + pen.trunk)
        if below:
            yield from draw(below[-1], indent + pen.last_branch, indent + "   ")

    return draw(tree["providers"][0], "", "")


def _heading(provider: Mapping[str, Any], pool: str | None) -> str:
    status = provider["status"]
    word = state(status)
    notes = [] if word == "unmonitored" and provider["parent_provider_uuid"] else [word]
    if status["reason"]:
        notes = [f"{word}: {status['reason']}"]
    if pool:
        notes.append(f"pool {pool}")
    if status["waiting"]:
        notes.append(f"waiting: {status['waiting']}")
    return printable(provider["name"] + (f"  ({', '.join(notes)})" if notes else ""))


def _bar(fill: Mapping[str, int], pen: Pen) -> str:
    """Full only if nothing is free, and empty only if nothing is used."""
    if not free(fill):
        return pen.used * _BAR_WIDTH
    cells = fill["used"] and max(fill["used"] * _BAR_WIDTH // fill["capacity"], 1)
    return pen.used * cells + pen.free * (_BAR_WIDTH - cells)
