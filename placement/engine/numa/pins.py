"""Choosing which inventories a group must draw on, so that it gets its required traits."""

from collections.abc import Callable, Iterator, Sequence

from placement.engine.backtracking import assignments
from placement.engine.budget import Budget
from placement.engine.numa.hosts import Source
from placement.engine.numa.parts import Layout, Part

Pin = tuple[Part, Source]
Need = tuple[Part, list[Source]]  # the part must draw on one of these


def cover(
    needs: Sequence[Need], share: Callable[[list[Pin]], Layout | None], budget: Budget
) -> Layout | None:
    """`share` gives a layout in which each pin's part draws on its source, if there is one."""
    if not _are_enough(needs):
        return None
    needs = sorted(needs, key=lambda need: len(need[1]))

    def first_pins(are_good: Callable[[list[Pin]], object]) -> list[Pin] | None:
        def options(chosen: list[Pin]) -> Iterator[Pin]:
            part, holders = needs[len(chosen)]
            budget.spend(len(chosen) + len(holders))
            pins = list(dict.fromkeys(chosen))
            if serving := [pin for pin in pins if pin[0] is part and pin[1] in holders]:
                yield serving[0]
                return
            for source in holders:
                budget.spend(len(pins) + 2)
                if _leave_room(more := [*pins, (part, source)]) and are_good(more):
                    yield part, source

        found = next(assignments(len(needs), options), None)
        return found and list(dict.fromkeys(found))

    # Whether the pins alone fit is quick to see, and mostly settles it.
    if not (pins := first_pins(bool)):
        return None
    if layout := share(pins):
        return layout
    return share(pins) if (pins := first_pins(share)) else None


def _are_enough(needs: Sequence[Need]) -> bool:
    """Twelve parts cannot each draw on one of ten slots."""
    drawing: dict[frozenset[Source], set[Part]] = {}
    for part, holders in needs:
        drawing.setdefault(frozenset(holders), set()).add(part)
    return all(
        len(parts) <= sum(source.free // source.sizes.start for source in holders)
        for holders, parts in drawing.items()
    )


def _leave_room(pins: Sequence[Pin]) -> bool:
    """The last pin, with the others of its source and the others of its part's class."""
    part, source = pins[-1]
    name = source.resource_class
    taken = source.sizes.start * sum(other is source for _, other in pins)
    given = sum(s.sizes.start for p, s in pins if p is part and s.resource_class == name)
    return taken <= source.free and given <= dict(part.group.resources)[name]
