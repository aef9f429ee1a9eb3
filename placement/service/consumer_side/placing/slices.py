"""A reservation's copies in slices, each of which is a run of their numbers."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from placement.engine.schedule.ranking import RankedPlan
from placement.model.holdings.reservations import CopyKey
from placement.model.requests.scheduling import Slice
from placement.model.search.domain_rules import DomainRules


def in_whole_slices(keys: Collection[CopyKey], rule: Slice) -> list[CopyKey]:
    """Return those of the copies of whose slices they are all, in order."""
    sizes = Counter(number // rule.size for _, number in keys)
    return sorted(key for key in keys if sizes[key[1] // rule.size] == rule.size)


def slices_of(keys: Iterable[CopyKey], rule: Slice) -> list[CopyKey]:
    """Return all the copies of the slices that these are in, in order."""
    firsts = sorted({(uuid, number - number % rule.size) for uuid, number in keys})
    return [(uuid, first + each) for uuid, first in firsts for each in range(rule.size)]


def mates_of(
    keys: Iterable[CopyKey], hosts: Mapping[CopyKey, int], rule: Slice
) -> dict[CopyKey, int]:
    """Return for each copy one of the `hosts`, of other copies, that has part of its slice."""
    by_slice = {number // rule.size: root_id for (_, number), root_id in hosts.items()}
    return {key: by_slice[number] for key in keys if (number := key[1] // rule.size) in by_slice}


def matched(
    keys: Sequence[CopyKey],
    plans: Sequence[RankedPlan],
    mates: Mapping[CopyKey, int],
    rules: DomainRules | None,
) -> list[CopyKey]:
    """Return the copy that each plan is for. Plans for a part of a new slice are for none."""
    if not (rules and rules.is_sliced):
        return sorted(keys[: len(plans)])
    if not mates:
        return sorted(keys)[: len(plans) - len(plans) % rules.step]
    waiting = defaultdict(list)
    for key, root_id in mates.items():
        waiting[rules.domains.number_of(root_id, rules.slices)].append(key)
    return [waiting[rules.domains.number_of(e.rank.root_id, rules.slices)].pop(0) for e in plans]
