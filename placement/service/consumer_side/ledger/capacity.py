"""Checking that a change fits its inventories, and the conditional UPDATE that takes the room."""

import sqlalchemy as sa

from placement.db.connection.transaction import Write
from placement.db.sql import conditions
from placement.db.tables import inventories
from placement.model.errors import NoRoom
from placement.model.fleet.cpus import PCPU
from placement.model.search.trees import unit_sizes
from placement.service.consumer_side.effects.effect import Effect
from placement.service.reads import catalog

_NO_NEED = -(2**62)  # which even an overfull inventory meets
_own = inventories.c
_used, _held, _of_copies, _needed = (
    sa.bindparam(name, type_=sa.BigInteger)
    for name in ("more_used", "more_held", "booked", "needed")
)
# Compare-and-swap: it repeats the checks that were made on the tree, so no fault in a lock or a
# revision can let capacity go twice. An overfull inventory may keep or lower its usage.
_TAKE = (
    sa.update(inventories)
    .where(
        _own.provider_id == sa.bindparam("provider"),
        _own.resource_class == sa.bindparam("name"),
        _own.root_id == sa.bindparam("root"),
        (_used <= 0) | (_used <= _own.capacity - _own.used),
        (_of_copies <= 0) | (_own.held + _held >= 0),
        conditions.within_capacity(inventories, _needed),
        _own.min_unit == sa.bindparam("least"),
        _own.max_unit == sa.bindparam("most"),
        _own.step_size == sa.bindparam("step"),
    )
    .values(used=_own.used + _used, held=_own.held + _held)
)


def check(connection: sa.Connection, effect: Effect) -> None:
    """Raise NoRoom, with the figures, if an amount breaks a unit rule or the change lacks room."""
    # The place that a consumer is leaving may be from before a unit rule.
    left = {
        (effect.ids[claim.consumer_uuid], *each)
        for claim in effect.before.claims
        if claim.move
        for each in effect.by_key(claim.move.source).items()
    }
    claimed = [
        (provider, name, amount)
        for own, provider, name, amount in effect.allocations()
        if (own, (provider.id, name), amount) not in left
    ]
    if lacking := [(own, name) for own, name, _ in claimed if name not in own.inventories]:
        catalog.require_known(connection, catalog.CLASSES, {name for _, name in lacking})
        raise NoRoom(  # Nova's tests match the words up to the class
            f"Unable to allocate inventory: Inventory for '{lacking[0][1]}' does not exist on "
            f"provider {lacking[0][0].uuid}."
        )
    older = {
        (e.provider_id, e.amount) for e in effect.before.allocations if e.resource_class == PCPU
    }
    for provider, name, amount in claimed:
        own = effect.as_judged(provider.inventories[name])
        if amount not in unit_sizes(own.min_unit, own.max_unit, own.step_size):
            raise NoRoom(
                f"Provider {provider.uuid} cannot give {amount} {name}: min_unit is "
                f"{own.min_unit}, max_unit is {own.max_unit} and step_size is {own.step_size}."
            )
        # An amount that is held may stay or pass to another consumer, so that a guest from before
        # the setting can still move.
        if own.full_cores and amount % own.full_cores.size and (provider.id, amount) not in older:
            raise NoRoom(
                f"Provider {provider.uuid} cannot give {amount} {PCPU}: its pool has "
                f"full_cores_only, and a core has {own.full_cores.size} threads."
            )
    for key in sorted({*effect.needed, *effect.used}):
        provider = effect.by_id[key[0]]
        own = effect.as_judged(provider.inventories[key[1]])
        needed = effect.needed.get(key, _NO_NEED)
        # Without bookings, it is left to the choice of CPU ids to find too few whole cores.
        unclaimed = own.capacity - own.used
        lacks = needed > (own.slack if own.held else unclaimed)
        # The claim of an earlier window may not have been released yet.
        lacks |= (
            effect.of_copies.get(key, 0) > 0 > provider.inventories[key[1]].held + effect.held[key]
        )
        if lacks or effect.used[key] > max(0, unclaimed):
            booked = f", and {own.held} are booked or held" if own.held > 0 else ""
            raise NoRoom(
                f"No room for {max(needed, effect.used[key])} more {key[1]} on provider "
                f"{provider.uuid}: {own.used} of {own.capacity} are in use{booked}."
            )


def taking(effect: Effect) -> Write:
    """Return the write that changes `used` and `held` of each inventory, if it still fits."""
    rows = []
    for key in sorted({*effect.used, *effect.held, *effect.needed}):
        provider = effect.by_id[key[0]]
        own = provider.inventories[key[1]]
        ignored = own.held - effect.as_judged(own).held
        rows.append(
            {
                "provider": provider.id,
                "name": key[1],
                "root": provider.root_id,
                "more_used": effect.used[key],
                "more_held": effect.held[key],
                "booked": effect.of_copies.get(key, 0),
                "needed": effect.needed.get(key, _NO_NEED) - ignored,
                "least": own.min_unit,
                "most": own.max_unit,
                "step": own.step_size,
            }
        )
    return Write(_TAKE, rows, is_guarded=True)
