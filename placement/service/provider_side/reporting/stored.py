"""What the providers of a tree have now, with the record of what the agent last reported."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from placement.db.connection.errors import Raced
from placement.db.tables import cpus, inventories, provider_states, providers, reports
from placement.model.descriptions.applying import Cpus
from placement.model.descriptions.reports import Record, export_aggregate
from placement.model.fleet.providers import Inventory
from placement.service.provider_side import records
from placement.service.provider_side.applying import present

_PROVIDERS = (
    sa.select(
        *providers.c["id", "uuid", "name", "reported_name", "distances"],
        *provider_states.c["missing", "reporter"],
        reports.c.record,
    )
    .select_from(providers.outerjoin(provider_states).outerjoin(reports))
    .where(providers.c.root_id == sa.bindparam("root"))
    .order_by(providers.c.id)
)
_taken = inventories.c.used + inventories.c.held
_USED = sa.select(
    *inventories.c["provider_id", "resource_class"], _taken, inventories.c.held
).where(inventories.c.root_id == sa.bindparam("root"), _taken > 0)
_CPUS = (
    sa.select(cpus).join_from(providers, cpus).where(providers.c.root_id == sa.bindparam("root"))
)


@dataclass(frozen=True, slots=True)
class Stored:
    """One provider as it is stored. One that does not exist yet has no `id`, and has nothing."""

    uuid: str
    name: str
    id: int | None = None
    parent: str | None = None  # the parent's name
    inventories: Mapping[str, Inventory] = field(default_factory=dict)
    used: Mapping[str, int] = field(default_factory=dict)  # only the classes in use or booked
    traits: frozenset[str] = frozenset()
    aggregates: frozenset[str] = frozenset()
    cpus: Cpus = field(default_factory=Cpus)
    missing: bool = False
    enabled: bool = True
    reporter: str | None = None  # of its last heartbeat
    reported_name: str | None = None  # None unless an agent has reported it
    record: Record | None = None
    distances: str | None = None
    booked: frozenset[str] = frozenset()  # the classes of which `used` is partly not yet claimed

    @property
    def export_aggregate(self) -> str:
        """The aggregate that joins it to its hosts, if it is an export."""
        return export_aggregate(self.reported_name or self.name)

    def offered_total(self, resource_class: str) -> int:
        """Return the total of an inventory, or 0 if there is none or it is withdrawn."""
        if self.missing or (self.record and self.record.withdraws(resource_class)):
            return 0
        return self.inventories.get(resource_class, Inventory(0)).total


def load_tree(connection: sa.Connection, root_id: int) -> list[Stored]:
    """Return the providers of a tree, its root first.

    It takes many statements, so the tree must be locked or the connection on a snapshot.
    """
    tree = {"root": root_id}
    rows = connection.execute(_PROVIDERS, tree).all()
    contents = present.load(connection, [row.name for row in rows])
    used: dict[int, dict[str, int]] = {row.id: {} for row in rows}
    amounts: Sequence[Any] = connection.execute(_USED, tree).all()
    for provider_id, resource_class, amount, _ in amounts:
        used.setdefault(provider_id, {})[resource_class] = amount
    threads = connection.execute(_CPUS, tree).all()
    found = [
        Stored(
            row.uuid,
            row.name,
            row.id,
            now.parent,
            dict(now.contents.inventories or ()),
            used[row.id],
            now.contents.traits or frozenset(),
            now.contents.aggregates or frozenset(),
            Cpus.of_rows([each for each in threads if each.provider_id == row.id]),
            bool(row.missing),
            (now.contents.status or (True,))[0],
            row.reporter,
            row.reported_name,
            row.record and records.parse(row.record),
            row.distances,
            frozenset(name for own_id, name, _, held in amounts if held and own_id == row.id),
        )
        for row in rows
        if (now := contents.get(row.name))
    ]
    return sorted(found, key=lambda each: each.id != root_id)


def load_roots(connection: sa.Connection, root_ids: Iterable[int]) -> list[Stored]:
    """Return the roots of these trees. It raises Raced if one has gone."""
    trees = [load_tree(connection, each) for each in root_ids]
    if not all(trees):
        raise Raced
    return [tree[0] for tree in trees]
