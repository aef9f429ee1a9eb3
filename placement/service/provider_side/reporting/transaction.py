"""The transaction that takes in the report of a host's tree."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from placement.db import locks, tables
from placement.db.connection.errors import Raced
from placement.db.events import recording
from placement.model.descriptions.applying import Action, Change, Contents, uuid_of
from placement.model.descriptions.reports import Report, ReportOutcome
from placement.model.errors import (
    Conflict,
    DuplicateProvider,
    Invalid,
    ProviderHasChildren,
    ProviderNotFound,
    TraitFlapping,
    TraitsInUse,
)
from placement.model.fleet.providers import Provider
from placement.model.fleet.states import MAX_REASON_LENGTH
from placement.model.settings import Settings
from placement.service import scope
from placement.service.provider_side import (
    cpus,
    generations,
    inventories,
    pools,
    providers,
    records,
    states,
    traits,
)
from placement.service.provider_side.applying import differences
from placement.service.provider_side.applying.writer import Writer
from placement.service.provider_side.reporting import first_release
from placement.service.provider_side.reporting.plan import make_plan
from placement.service.provider_side.reporting.stored import Stored, load_tree
from placement.service.reads.catalog import CLASSES, TRAITS
from placement.service.reads.providers import find_provider, get_provider


def outcome_if_done(snapshot: sa.Connection, report: Report) -> ReportOutcome | None:
    """Return the outcome if the report changes nothing, and otherwise None.

    Most reports change nothing, and a lock would make every worker load the tree again.
    """
    if not (root := find_host(snapshot, report.host)) or root.parent_uuid:
        return None
    plan = make_plan(report, load_tree(snapshot, root.id))
    return None if plan.steps or plan.emptied else plan.outcome


def take_in(
    connection: sa.Connection,
    report: Report,
    done: ReportOutcome | None,
    reporter: str,
    ttl_seconds: int,
    settings: Settings,
) -> ReportOutcome:
    """Merge a report into the host's tree, record a heartbeat, and return the outcome.

    `done` is what `outcome_if_done` gave. It raises HeartbeatConflict, and so writes nothing, while
    another machine reports the host.
    """
    scope.require_root_name(connection, report.host)
    root, is_new = _root(connection, report.host, settings)
    outcome = done
    if outcome is None or is_new:
        locks.lock_trees(connection, [root.id])
        tree = load_tree(connection, root.id)
        plan = make_plan(report, tree)
        uuids, outcome = {each.name: each.uuid for each in tree}, plan.outcome
        for old, new in plan.steps:
            if old.id is None or old.parent != new.parent:
                _place(connection, old, new, uuids, settings, outcome)
        writer = Writer(connection, settings.traits)
        for old, new in plan.steps:
            if new.name in uuids:
                is_created = old.id is None or (is_new and old.id == root.id)
                write(writer, old, new, report.host, outcome, is_created=is_created)
        for switch in plan.emptied:
            _delete(connection, switch, report.host, outcome)
        cpus.require_distinct(connection, root.id)
        first_release.end_heartbeat(connection, tree[0], reporter)
    waiting = outcome.waiting and outcome.waiting[:MAX_REASON_LENGTH]
    try:
        states.record_heartbeat(connection, root.uuid, reporter, ttl_seconds, waiting)
    except ProviderNotFound:
        raise Raced from None  # the host was deleted, and the next attempt creates it
    return dataclasses.replace(outcome, waiting=waiting)


def find_host(connection: sa.Connection, host: str) -> Provider | None:
    return find_provider(connection, uuid_of(host))


def _root(connection: sa.Connection, host: str, settings: Settings) -> tuple[Provider, bool]:
    """Return the host's root provider, and whether it had to be created."""
    if not (root := find_host(connection, host)):
        pools.lock_membership(connection)
        root = find_host(connection, host)  # another report may have come first
    if not root:
        try:
            return providers.create(connection, uuid_of(host), host, None, settings.limits), True
        except DuplicateProvider:
            raise DuplicateProvider(
                f"A provider named {host} exists, and no agent made it. Rename or delete it, or "
                "report under another name."
            ) from None
    if root.parent_uuid is not None:
        raise Conflict(f"{host} lies below another provider, and a reported host must be a root.")
    return root, False


def _place(
    connection: sa.Connection,
    old: Stored,
    new: Stored,
    uuids: dict[str, str],
    settings: Settings,
    outcome: ReportOutcome,
) -> None:
    """Create or move a provider, and add it to `uuids`. A refusal costs only that provider."""
    try:
        if new.parent not in uuids:
            raise Conflict(f"Its parent {new.parent} does not exist.")
        if old.id:
            providers.follow_hardware(connection, new.uuid, uuids[new.parent], settings.limits)
        else:
            providers.create(connection, new.uuid, new.name, uuids[new.parent], settings.limits)
        uuids[new.name] = new.uuid
    except (Conflict, Invalid) as error:
        outcome.warnings.append(f"{new.name} cannot be put under {new.parent}: {error}")


def _delete(connection: sa.Connection, switch: Stored, host: str, outcome: ReportOutcome) -> None:
    """Delete a switch that its devices have left. It stays if one of them could not be moved."""
    with contextlib.suppress(ProviderHasChildren):
        providers.delete(connection, switch.uuid)
        details = ("deleted, since it no longer groups devices",)
        outcome.changes.append(Change(Action.UPDATE, "provider", switch.name, host, details))


def write(
    writer: Writer, old: Stored, new: Stored, host: str, outcome: ReportOutcome, *, is_created: bool
) -> None:
    """Take one provider of a locked tree from `old` to `new`, and add the change to `outcome`."""
    connection = writer.connection
    provider = get_provider(connection, new.uuid)
    recording.watch(connection, [provider.id])
    if new.traits != old.traits:
        new = _write_traits(writer, old, new, outcome)
    if (new.reported_name, new.distances) != (old.reported_name, old.distances):
        own = sa.update(tables.providers).where(tables.providers.c.id == provider.id)
        connection.execute(own.values(reported_name=new.reported_name, distances=new.distances))
    if new.record and new.record != old.record:
        records.store(connection, provider.id, new.record)
    if new.missing != old.missing:
        records.set_missing(connection, provider.id, provider.root_id, new.missing)
    if new.cpus != old.cpus:
        cpus.store(connection, provider, new.cpus)
        cpus.assign_to_existing_claims(connection, provider)
    writer.define(CLASSES, new.inventories.keys() - old.inventories.keys())
    inventories.store(connection, provider, new.inventories)
    inventories.keep_only(connection, provider, new.inventories)
    if (new.inventories, new.cpus) != (old.inventories, old.cpus):
        generations.advance(connection, get_provider(connection, new.uuid))
    details = tuple(_describe(old, new))
    if details or is_created:
        action = Action.CREATE if is_created else Action.UPDATE
        outcome.changes.append(Change(action, "provider", new.name, host, details))


def _write_traits(writer: Writer, old: Stored, new: Stored, outcome: ReportOutcome) -> Stored:
    """Write as much of the change of traits as their rules allow, and return what `new` then is."""
    assert new.record is not None
    writer.define(TRAITS, new.traits - old.traits)
    written = old.traits
    # A trait that flaps cannot be added, but one that no longer holds can still be removed.
    for wanted in (new.traits, new.traits & old.traits):
        try:
            traits.replace(writer.connection, new.uuid, wanted, None, writer.settings)
        except (TraitsInUse, TraitFlapping) as error:
            if wanted == new.traits:
                outcome.warnings.append(f"The traits of {new.name} are not up to date: {error}")
                outcome.is_settled = False
        else:
            written = wanted
            break
    # Those that could not be removed are still the agent's to remove.
    record = dataclasses.replace(new.record, traits=new.record.traits | (written - new.traits))
    return dataclasses.replace(new, traits=written, record=record)


def _describe(old: Stored, new: Stored) -> Iterator[str]:
    """Yield a line of text for each change that people can see."""
    if new.missing != old.missing:
        yield "missing, and no longer offered" if new.missing else "back"
    if old.id and new.parent != old.parent:
        yield differences.change_line("parent", old.parent, new.parent)
    yield from differences.describe(_contents(old), _contents(new))
    if not old.missing and not new.missing:
        for name in sorted(old.inventories.keys() & new.inventories.keys()):
            if bool(old.offered_total(name)) != bool(new.offered_total(name)):
                yield f"{name} is {'offered again' if new.offered_total(name) else 'withdrawn'}"
    yield from differences.change_lines(_facts(old), _facts(new))


def _contents(provider: Stored) -> Contents:
    return Contents(frozenset(provider.inventories.items()), provider.traits, cpus=provider.cpus)


def _facts(provider: Stored) -> Mapping[str, str | None]:
    gpu_ids = ",".join(provider.record.gpu_ids if provider.record else ())
    return {"GPU ids": gpu_ids, "distances": provider.distances}
