"""Pages of the trees that can serve a query, each about as large as the answer still needs.

The share of the trees that earlier pages have picked, and the share of those that have given a
candidate, set the size of the next.
"""

import functools
import random
from collections.abc import Callable, Collection

from placement.db.search.picking import leads
from placement.db.search.picking.leads import Lead
from placement.db.search.picking.picker import Picker, Picks
from placement.db.search.picking.ranges import END, SHORT, Range
from placement.model.search.trees import Tree

Page = dict[int, Tree]

_SPARE = 4  # trees, since a few that are picked give nothing
_LARGEST_PAGE, _WIDEST_RANGE = 5000, 40_000
_GROWTH = 8  # how many times as large as all earlier pages a page may be
_FEW = 5  # fewer than one of this many trees
_SAMPLE = 250  # trees, which are judged before their picks may count as few


def first_range(wanted: int) -> Range:
    """Return the range to begin with, for a query that wants so many candidates."""
    most = min(wanted + _SPARE, _LARGEST_PAGE)
    # A short range ends once it has enough, so its width costs little.
    return Range(0, max(most, SHORT), most)


class Pager:
    """Passes pages to `take` until `missing`, which counts the candidates still wanted, is 0."""

    def __init__(
        self, picker: Picker, take: Callable[[Page], None], missing: Callable[[], int]
    ) -> None:
        self._picker, self._take, self._missing, self._wanted = picker, take, missing, missing()
        self._judged = self._picked = 0

    def in_order(self) -> None:
        """Go through the whole fleet, by the roots' ids."""
        if not self._wanted:
            return
        picker, wanted = self._picker, first_range(self._wanted)
        picks = picker.first or picker.in_range(wanted)
        while True:
            page, after, ahead = self._load(picks, wanted.width), picks.last, None
            if after != END and self._should_ask_ahead(len(page)):
                wanted = self._next_range(after, len(page))
                ahead = picker.in_range(wanted, functools.partial(self._take, page))
            else:
                self._take(page)
            if after == END or not self._missing():
                return
            if self._missing() == self._wanted:
                picker.require_snapshot()  # since the answer may be empty
            if ahead:
                picks = ahead
            elif self._has_picked_few() and (lead := self._lead(after, self._judged)):
                self._following(lead, after)
                return
            else:
                picks = picker.in_range(wanted := self._next_range(after))

    def among(self, root_ids: Collection[int] | None, *, shuffled: bool) -> None:
        """Go through these trees or all, by their ids or in a random order."""
        picker = self._picker
        if not self._wanted:
            return
        if (only := picker.only_root) is not None:
            root_ids = [only] if root_ids is None or only in root_ids else []
        left = Lead().root_ids(picker.connection) if root_ids is None else sorted(root_ids)
        sample_end = max(left[:_SAMPLE], default=0)
        while left and self._missing():
            if sample_end and self._has_picked_few():
                if lead := self._lead(sample_end, _SAMPLE):
                    left = sorted(set(left).intersection(lead.root_ids(picker.connection)))
                    self._judged = self._picked
                sample_end = 0
                continue
            width = min(self._next_range(0).width, len(left))
            if shuffled:
                _shuffle_front(left, width)
            some, left = left[:width], left[width:]
            self._take(self._load(picker.among(some), width))

    def _following(self, lead: Lead, after: int) -> None:
        """Go through the trees after an id that a lead gives."""
        self._judged = self._picked
        while self._missing():
            width = self._next_range(after).width
            if some := lead.root_ids(self._picker.connection, after, most=width):
                self._take(self._load(self._picker.among(some), width))
            if len(some) < width:
                return
            after = some[-1]

    def _should_ask_ahead(self, unsearched: int) -> bool:
        """Return whether the database should find the next page while a large one is searched."""
        can_overlap = self._picker.connection.dialect.name == "postgresql" and unsearched > SHORT
        needed = self._picks_for(self._missing(), unsearched)
        return can_overlap and needed > 0 and not self._has_picked_few()

    def _picks_for(self, candidates: int, unsearched: int) -> int:
        """Return how many more trees must be picked, if they give as many as the earlier ones."""
        searched, found = self._picked - unsearched, self._wanted - self._missing()
        return candidates * (searched + 1) // (found + 1) - unsearched

    def _has_picked_few(self) -> bool:
        return self._judged >= max(_SAMPLE, _FEW * self._picked)

    def _lead(self, last: int, trees: int) -> Lead | None:
        """Return a lead that leaves few of the trees up to an id, which are about so many."""
        picker = self._picker
        return leads.best(picker.connection, picker.shape, picker.shared, last, trees // _FEW)

    def _next_range(self, after: int, unsearched: int = 0) -> Range:
        judged, picked, missing = self._judged, self._picked, self._missing()
        first = first_range(missing)
        if not judged:
            return first._replace(after=after)
        expected = self._picks_for(_with_margin(missing), unsearched)
        most = max(_SPARE, min(expected, _LARGEST_PAGE, max(first.most, _GROWTH * picked)))
        expected = _with_margin(most) * (judged + 1) // (picked + 1)
        return Range(after, max(most, min(expected, _WIDEST_RANGE, _GROWTH * judged)), most)

    def _load(self, picks: Picks, judged: int) -> Page:
        self._judged += judged
        self._picked += len(picks.revisions)
        return self._picker.load(picks)


def _with_margin(count: int) -> int:
    """Return a little more, since a few trees too many cost less than another statement."""
    return count + count // 32 + _SPARE


def _shuffle_front(items: list[int], count: int) -> None:
    """Put a random sample of so many items first (a partial Fisher-Yates shuffle)."""
    for at in range(count):
        other = random.randrange(at, len(items))
        items[at], items[other] = items[other], items[at]
