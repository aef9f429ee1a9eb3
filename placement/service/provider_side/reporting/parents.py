"""Where each provider of a report is to lie, and which PCIe switches are then needless.

A provider's *home* is the nearest provider above it that is no switch: a NUMA node or the root.
It changes homes only when the hardware has. Within its home it follows the reported switches,
unless others have put it beneath a provider of their own.
"""

import itertools
from collections.abc import Iterator, Sequence

from placement.service.provider_side.reporting.matching import Pair
from placement.service.provider_side.reporting.stored import Stored


class Parents:
    """The parents that follow from one report and the stored tree."""

    def __init__(self, pairs: Sequence[Pair], tree: Sequence[Stored]) -> None:
        self._stored = {each.name: each.parent for each in tree}
        self._by_reported_name = {pair.reported_name: pair for pair in pairs if pair.reported_name}
        self._switches = {pair.old.name for pair in pairs if pair.is_switch}
        self._homes = {each.old.name for each in self._by_reported_name.values()} - self._switches
        reported = {pair.old.name for pair in pairs if pair.new.parent}
        self._unreported = self._switches - reported
        # A switch that is no longer reported keeps its devices while anything else needs it, such
        # as a device that has fallen off the bus, or an operator who has disabled it.
        self._kept = {
            name
            for each in tree
            if each.name not in reported and not (each.name in self._switches and _is_bare(each))
            for name in (each.name, *self._run_of_unreported(each.name))
        }.intersection(self._unreported)

    def home(self, pair: Pair) -> str | None:
        """Return the reported name of a provider's home, which its record keeps."""
        if pair.new.parent is None:
            return pair.base.parent
        parent = self._by_reported_name[pair.new.parent]
        return self.home(parent) if parent.is_switch else pair.new.parent

    def of(self, pair: Pair) -> str | None:
        """Return the stored name of the parent that a provider is to have."""
        if not (pair.new.parent and (home := self.home(pair))):
            return pair.old.parent
        wanted = self._by_reported_name[pair.new.parent].old.name
        above = [each for each in self._above(pair.old.name) if each not in self._kept]
        stored_home = next((each for each in above if each in self._homes), None)
        if stored_home == self._by_reported_name[home].old.name:
            between = above[: above.index(stored_home)]
            stays = above[0] == wanted or not self._switches.issuperset(between)
        else:
            stays = bool(pair.old.record) and home == pair.base.parent  # someone has moved it
        return pair.old.parent if stays else wanted

    def needless(self, targets: Sequence[Stored]) -> list[Stored]:
        """Return the new or unreported switches that would have nothing, the innermost first."""
        left, found = list(targets), list[Stored]()
        while empty := [
            each
            for each in left
            if each.name in (self._unreported if each.id else self._switches)
            and _is_bare(each)
            and all(other.parent != each.name for other in left)
        ]:
            left, found = [each for each in left if each not in empty], found + empty
        return found

    def _above(self, name: str) -> Iterator[str]:
        while parent := self._stored.get(name):
            yield (name := parent)

    def _run_of_unreported(self, name: str) -> Iterator[str]:
        return itertools.takewhile(self._unreported.__contains__, self._above(name))


def _is_bare(switch: Stored) -> bool:
    """Return True if nothing is set on a switch that bears on what is offered."""
    contents = switch.inventories, switch.traits, switch.aggregates, switch.cpus.cores
    return switch.enabled and not switch.reporter and not any(contents)
