"""The one transaction that applies a description."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.model.applying import Change, PoolSpec, ProviderSpec, error_context
from placement.model.settings import Limits, Settings
from placement.model.trait_changes import Author
from placement.service import scope
from placement.service.provider_side import pools, providers
from placement.service.provider_side.applying import (
    differences,
    fleet_records,
    new_trees,
    pool_changes,
    present,
    reported,
)
from placement.service.provider_side.applying.plan import make_plan
from placement.service.provider_side.applying.writer import Writer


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
    wanted_pools: Sequence[PoolSpec],
    described: Sequence[ProviderSpec],
    author: Author,
    settings: Settings,
    *,
    dry_run: bool,
    prune: bool,
) -> Outcome:
    """Create or update the pools and providers that differ, and return the changes.

    Parents must come before their children in `described`. What others have set is left, unless it
    is to `prune`. A dry run does all the same work, and then raises DryRunRollback.
    """
    for each in described:
        scope.require_root_name(connection, each.host)
    pools.lock_membership(connection)
    changes, left = pool_changes.apply(connection, wanted_pools, settings.limits, prune=prune)
    described = present.with_pools(connection, described)
    found = present.load(connection, [each.name for each in described])
    by_agents = reported.records_of(connection, found)
    plan = make_plan(described, found, by_agents, settings.traits, prune=prune)

    written = found.keys() & {*plan.records, *(each.name for each in plan.steps)}
    locks.lock_trees(connection, (found[name].root_id for name in written))
    # A write that came before the lock may have changed what is to be left.
    if present.load(connection, written) != {name: found[name] for name in written}:
        raise Raced
    writer = Writer(connection, author, settings.traits)
    _write(writer, plan.steps, described, found, settings.limits)
    fleet_records.store(connection, plan.records)

    outcome = Outcome(writer.new_names + changes + plan.changes, plan.overruled, left + plan.left)
    if dry_run:
        raise DryRunRollback(outcome)
    return outcome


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
        uuid, parent = uuids[each.name], uuids[each.parent] if each.parent else None
        old = found.get(each.name)
        with error_context(each.place, each.name):
            if old is None:
                providers.create(connection, uuid, each.name, parent, limits)
            elif old.parent != each.parent:
                providers.update(connection, uuid, each.name, parent, limits)
        for part in differences.parts_to_write((old or present.NOTHING).contents, each):
            writer.write(part, uuid, each)
