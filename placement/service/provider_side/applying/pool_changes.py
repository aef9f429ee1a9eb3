"""Writing the pools that differ from their description."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from placement.model import hostlists
from placement.model.applying import Action, Change, error_context
from placement.model.pools import DYNAMIC, Pool
from placement.model.settings import Limits
from placement.service.provider_side import pools
from placement.service.provider_side.applying import differences
from placement.service.reads.pools import all_pools


def apply(connection: sa.Connection, wanted: Sequence[Pool], limits: Limits) -> list[Change]:
    """Create or update the pools that differ from `wanted`, and return the changes."""
    present = {pool.name: pool for pool in all_pools(connection)}
    changed = [pool for pool in wanted if pool != present.get(pool.name)]
    # Hosts leave before any joins, so that two pools can trade them.
    for pool in changed:
        if pool.name in present:
            with error_context(f"pools.{pool.name}.hosts"):
                _release_hosts(connection, present[pool.name], pool, limits)
    for pool in changed:
        with error_context(f"pools.{pool.name}.hosts"):
            pools.replace(connection, pool, limits)
    return [_change(present.get(pool.name), pool) for pool in changed]


def _release_hosts(connection: sa.Connection, old: Pool, new: Pool, limits: Limits) -> None:
    """Take out of the pool the hosts that its new host list does not name."""
    before = set(hostlists.expand_stored(old.hosts))
    after = set(hostlists.expand(new.hosts, limits.max_hosts))
    if before.isdisjoint(after):
        pools.delete(connection, old.name)
    elif before - after:
        pools.replace(connection, dataclasses.replace(old, hosts=",".join(before & after)), limits)


def _change(old: Pool | None, new: Pool) -> Change:
    details = tuple(differences.change_lines(_fields(old or Pool(new.name, "")), _fields(new)))
    return Change(Action.UPDATE if old else Action.CREATE, "pool", new.name, details=details)


def _fields(pool: Pool) -> dict[str, Any]:
    return {
        "hosts": pool.hosts,
        **dataclasses.asdict(pool.cpu),
        "topology_policy": pool.topology_policy or DYNAMIC,
        "full_cores_only": pool.full_cores_only,
    }
