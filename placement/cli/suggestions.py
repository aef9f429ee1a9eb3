"""Suggesting the name that a mistyped one may have been meant for."""

import contextlib
import heapq
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from placement.model import maintenance
from placement.model.descriptions import hostlists
from placement.model.descriptions.topology import Topology, lineage
from placement.model.errors import PlacementError
from placement.model.names import MAX_NAME_LENGTH

if TYPE_CHECKING:
    from placement.client import Client

_LEAST_RATIO = 0.7
_SHORTEST_PART = 3
_MOST_NAMED = 3
_MOST_COMPARED = 500
# For each kind of name that the service may call unknown, a way to list those that it knows.
_KNOWN: dict[str, Callable[["Client"], Iterable[str]]] = {
    "resource class": lambda client: client.list_classes(),
    "trait": lambda client: client.list_traits(),
    "pool": lambda client: (each["name"] for each in client.list_pools()),
    maintenance.KIND: lambda client: (each["name"] for each in client.list_maintenance()),
    "resource provider": lambda client: (each["name"] for each in client.list_providers()),
    "host": lambda client: (each["name"] for each in client.tree_summaries()),
    "level": lambda client: client.get_topology()["levels"],
    "domain": lambda client: {
        name
        for lowest in Topology.of_fields(client.get_topology()).domains
        for name in lineage(lowest.name)
    },
}


def closest(word: str, known: Iterable[str]) -> list[str]:
    """Return the names that are most like `word`: none, one, or a few that are equally so."""
    word, names = word[:MAX_NAME_LENGTH].lower(), sorted(known)
    if same := [name for name in names if hostlists.is_similar(word, name)]:
        return same[:_MOST_NAMED]
    matcher = SequenceMatcher(b=word)

    def ratio(name: str, measure: Callable[[], float]) -> float:
        matcher.set_seq1(name.lower())
        return measure()

    # The cheap upper bound first, since a fleet may have a great many names.
    likely = heapq.nlargest(_MOST_COMPARED, names, lambda name: ratio(name, matcher.quick_ratio))
    ratios = {name: ratio(name, matcher.ratio) for name in likely}
    if (best := max(ratios.values(), default=0)) >= _LEAST_RATIO:
        return sorted(name for name in likely if ratios[name] == best)[:_MOST_NAMED]
    containing = [name for name in names if len(word) >= _SHORTEST_PART and word in name.lower()]
    return sorted(containing, key=len)[:_MOST_NAMED]


def did_you_mean(words: Iterable[str], known: Iterable[str]) -> str:
    """Return a question to append to an error about unknown `words`, or "" if nothing is close."""
    names = list(known)
    guesses = (" or ".join(closest(word, names)) for word in sorted(words)[:_MOST_NAMED])
    meant = ", and ".join(dict.fromkeys(filter(None, guesses)))
    return f" Did you mean {meant}?" if meant else ""


def for_refusal(client: "Client", error: BaseException | None) -> str:
    """Return `did_you_mean` for the names that an error, or its cause, says are unknown."""
    while isinstance(error, PlacementError):
        if error.unknown and (known := _KNOWN.get(error.unknown["kind"])):
            with contextlib.suppress(PlacementError):  # the token may not be allowed to list them
                return did_you_mean(error.unknown["names"], known(client))
        error = error.__cause__
    return ""
