"""Planning what a description changes of providers. It reads and writes no database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import os_resource_classes

from placement.model.descriptions.applying import (
    Action,
    Change,
    Contents,
    ProviderSpec,
    error_context,
)
from placement.model.descriptions.reports import Record
from placement.model.errors import Conflict
from placement.model.settings import TraitSettings
from placement.service.provider_side.applying import differences, merging, reported
from placement.service.provider_side.applying.present import NOTHING, Present


@dataclass(slots=True)
class Plan:
    steps: list[ProviderSpec] = field(default_factory=list)  # those that change, as they are to be
    records: dict[str, Contents] = field(default_factory=dict)  # those that change, by name
    changes: list[Change] = field(default_factory=list)
    overruled: list[Change] = field(default_factory=list)
    left: list[Change] = field(default_factory=list)


def make_plan(
    described: Sequence[ProviderSpec],
    found: Mapping[str, Present],
    by_agents: Mapping[str, Record],
    settings: TraitSettings,
    *,
    prune: bool,
) -> Plan:
    """Return the plan that makes the providers match, given what is stored of them by name."""
    plan = Plan()
    # Cyborg's slots are of the class FPGA.
    slot_classes = {*settings.frozen_while_allocated, os_resource_classes.FPGA}
    for each in described:
        old = found.get(each.name, NOTHING)
        now, base, exact = old.contents, old.record, _with_pool_aggregate(each, old)
        if old is not NOTHING and each.uuid not in (None, old.uuid):
            with error_context(f"{each.place}.uuid", each.name):
                raise Conflict(f"It exists with the uuid {old.uuid}, which cannot change.")
        if report := by_agents.get(each.name):
            _note(plan.overruled, each, tuple(reported.overruled(exact, now, report)))
            exact, base = (reported.with_agents_parts(c, now, report) for c in (exact, base))
        if exact.status and now.status:  # so that the order of reasons is no difference
            status = merging.merged_status(exact.status, now.status, now.status)
            exact = replace(exact, status=status)
        wanted = exact
        if old is not NOTHING and not prune:
            is_slot = any(name in slot_classes for name, _ in now.inventories or ())
            if is_slot and (lost := old.once_removed - (now.traits or set())):
                # Before there was a record, the file may have set these.
                base = replace(base, traits=lost.union(base.traits or ()))
            wanted = merging.merged(exact, each.stated, base, now, is_slot=is_slot)
            _note(plan.left, each, differences.describe(wanted, exact))
        if change := _change(each, old, wanted):
            plan.changes.append(change)
            plan.steps.append(replace(each, contents=wanted))
        if (record := merging.next_record(each.contents, old.record, now)) != old.record:
            plan.records[each.name] = record
    return plan


def _with_pool_aggregate(described: ProviderSpec, old: Present) -> Contents:
    """Return the contents with the aggregate of the host's pool, which a file need not list."""
    listed = described.contents.aggregates
    if described.pool is None or (listed is None and old is not NOTHING):
        return described.contents
    return replace(described.contents, aggregates=frozenset([*(listed or ()), described.pool]))


def _note(notes: list[Change], provider: ProviderSpec, details: tuple[str, ...]) -> None:
    if details:
        notes.append(Change(Action.UPDATE, "provider", provider.name, provider.host, details))


def _change(described: ProviderSpec, old: Present, wanted: Contents) -> Change | None:
    name, host, details = described.name, described.host, differences.describe(old.contents, wanted)
    if old is NOTHING:
        return Change(Action.CREATE, "provider", name, host, details)
    if old.parent != described.parent:
        details = (differences.change_line("parent", old.parent, described.parent), *details)
    return Change(Action.UPDATE, "provider", name, host, details) if details else None
