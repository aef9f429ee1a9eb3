"""Who stays on the hosts that a plan was to empty, and why."""

from collections.abc import Iterator

from placement.engine.moves.draining import Draining
from placement.engine.moves.world import Resident, World
from placement.model.plans import StoppedBy, Stuck, out_of_turn
from placement.service.consumer_side.search.plans.records import Records


def stuck_on(
    records: Records, world: World, draining: Draining, stopped_by: StoppedBy | None
) -> Iterator[Stuck]:
    """Yield each consumer that still holds something of the hosts, once."""
    residents, seen = {each.mover.uuid: each for each in draining.residents}, set[str]()
    for row in draining.rows:
        root = world.site(row).ground.tree.root
        for mover in (e for e in records.holders[row] if not (e.has_run_out or e.uuid in seen)):
            shared = [
                e.resource_class
                for e in mover.allocation_rows
                if e.is_shared and e.root_id == root.id
            ]
            if mover.uuid in world.moved and not shared:
                continue
            seen.add(mover.uuid)
            if shared:
                reason: str | None = f"Its {shared[0]} is of a sharing provider, and stays there."
            else:
                reason = records.obstacle(mover) or _no_host(world, draining, residents[mover.uuid])
            words = reason or _not_found(world, draining, residents[mover.uuid], stopped_by)
            yield Stuck(mover, root, words, is_certain=bool(reason))


def _no_host(world: World, draining: Draining, resident: Resident) -> str | None:
    """Return why no plan could take all such residents off the hosts, if that is known."""
    if resident in draining.tried and not (world.want(resident).hosts.able & ~draining.hosts).any():
        asked = "its request" if resident.mover.fields else "the traits and aggregates of its host"
        return f"No other host in service is large enough and meets {asked}."
    if short := draining.short_classes.intersection(resident.mover.totals):
        return f"The other hosts in service have less {min(short)} free than must leave."
    return None


def _not_found(
    world: World, draining: Draining, resident: Resident, stopped_by: StoppedBy | None
) -> str:
    """Return why this plan has no place for a resident."""
    if resident not in draining.tried:
        return out_of_turn(stopped_by)
    if not (world.open_to(resident) & ~draining.hosts).any():
        return "Its gang's rules allow it on no other host, beside the other members."
    if stopped_by:
        return f"The plan found no room for it within its {stopped_by}."
    return "No other host has room for it, even if others make way."
