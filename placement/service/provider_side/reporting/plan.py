"""Planning what a report changes. It reads and writes no database.

Hardware that is gone is withdrawn at once. Hardware in a new form is held back for as long as a
consumer has it in the old one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from placement.model import hardware
from placement.model.applying import Cpus
from placement.model.cpus import PCPU, VCPU, format_cpu_list
from placement.model.errors import listed
from placement.model.providers import Inventory
from placement.model.reports import Report, ReportOutcome, Stage
from placement.service.provider_side.reporting import cpu_changes, inventory_merge
from placement.service.provider_side.reporting.matching import Pair, pair_up
from placement.service.provider_side.reporting.stored import Stored


@dataclass(slots=True)
class Plan:
    """Each provider that changes, as it is and as it is to be, with parents first."""

    steps: list[tuple[Stored, Stored]] = field(default_factory=list)
    outcome: ReportOutcome = field(default_factory=ReportOutcome)


def make_plan(report: Report, tree: Sequence[Stored]) -> Plan:
    """Return the plan that takes a stored tree as close to the report as its allocations allow."""
    pairs, others = pair_up(report, tree)
    warnings: list[str] = []
    if foreign := {cpu for each in others for cpu in each.cpus.ids}:
        pairs = [_without_cpus(pair, foreign, warnings) for pair in pairs]
    pairs, waiting = cpu_changes.settle(pairs, report.policy_error)
    waits = [waiting] if waiting else []
    for resource_class in (VCPU, hardware.MEMORY_MB):
        pairs = _hold_back_growth(pairs, resource_class, waits)
    pairs = _hold_back_new_forms(pairs, waits)

    names = {pair.reported_name: pair.old.name for pair in pairs if pair.reported_name}
    parents = {each.name: each.parent for each in tree}
    targets = [_target(pair, _parent(pair, names, parents)) for pair in pairs]
    overdrawn = [line for target in targets for line in _overdrawn(target)]
    warnings += (line for target in targets for line in _not_offered(target))
    return Plan(
        [(pair.old, new) for pair, new in zip(pairs, targets, strict=True) if new != pair.old],
        ReportOutcome(
            warnings=[*waits, *overdrawn, *warnings],
            waiting=next(iter(waits), None),
            is_settled=not overdrawn and all(each == report.policy_error for each in waits),
        ),
    )


def _without_cpus(pair: Pair, foreign: set[int], warnings: list[str]) -> Pair:
    """Return the pair without the CPUs whose ids someone else's provider lists."""
    cpus = pair.new.cpus
    if not (twice := cpus.ids & foreign):
        return pair
    warnings.append(
        f"CPUs {format_cpu_list(twice)} are left out of {pair.old.name}: another provider has them."
    )
    rest = Cpus.of_cores((set(core) - twice for core in cpus.cores), cpus.reserved - twice)
    amounts = {
        name: Inventory(len(rest.ids), len(rest.reserved)) if name in (PCPU, VCPU) else each
        for name, each in pair.new.inventories.items()
        if rest.cores or name not in (PCPU, VCPU)
    }
    return replace(pair, new=replace(pair.new, inventories=amounts, cpus=rest))


def _hold_back_growth(pairs: list[Pair], resource_class: str, waits: list[str]) -> list[Pair]:
    """Return the pairs with no growth of a class, if a provider has less than consumers hold.

    What that provider has lost may be what another has gained, as when NUMA nodes are merged.
    """

    def is_short(pair: Pair) -> bool:
        ratio = pair.old.inventories[resource_class].allocation_ratio
        return pair.old.used[resource_class] > pair.total(resource_class) * max(ratio, 1)

    short = [pair.old.name for pair in pairs if resource_class in pair.old.used and is_short(pair)]
    limits = [pair.old.offered_total(resource_class) for pair in pairs]
    if not short or all(p.total(resource_class) <= n for p, n in zip(pairs, limits, strict=True)):
        return pairs
    waits.append(
        f"The change of the NUMA layout waits until {resource_class} is released on "
        f"{listed(short)}."
    )
    return [pair.limited(resource_class, most) for pair, most in zip(pairs, limits, strict=True)]


def _hold_back_new_forms(pairs: list[Pair], waits: list[str]) -> list[Pair]:
    """Return the pairs without the classes of any device that a consumer holds as another class."""
    addresses = [hardware.locate(pair.new.name).pci_address for pair in pairs]
    held: dict[str, set[str]] = defaultdict(set)
    for pair, address in zip(pairs, addresses, strict=True):
        if address:
            held[address] |= (pair.old.used.keys() & pair.base.classes) - {*pair.new.inventories}
    result = []
    for pair, address in zip(pairs, addresses, strict=True):
        for name in list(pair.new.inventories) if address else ():
            if others := held[address or ""] - {name}:
                waits.append(
                    f"{pair.old.name} is offered as {name} once its {listed(others)} is released."
                )
                pair = pair.limited(name, 0)
        result.append(pair)
    return result


def _parent(pair: Pair, names: Mapping[str, str], parents: Mapping[str, str | None]) -> str | None:
    """Return the name of the parent that a provider is to have, given stored names by reported.

    It moves only when the hardware has. Providers that others have put in between stay there.
    """
    if pair.new.parent is None or (pair.old.record and pair.new.parent == pair.base.parent):
        return pair.old.parent
    above, reported = pair.old.parent, set(names.values())
    while above and above not in reported:
        above = parents.get(above)
    return pair.old.parent if above == names[pair.new.parent] else names[pair.new.parent]


def _target(pair: Pair, parent: str | None) -> Stored:
    """Return the provider as it is to be stored. A missing one keeps all that it has."""
    old, base, new = pair.old, pair.base, pair.new
    target = replace(
        old, cpus=new.cpus, missing=pair.missing, reported_name=pair.reported_name, record=base
    )
    if pair.missing:
        return target
    inventories, classes = inventory_merge.merge(old, base.classes, new.inventories)
    return replace(
        target,
        parent=parent,
        inventories=inventories,
        traits=old.traits - base.traits | new.traits,
        record=replace(
            base, parent=new.parent, classes=classes, traits=new.traits, gpu_ids=new.gpu_ids
        ),
    )


def _overdrawn(target: Stored) -> Iterator[str]:
    """Yield a line for each class of which consumers hold more than the hardware now has."""
    for name, used in sorted(target.used.items()):
        total = target.offered_total(name)
        if used > total * max(target.inventories[name].allocation_ratio, 1):
            yield f"{target.name} has {total} {name} now. The {used} allocated stay until released."


def _not_offered(target: Stored) -> Iterator[str]:
    """Yield a line for each inventory of someone else's that would count hardware twice."""
    for name, record in sorted(target.record.classes.items()) if target.record else ():
        if record.stage is Stage.UNREPORTED and name in target.inventories:
            yield f"{name} of {target.name} is not offered, since the agent finds none there."
