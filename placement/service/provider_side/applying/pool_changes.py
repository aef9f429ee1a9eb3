"""Writing the pools that differ from their description."""

import dataclasses
from collections.abc import Sequence, Set
from typing import NamedTuple

import sqlalchemy as sa

from placement.model.descriptions import hostlists
from placement.model.descriptions.applying import Action, Change, PoolSpec, error_context
from placement.model.descriptions.pools import Pool
from placement.model.settings import Limits
from placement.service import scope
from placement.service.provider_side import pools
from placement.service.provider_side.applying import differences, fleet_records, merging
from placement.service.reads.pools import all_pools


class PoolPlan(NamedTuple):
    steps: list[tuple[Pool | None, Pool]]  # each pool that changes, as it is and as it is to be
    records: list[Pool]  # those to store
    left: list[Change]
    root_ids: set[int]  # of the hosts that the steps write

    @property
    def changes(self) -> list[Change]:
        return [_change(old, new) for old, new in self.steps]


def make_plan(
    connection: sa.Connection, described: Sequence[PoolSpec], limits: Limits, *, prune: bool
) -> PoolPlan:
    """Return the plan that makes the pools match their description."""
    present = {pool.name: pool for pool in all_pools(connection)}
    records = fleet_records.of_pools(connection)
    listed = {host for each in described for host in _hosts(each.pool, limits)}
    steps, to_record, left, touched = [], [], [], set()
    for each in described:
        pool, stored = each.pool, present.get(each.pool.name)
        if stored and _differs(stored, pool) and not prune:
            with error_context(f"pools.{pool.name}"):
                pool = _merged(each, records.get(pool.name), present[pool.name], listed)
            if _differs(pool, each.pool):
                left.append(_change(pool, each.pool))
        if _differs(stored, pool):
            steps.append((stored, pool))
            touched |= _touched(stored, pool, limits)
        # A changed pool may be deleted and made anew, without its record.
        if _differs(stored, pool) or _differs(records.get(pool.name), each.pool):
            scope.require_whole_fleet(connection, "change a pool")
            to_record.append(each.pool)
    return PoolPlan(steps, to_record, left, set(pools.roots_named(connection, touched)))


def write(connection: sa.Connection, plan: PoolPlan, limits: Limits) -> None:
    # Hosts leave before any joins, so that two pools can trade them.
    for old, new in plan.steps:
        if old:
            with error_context(f"pools.{new.name}.hosts"):
                _release_hosts(connection, old, new, limits)
    for _, new in plan.steps:
        with error_context(f"pools.{new.name}.hosts"):
            pools.replace(connection, new, limits)
    for pool in plan.records:
        fleet_records.store_of_pool(connection, pool)


def _differs(old: Pool | None, new: Pool) -> bool:
    """Return True unless the same settings are in force, whether given or by default."""
    return old is None or old.settings != new.settings


def _touched(old: Pool | None, new: Pool, limits: Limits) -> set[str]:
    """Return the hosts that join or leave a pool, or all if their free room changes."""
    after = set(_hosts(new, limits))
    if old is None:
        return after
    before = set(hostlists.expand_stored(old.hosts))
    return before ^ after if old.full_cores_only == new.full_cores_only else before | after


def _hosts(pool: Pool, limits: Limits) -> list[str]:
    with error_context(f"pools.{pool.name}.hosts"):
        return hostlists.expand(pool.hosts, limits.max_hosts)


def _merged(given: PoolSpec, record: Pool | None, stored: Pool, listed: Set[str]) -> Pool:
    """Return the pool with the settings and the hosts that others gave it.

    Of those hosts it loses the ones that are `listed` in another pool.
    """
    base = (record or Pool(stored.name, "")).given_settings
    fields = merging.merged_fields(
        given.pool.given_settings, given.stated, base, stored.given_settings
    )
    now = set(hostlists.expand_stored(stored.hosts))
    others = now.difference(listed, hostlists.expand_stored(base["hosts"]) if record else ())
    if others:
        hosts = hostlists.edited(given.pool.hosts, others, ())
        fields["hosts"] = stored.hosts if set(hostlists.expand_stored(hosts)) == now else hosts
    return Pool.of_settings(stored.name, fields)


def _release_hosts(connection: sa.Connection, old: Pool, new: Pool, limits: Limits) -> None:
    """Take out of the pool the hosts that its new host list does not name."""
    before = set(hostlists.expand_stored(old.hosts))
    after = set(hostlists.expand(new.hosts, limits.max_hosts))
    if before.isdisjoint(after):
        pools.delete(connection, old.name)
    elif before - after:
        pools.replace(connection, dataclasses.replace(old, hosts=",".join(before & after)), limits)


def _change(old: Pool | None, new: Pool) -> Change:
    details = tuple(differences.change_lines((old or Pool(new.name, "")).settings, new.settings))
    return Change(Action.UPDATE if old else Action.CREATE, "pool", new.name, details=details)
