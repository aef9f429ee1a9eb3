"""Which of the exports that may be one space are offered. It reads and writes no database."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from placement.model.descriptions.export_likeness import (
    OVERLAPPING,
    KnownExport,
    Likeness,
    likeness,
)

Links = dict[str, dict[str, Likeness]]  # how each export is related to each other, by uuids
_UNLINKED = (Likeness.DIFFERENT, Likeness.UNRELATED)


@dataclass(slots=True)
class Offer:
    """What follows for one export. All others are given by their uuids."""

    held_back_by: list[str] = field(default_factory=list)
    is_joined: bool = False  # its hosts may use the one export that holds it back
    stands_for: list[str] = field(default_factory=list)  # whose claims may lie in its space
    quotas: list[str] = field(default_factory=list)  # offered folders that take a part of it
    pooled_with: list[str] = field(default_factory=list)  # offered ones that share its disks


def links_around(seeds: Iterable[str], known: Mapping[str, KnownExport]) -> Links:
    """Return the links of the seeds and of all that they lead to: their connected components."""
    links: Links = {}
    pending = set(seeds)
    while pending:
        own = pending.pop()
        found = {uuid: likeness(known[own], each) for uuid, each in known.items() if uuid != own}
        links[own] = {u: how for u, how in found.items() if how not in _UNLINKED}
        # What was last held back by this one, or it by, has to be decided again.
        former = (uuid for uuid in found if own in known[uuid].record.held_back_by)
        nearby = {*links[own], *former, *known[own].record.held_back_by}
        pending |= (nearby & known.keys()) - links.keys()
    return links


def decide(
    links: Links, known: Mapping[str, KnownExport], mounted: Sequence[str]
) -> dict[str, Offer]:
    """Return what follows for each linked export. `mounted` has the preferred ones first.

    No two that may be one are both offered. It is the greedy independent set that takes the lowest
    degree first, so that one mount that may be any of several does not hold all of those back.
    """
    overlaps = _overlaps(links, known)
    offered: set[str] = set()
    for uuid in sorted(mounted, key=lambda each: len(overlaps[each])):
        if offered.isdisjoint(overlaps[uuid]):
            offered.add(uuid)
    offers = {uuid: Offer() for uuid in links}
    for uuid in sorted(links.keys() - offered):
        holders = sorted(offered.intersection(overlaps[uuid]))
        offers[uuid].held_back_by = holders
        offers[uuid].is_joined = [overlaps[uuid][each] for each in holders] == [Likeness.SAME]
        around = (each for each in links[uuid] if known[each].size > known[uuid].size)
        for each in holders or offered & {*around, *_pooled(uuid, links)}:
            offers[each].stands_for.append(uuid)
    for uuid in offered:
        folders = _folders(uuid, links, known) & offered
        deeper = {each for folder in folders for each in _folders(folder, links, known)}
        offers[uuid].quotas = sorted(folders - deeper)
        offers[uuid].pooled_with = sorted(_pooled(uuid, links) & offered)
    return offers


def _pooled(own: str, links: Links) -> set[str]:
    return {uuid for uuid, how in links[own].items() if how is Likeness.POOLED}


def _overlaps(links: Links, known: Mapping[str, KnownExport]) -> Links:
    """Return the links between those that may be one, with those that follow by transitivity."""
    found = {
        own: {uuid: how for uuid, how in others.items() if how in OVERLAPPING}
        for own, others in links.items()
    }
    direct = {own: set(others) for own, others in found.items()}
    for own in links:
        same = closure(own, lambda u: (o for o, how in links[u].items() if how is Likeness.SAME))
        for other in set().union(*(direct[each] for each in same)) - direct[own] - {own}:
            if likeness(known[own], known[other]) is Likeness.UNRELATED:
                how = Likeness.SAME if other in same else Likeness.MAYBE
                found[own][other] = found[other][own] = how
    return found


def closure(start: str, step: Callable[[str], Iterable[str]]) -> set[str]:
    """Return `start` with all that repeated steps lead to."""
    found = new = {start}
    while new := {each for uuid in new for each in step(uuid)} - found:
        found = found | new
    return found


def _folders(outer: str, links: Links, known: Mapping[str, KnownExport]) -> set[str]:
    """Return the folders with a quota that lie in an export."""
    quotas = (uuid for uuid, how in links[outer].items() if how is Likeness.QUOTA)
    return {uuid for uuid in quotas if known[uuid].size < known[outer].size}
