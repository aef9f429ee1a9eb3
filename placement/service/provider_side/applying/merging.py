"""The three-way merge of a description, the record of the last one, and what is stored.

What a description states is set. What it does not state goes only if the record has it, since
anything else is someone else's. It reads and writes no database.
"""

import dataclasses
import functools
from collections.abc import Mapping, Set
from typing import Any, TypeVar

from placement.model.descriptions.applying import Contents, Cpus, Inventories, Stated
from placement.model.fleet.providers import Inventory
from placement.model.fleet.states import Switch
from placement.model.names import COMPUTE_STATUS_DISABLED

T = TypeVar("T")


def merged_set(given: frozenset[T], base: Set[T] | None, stored: Set[T] | None) -> frozenset[T]:
    """Return the given members, with those that others have added."""
    return given | (frozenset(stored or ()) - frozenset(base or ()))


def merged_fields(
    given: Mapping[str, Any], stated: Set[str], base: Mapping[str, Any], stored: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the given values, but the stored one of a field not `stated` that others changed."""
    return {
        key: value if key in stated or stored[key] == base.get(key) else stored[key]
        for key, value in given.items()
    }


@functools.lru_cache(maxsize=256)
def merged(
    given: Contents, stated: Stated, base: Contents, stored: Contents, *, is_slot: bool
) -> Contents:
    """Return what a provider is to have: what is `given`, with what others have set beside it."""
    parts: dict[str, Any] = {}
    if given.traits is not None:
        parts["traits"] = _traits(given.traits, base.traits or set(), stored.traits, is_slot)
    if given.aggregates is not None:
        parts["aggregates"] = merged_set(given.aggregates, base.aggregates, stored.aggregates)
    if given.inventories is not None:
        parts["inventories"] = _inventories(given.inventories, stated, base, stored)
    if given.cpus is not None:
        parts["cpus"] = _cpus(given.cpus, base.cpus or Cpus(), stored.cpus or Cpus())
    if given.status and stored.status:
        parts["status"] = merged_status(given.status, base.status or Switch(), stored.status)
    return dataclasses.replace(given, **parts)


def merged_status(given: Switch, base: Switch, stored: Switch) -> Switch:
    """Return the status with the given reasons, and those of others. Older ones come first."""
    kept = [each for each in stored.causes if each in given.causes or each not in base.causes]
    if causes := tuple(dict.fromkeys([*kept, *given.causes])):
        return Switch(False, causes)
    has_others_note = stored.enabled and stored != base and not given.reasons
    return stored if has_others_note else given


@functools.lru_cache(maxsize=256)
def next_record(given: Contents, base: Contents, stored: Contents) -> Contents:
    """Return the record after a description. A part that it leaves out keeps its old record."""
    parts = {field.name: getattr(given, field.name) for field in dataclasses.fields(Contents)}
    if given.status and not given.status.enabled and base.status and stored.status:
        # A reason stays an operator's when a file repeats it, as an export does.
        others = set(stored.status.causes) - set(base.status.causes)
        own = tuple(each for each in given.status.causes if each not in others)
        parts["status"] = Switch(not own, own)
    return dataclasses.replace(base, **{k: v for k, v in parts.items() if v is not None})


def _traits(
    given: frozenset[str], base: Set[str], stored: Set[str] | None, is_slot: bool
) -> frozenset[str]:
    if is_slot:
        # It has been programmed anew since, and cannot do what the file once said.
        given -= base - (stored or set())
    # Nova may have set this trait as well, and an export omits it.
    return merged_set(given, base - {COMPUTE_STATUS_DISABLED}, stored)


def _inventories(
    given: Inventories, stated: Stated, base: Contents, stored: Contents
) -> Inventories:
    last, now = dict(base.inventories or ()), dict(stored.inventories or ())
    result = {name: each for name, each in now.items() if name not in last}
    for name, each in given:
        own = {field for kind, field in stated if kind == name} | {"total"}
        result[name] = _inventory(each, own, last.get(name), now[name]) if name in now else each
    return frozenset(result.items())


def _inventory(
    given: Inventory, stated: Set[str], base: Inventory | None, stored: Inventory
) -> Inventory:
    if given == stored:
        return given
    before, now = dataclasses.asdict(base or Inventory(0)), dataclasses.asdict(stored)
    fields = merged_fields(dataclasses.asdict(given), stated, before, now)
    if base and stored.reserved > base.reserved:
        # Others have taken that much out of service.
        fields["reserved"] = max(given.reserved, stored.reserved)
    return Inventory(**fields | {"reserved": min(fields["reserved"], given.total)})


def _cpus(given: Cpus, base: Cpus, stored: Cpus) -> Cpus:
    """Return the given CPUs with others' ids, each in its sibling's core, and what they reserve."""
    ids = merged_set(given.ids, base.ids, stored.ids)
    cores, foreign = [list(core) for core in given.cores], ids - given.ids
    for core in stored.cores:
        if threads := foreign.intersection(core):
            if home := next((each for each in cores if set(each) & set(core)), None):
                home += threads
            else:
                cores.append(list(threads))
    reserved = given.reserved | (merged_set(frozenset(), base.reserved, stored.reserved) & ids)
    return Cpus.of_cores(cores, reserved)
