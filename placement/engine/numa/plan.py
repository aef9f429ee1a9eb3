"""The best way to put one or more consumers on one host.

Meeting as many preferred traits as may be, by requiring some of them and trying again.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from placement.engine.budget import Budget, Spare
from placement.engine.numa.alignment import Aligner
from placement.engine.numa.fit import usable_inventories
from placement.engine.numa.host import Host
from placement.engine.numa.layout import Layout, Leftover, Part, numa_nodes_of, width_of
from placement.engine.numa.splits import Split
from placement.model.queries import Group
from placement.model.scheduling import TopologyPolicy
from placement.model.trees import ProviderNode


@dataclass(frozen=True, slots=True)
class Plan:
    """What one consumer takes."""

    root: ProviderNode
    splits: dict[str, Split]  # by group
    preferred_met: list[str]  # once for each group that has it
    numa_nodes: dict[str, list[ProviderNode]]  # by group

    @property
    def width(self) -> int:
        return sum(max(1, len(numa_nodes)) for numa_nodes in self.numa_nodes.values())


def plan(
    host: Host, groups: Mapping[str, Group], policy: TopologyPolicy, budget: Budget, count: int = 1
) -> list[Plan] | None:
    """A plan for each of `count` consumers: the most preferred traits, then the fewest cells."""
    aligner = Aligner(host, groups, policy, budget)
    parts = aligner.parts(count)
    layout = aligner.align(parts, budget)
    if not layout:
        return None
    if any(group.preferred for group in groups.values()):
        layout = improve(host, aligner, {part: layout[part] for part in parts})
    starts = range(0, len(parts), len(groups))
    return [_plan(host, parts[start : start + len(groups)], layout) for start in starts]


def _plan(host: Host, parts: Sequence[Part], layout: Layout) -> Plan:
    splits = {part.name: layout[part] for part in parts}
    met = [trait for part in parts for trait in met_by(part, layout[part])]
    numa_nodes = {
        name: sorted(numa_nodes_of([split]), key=lambda numa_node: numa_node.id)
        if host.has_numa
        else [host.root]
        for name, split in splits.items()
    }
    return Plan(host.root, splits, met, numa_nodes)


_FEW_WISHES = 6  # up to here, every combination is tried
_STEPS_FOR_A_TRY, _STEPS_FOR_ALL_TRIES = 10_000, 200_000
_Wish = tuple[Part, str]


def met_by(part: Part, split: Split) -> list[str]:
    return sorted(
        {t for inventory in split for t in part.group.preferred & inventory.provider.traits}
    )


def improve(host: Host, aligner: Aligner, plain: Layout) -> Layout:
    """`plain` heeds no preference. A preference only orders, so it never ends the budget."""
    wishes = _wishes(host, plain)
    if len(_met(plain)) == len(wishes):
        return plain
    search = _Search(host, aligner, plain)
    with Spare(_STEPS_FOR_ALL_TRIES) as steps:
        if len(wishes) <= _FEW_WISHES:
            search.every_combination(wishes, steps)
        else:
            search.one_by_one(wishes, steps)
    if len(wishes) > _FEW_WISHES:
        search.narrow()
    return search.best


class _Search:
    def __init__(self, host: Host, aligner: Aligner, plain: Layout) -> None:
        self._host, self._aligner, self.best = host, aligner, plain
        self._fits_alone: dict[object, bool] = {}

    def every_combination(self, wishes: Sequence[_Wish], steps: Budget) -> None:
        for size in range(len(wishes), len(_met(self.best)), -1):
            for some in itertools.combinations(wishes, size):
                self._grant(some, steps)
            if len(_met(self.best)) >= size:
                return

    def one_by_one(self, wishes: Sequence[_Wish], steps: Budget) -> None:
        """In runs that double while they are granted, and halve when they are not."""
        granted: list[_Wish] = []
        likely = dict.fromkeys(self._in_turn(wishes, steps) if len(self.best) > 1 else wishes)
        waiting, run = list(likely | dict.fromkeys(wishes)), max(1, len(likely))
        while waiting:
            if self._grant([*granted, *waiting[:run]], steps, narrow=False):
                granted, waiting, run = granted + waiting[:run], waiting[run:], 2 * run
            elif min(run, len(waiting)) > 1:
                run = 1
            else:
                # What one part is refused, so is its equal.
                asked = _asked(self.best, granted)
                refused = asked[waiting[0][0]].group, waiting[0][1]
                waiting = [(p, trait) for p, trait in waiting if (asked[p].group, trait) != refused]

    def narrow(self) -> None:
        with Spare(_STEPS_FOR_ALL_TRIES) as steps:
            self._try(_asked(self.best, _met(self.best)), steps)

    def _in_turn(self, wishes: Sequence[_Wish], steps: Budget) -> list[_Wish]:
        """Those granted if each part helps itself to what the earlier ones have left."""
        left, granted = Leftover(self._host), []
        aligner = self._aligner.on(left.host)
        for part, own in itertools.groupby(wishes, lambda wish: wish[0]):
            left.turn_to(part.owner)
            kept, taken = list[_Wish](), None
            for wish in own:
                if layout := _align(aligner, _asked([part], [*kept, wish]), steps, narrow=False):
                    kept, taken = [*kept, wish], layout
            left.take(taken or {})
            granted += kept
        return granted

    def _grant(self, wishes: Iterable[_Wish], steps: Budget, *, narrow: bool = True) -> bool:
        asked = _asked(self.best, wishes)
        steps.spend(len(asked))
        is_possible = (narrow and len(asked) == 1) or self._could_be(asked, steps)
        return is_possible and self._try(asked, steps, narrow=narrow)

    def _could_be(self, asked: dict[Part, Part], steps: Budget) -> bool:
        """Each part alone, which is much quicker than all together."""
        for part, stricter in asked.items():
            key = part.group, stricter.group
            if key not in self._fits_alone and part.group != stricter.group:
                self._fits_alone[key] = self._try({part: stricter}, steps, narrow=False)
            if not self._fits_alone.get(key, True):
                return False
        return True

    def _try(self, asked: dict[Part, Part], steps: Budget, *, narrow: bool = True) -> bool:
        """`asked` gives each part's stricter form. A better layout of them all is kept."""
        layout = _align(self._aligner, asked, steps, narrow=narrow)
        if layout and len(layout) == len(self.best):
            self.best = min(self.best, layout, key=_rank)
        return bool(layout)


def _align(
    aligner: Aligner, asked: dict[Part, Part], steps: Budget, *, narrow: bool
) -> Layout | None:
    """None also if it is too hard to tell."""
    layout = None
    with Spare(_STEPS_FOR_A_TRY + 2000 * len(asked)) as own:
        layout = aligner.align(list(asked.values()), own, narrow=narrow)
    steps.spend(own.spent)
    return layout and {part: layout[stricter] for part, stricter in asked.items()}


def _wishes(host: Host, parts: Iterable[Part]) -> list[_Wish]:
    """Those that some provider could meet. First come the traits found with most others."""
    by_group = {}
    for group in {part.group for part in parts if part.group.preferred}:
        by_numa_node: dict[object, set[str]] = defaultdict(set)
        inventories = list(itertools.chain(*usable_inventories(host, group, None).values()))
        for inventory in inventories:
            by_numa_node[inventory.numa_node] |= group.preferred & inventory.provider.traits
        inventories.sort(
            key=lambda s: (
                -len(group.preferred & s.provider.traits),
                -len(by_numa_node[s.numa_node]),
            )
        )
        traits = (
            trait for s in inventories for trait in sorted(group.preferred & s.provider.traits)
        )
        by_group[group] = list(dict.fromkeys(traits))
    return [(part, trait) for part in parts for trait in by_group.get(part.group, ())]


def _asked(parts: Iterable[Part], wishes: Iterable[_Wish]) -> dict[Part, Part]:
    traits = defaultdict(list)
    for part, trait in wishes:
        traits[part].append(trait)
    return {p: Part(p.owner, p.name, p.group.requiring(sorted(traits[p]))) for p in parts}


def _met(layout: Layout) -> list[_Wish]:
    return [(part, trait) for part, split in layout.items() for trait in met_by(part, split)]


def _rank(layout: Layout) -> tuple[int, int]:
    return -len(_met(layout)), sum(width_of([split]) for split in layout.values())
