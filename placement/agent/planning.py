"""What the books should say, given the host, what others have set, and what is allocated."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from placement.agent import cpu_changes, merging
from placement.agent.books import Booked, Books
from placement.agent.report import Reported
from placement.agent.storage.survey import DISK_GB


@dataclass(slots=True)
class Plan:
    targets: list[Reported] = field(default_factory=list)  # parents first
    removals: list[str] = field(default_factory=list)  # children first
    withdraws_cpus: bool = False  # all of them, before any is offered in its new form
    waiting: str | None = None
    notes: list[str] = field(default_factory=list)  # what is left undone, and why


def plan(tree: Sequence[Reported], books: Books, online: Set[int], knows_disk: bool) -> Plan:
    """Unless the agent `knows_disk`, the host's DISK_GB stays as it is."""
    result = Plan()
    wanted = {each.name: each for each in tree}
    gone = [name for name in books.own if name not in wanted]
    for name in gone:
        wanted[name] = Reported(name, books.own[name].state.parent, {}, frozenset())
    if change := cpu_changes.disruption(wanted, books.own):
        if claims := cpu_changes.claims(books.own.values()):
            result.waiting = f"{change} waits until the host is drained: {claims} in use."
        else:
            result.withdraws_cpus = True
    for name, provider in wanted.items():
        booked = books.own.get(name) or Booked(Reported(name, provider.parent, {}, frozenset()))
        if result.waiting:
            provider = cpu_changes.held_back(provider, booked.state, online)
        also_owned = {DISK_GB} if knows_disk and provider.parent is None else set()
        result.targets.append(merging.merge(provider, booked, also_owned, result.notes))
    _remove_unused(result, gone, books)
    return result


def _remove_unused(result: Plan, gone: list[str], books: Books) -> None:
    """A provider whose hardware is gone stays while it has inventory or children."""
    while True:
        parents = books.parents_of_others | {each.parent for each in result.targets}
        unused = [
            each.name
            for each in result.targets
            if each.name in gone and not each.inventories and each.name not in parents
        ]
        if not unused:
            return
        result.removals += unused
        result.targets = [each for each in result.targets if each.name not in unused]
