"""The one transaction that applies a description."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.model.descriptions.applying import Change, PoolSpec, ProviderSpec, error_context
from placement.model.descriptions.topology import Topology
from placement.model.settings import Limits, Settings
from placement.service import scope
from placement.service.provider_side import export_states, generations, pools, providers, topology
from placement.service.provider_side.applying import (
    differences,
    fleet_records,
    new_trees,
    pool_changes,
    present,
    reported,
)
from placement.service.provider_side.applying.plan import Plan, make_plan
from placement.service.provider_side.applying.writer import Writer


class Description(NamedTuple):
    pools: Sequence[PoolSpec]
    providers: Sequence[ProviderSpec]  # parents before their children
    topology: Topology | None = None  # None leaves it as it is


class Outcome(NamedTuple):
    changes: list[Change]
    overruled: list[Change]  # what the description says, and an agent's report contradicts
    left: list[Change]  # what others have set, as the changes that pruning would make


class DryRunRollback(Exception):
    """Raised at the end of a dry run, to roll it back. It carries the outcome."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def apply(
    connection: sa.Connection,
    wanted: Description,
    settings: Settings,
    *,
    dry_run: bool,
    prune: bool,
) -> Outcome:
    """Create or update all that differs from the description, and return the changes.

    What others have set in pools and providers is left, unless it is to `prune`. A dry run does all
    the same work, and then raises DryRunRollback.
    """
    described = wanted.providers
    for each in described:
        scope.require_root_name(connection, each.host)
    pools.lock_membership(connection)
    pool_plan = pool_changes.make_plan(connection, wanted.pools, settings.limits, prune=prune)
    if pool_plan.root_ids:
        # The pools are written first, so a first plan must tell which other trees to lock.
        _, found, plan = _plan(connection, described, settings, prune=prune)
        locks.lock_trees(connection, pool_plan.root_ids | _trees(connection, plan, found))
    pool_changes.write(connection, pool_plan, settings.limits)
    described, found, plan = _plan(connection, described, settings, prune=prune)

    generations.lock_more(connection, _trees(connection, plan, found))
    # A write that came before the lock may have changed what is to be left.
    written = _written(plan, found)
    if present.load(connection, written) != {name: found[name] for name in written}:
        raise Raced
    writer = Writer(connection, settings.traits)
    _write(writer, plan.steps, described, found, settings.limits)
    fleet_records.store(connection, plan.records)

    changes = writer.new_names + pool_plan.changes + plan.changes
    if wanted.topology is not None:
        changes += topology.replace(connection, wanted.topology, settings.limits)
    outcome = Outcome(changes, plan.overruled, pool_plan.left + plan.left)
    if dry_run:
        raise DryRunRollback(outcome)
    return outcome


def _plan(
    connection: sa.Connection, described: Sequence[ProviderSpec], settings: Settings, *, prune: bool
) -> tuple[list[ProviderSpec], dict[str, present.Present], Plan]:
    """Return the descriptions with their pools, what is stored of them, and the plan."""
    described = present.with_pools(connection, described)
    found = present.load(connection, [each.name for each in described])
    by_agents = reported.records_of(connection, found)
    described = reported.with_agents_switches(connection, described, found, by_agents)
    return described, found, make_plan(described, found, by_agents, settings.traits, prune=prune)


def _written(plan: Plan, found: Mapping[str, present.Present]) -> set[str]:
    """Return the names of the stored providers that the plan writes, or writes a child of."""
    steps = (name for each in plan.steps for name in (each.name, each.parent) if name)
    return found.keys() & {*plan.records, *steps}


def _trees(connection: sa.Connection, plan: Plan, found: Mapping[str, present.Present]) -> set[int]:
    """Return the trees that the plan writes, with the exports that a provider joins or leaves."""
    changed: set[str] = set()
    for each in plan.steps:
        if (wanted := each.contents.aggregates) is not None:
            changed |= wanted ^ (found.get(each.name, present.NOTHING).contents.aggregates or set())
    roots = {found[name].root_id for name in _written(plan, found)}
    return roots.union(export_states.exports_in(connection, changed))


def _write(
    writer: Writer,
    steps: Sequence[ProviderSpec],
    described: Sequence[ProviderSpec],
    found: Mapping[str, present.Present],
    limits: Limits,
) -> None:
    """Create or update the providers in `steps`: whole new hosts in bulk, and others singly."""
    connection, new = writer.connection, [each for each in steps if each.name not in found]
    uuids = {name: old.uuid for name, old in found.items()} | new_trees.uuids_for(connection, new)
    in_bulk = new_trees.bulk_hosts(connection, described, found.keys())
    new_trees.create_all(writer, [each for each in new if each.host in in_bulk], uuids)
    for each in (each for each in steps if each.host not in in_bulk):
        # The only parent that is not described is a reported switch that already has the child.
        uuid, parent = uuids[each.name], uuids.get(each.parent) if each.parent else None
        old = found.get(each.name)
        with error_context(each.place, each.name):
            if old is None:
                providers.create(connection, uuid, each.name, parent, limits)
            elif old.parent != each.parent:
                providers.update(connection, uuid, each.name, parent, limits)
        for part in differences.parts_to_write((old or present.NOTHING).contents, each):
            writer.write(part, uuid, each)
