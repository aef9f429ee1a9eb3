"""What a change set does to holds.

A hold's amount of an inventory is partly *awaited*, as its victims still have it in `used`. The
rest is idle, and is in `held`. So whatever a victim gives up passes to `held` in the same write,
and no unit is ever free between the two. Holds need no locks of their own, since every write that
changes their amounts has locked the trees.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.model.fleet.providers import Amounts
from placement.model.holdings.holds import idle_part
from placement.model.search.trees import InventoryKey
from placement.service.consumer_side.effects.before import Before
from placement.service.reads import holds

_ByKey = Callable[[Mapping[str, Amounts]], dict[InventoryKey, int]]


class Holds:
    """The net change of all that holds set aside and are charged."""

    def __init__(self, connection: sa.Connection, before: Before, by_key: _ByKey) -> None:
        self.held = Counter[InventoryKey]()
        self.needed = Counter[InventoryKey]()  # beyond what the claims need
        self.charges = Counter[tuple[str, str]]()
        self.awaited: list[tuple[Any, int]] = []  # stored amounts, each with its new value
        self.new: dict[InventoryKey, tuple[int, int]] = {}  # amount and awaited, of a new hold
        changes, ending = before.changes, before.changes.emptied_holds
        given_up = _given_up(before, by_key)
        for row in holds.amounts_of(connection, sorted({*ending, *(e[0] for e in given_up)})):
            key, idle = (row.provider_id, row.resource_class), idle_part(row.amount, row.awaited)
            if row.hold in ending:
                self.held[key] -= idle
                self.needed[key] -= idle
            elif less := given_up[row.hold, key]:
                self.awaited.append((row, row.awaited - less))
                self.held[key] += (more := idle_part(row.amount, row.awaited - less) - idle)
                self.needed[key] += max(0, more)  # a victim may not grow into what is held
        if len(ended := holds.by_uuid(connection, changes.ended_holds)) < len(changes.ended_holds):
            raise Raced
        for each in ended:
            self._charge(each.charges, -1)
        if new := changes.hold:
            self._charge(new.hold.charges, 1)
            awaited = holds.held_by(connection, (before.consumers[e].id for e in new.hold.victims))
            for key, amount in by_key(new.allocations).items():
                self.new[key] = amount, awaited[key]
                self.held[key] += idle_part(amount, awaited[key])
                self.needed[key] += amount - awaited[key]

    def _charge(self, by_project: Mapping[str, Amounts], sign: int) -> None:
        for project_id, amounts in by_project.items():
            self.charges.update({(project_id, name): sign * n for name, n in amounts.items()})


def _given_up(before: Before, by_key: _ByKey) -> Counter[tuple[str, InventoryKey]]:
    """Return what the claims of victims give up, by hold and inventory."""
    found = Counter[tuple[str, InventoryKey]]()
    for claim in before.claims:
        if (row := before.consumers.get(claim.consumer_uuid)) and row.hold:
            for each in before.allocations_of[row.id]:
                found[row.hold, (each.provider_id, each.resource_class)] += each.amount
            found.subtract({(row.hold, key): n for key, n in by_key(claim.allocations).items()})
    return found
