"""Writing the pools that differ from their description."""

import dataclasses
from collections.abc import Mapping, Sequence, Set
from typing import Any

import sqlalchemy as sa

from placement.model import hostlists
from placement.model.applying import Action, Change, PoolSpec, error_context
from placement.model.pools import Pool
from placement.model.settings import Limits
from placement.service import scope
from placement.service.provider_side import pools
from placement.service.provider_side.applying import differences, fleet_records, merging
from placement.service.reads.pools import all_pools


def apply(
    connection: sa.Connection, described: Sequence[PoolSpec], limits: Limits, *, prune: bool
) -> tuple[list[Change], list[Change]]:
    """Create or update the pools that differ, and return the changes and what was left."""
    present = {pool.name: pool for pool in all_pools(connection)}
    records = fleet_records.of_pools(connection)
    listed = {host for each in described for host in _hosts(each.pool, limits)}
    changed, left = [], []
    for each in described:
        pool, stored = each.pool, present.get(each.pool.name)
        if stored not in (None, pool) and not prune:
            with error_context(f"pools.{pool.name}"):
                pool = _merged(each, records.get(pool.name), present[pool.name], listed)
            if pool != each.pool:
                left.append(_change(pool, each.pool))
        if pool != stored:
            changed.append(pool)
    # Hosts leave before any joins, so that two pools can trade them.
    for pool in changed:
        if pool.name in present:
            with error_context(f"pools.{pool.name}.hosts"):
                _release_hosts(connection, present[pool.name], pool, limits)
    for pool in changed:
        with error_context(f"pools.{pool.name}.hosts"):
            pools.replace(connection, pool, limits)
    rewritten = {pool.name for pool in changed}
    for pool in (each.pool for each in described):
        # A changed pool may have been deleted and made anew, without its record.
        if pool.name in rewritten or pool.settings != records.get(pool.name):
            scope.require_whole_fleet(connection, "change a pool")
            fleet_records.store_of_pool(connection, pool)
    return [_change(present.get(pool.name), pool) for pool in changed], left


def _hosts(pool: Pool, limits: Limits) -> list[str]:
    with error_context(f"pools.{pool.name}.hosts"):
        return hostlists.expand(pool.hosts, limits.max_hosts)


def _merged(
    given: PoolSpec, record: Mapping[str, Any] | None, stored: Pool, listed: Set[str]
) -> Pool:
    """Return the pool with the settings and the hosts that others gave it.

    Of those hosts it loses the ones that are `listed` in another pool.
    """
    base = record or Pool(stored.name, "").settings
    fields = merging.merged_fields(given.pool.settings, given.stated, base, stored.settings)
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
