"""The one transaction that applies a description."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.errors import Raced
from placement.model.applying import Action, Change, ProviderSpec, error_context
from placement.model.errors import Conflict
from placement.model.pools import Pool
from placement.model.settings import Settings
from placement.model.trait_changes import Author
from placement.service import scope
from placement.service.provider_side import pools, providers
from placement.service.provider_side.applying import (
    differences,
    new_trees,
    pool_changes,
    present,
    reported,
)
from placement.service.provider_side.applying.writer import Writer


class Outcome(NamedTuple):
    changes: list[Change]
    overruled: list[Change]  # what the description says, and an agent's report contradicts


class DryRunRollback(Exception):
    """Raised at the end of a dry run, to roll it back. It carries the outcome."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def apply(
    connection: sa.Connection,
    wanted_pools: Sequence[Pool],
    described: Sequence[ProviderSpec],
    author: Author,
    settings: Settings,
    *,
    dry_run: bool,
) -> Outcome:
    """Create or update the pools and providers that differ, and return the changes.

    Parents must come before their children in `described`. A dry run does all the same work, and
    then raises DryRunRollback.
    """
    for each in described:
        scope.require_root_name(connection, each.host)
    pools.lock_membership(connection)
    changes = pool_changes.apply(connection, wanted_pools, settings.limits)
    described = present.with_pool_aggregates(connection, described)
    found = present.load(connection, [each.name for each in described])
    records = reported.records_of(connection, found)
    described, overruled = reported.leave_to_agents(described, found, records)
    new = [each for each in described if each.name not in found]
    updates = {}
    for each in described:
        if (old := found.get(each.name)) is None:
            changes.append(_change(Action.CREATE, each, present.NOTHING))
        elif each.uuid not in (None, old.uuid):
            with error_context(f"{each.place}.uuid", each.name):
                raise Conflict(f"It exists with the uuid {old.uuid}, which cannot change.")
        elif (change := _change(Action.UPDATE, each, old)).details:
            updates[each.name] = each
            changes.append(change)

    locks.lock_trees(connection, (found[name].root_id for name in updates))
    # A report that came before the lock may have changed what was left to its agent.
    if not present.load(connection, updates.keys() & records).items() <= found.items():
        raise Raced
    writer = Writer(connection, author, settings.traits)
    uuids = {name: old.uuid for name, old in found.items()} | new_trees.uuids_for(connection, new)
    in_bulk = new_trees.bulk_hosts(connection, described, found.keys())
    new_trees.create_all(writer, [each for each in new if each.host in in_bulk], uuids)
    for each in described:
        uuid, parent = uuids[each.name], uuids[each.parent] if each.parent else None
        old = found.get(each.name)
        if each.name in updates or not (old or each.host in in_bulk):
            with error_context(each.place, each.name):
                if old is None:
                    providers.create(connection, uuid, each.name, parent, settings.limits)
                elif old.parent != each.parent:
                    providers.update(connection, uuid, each.name, parent, settings.limits)
            for part in differences.parts_to_write((old or present.NOTHING).contents, each):
                writer.write(part, uuid, each)

    outcome = Outcome(writer.new_names + changes, overruled)
    if dry_run:
        raise DryRunRollback(outcome)
    return outcome


def _change(action: Action, wanted: ProviderSpec, old: present.Present) -> Change:
    details = differences.describe(old.contents, wanted.contents)
    if action is Action.UPDATE and old.parent != wanted.parent:
        details = (differences.change_line("parent", old.parent, wanted.parent), *details)
    return Change(action, "provider", wanted.name, wanted.host, details)
