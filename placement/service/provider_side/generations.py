"""The start and the end of a write to a provider: `lock` it, then `advance` its generation.

The generation gives clients optimistic concurrency: a write that names an old one is refused.
"""

import dataclasses
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from placement.db import locks, timestamps
from placement.db.connection.errors import Raced
from placement.db.connection.transaction import Transaction
from placement.db.events import recording
from placement.db.tables import providers
from placement.model.fleet.providers import Provider
from placement.service import scope
from placement.service.reads.providers import get_provider

_ADVANCE = sa.update(providers).where(providers.c.id == sa.bindparam("provider"))


def lock_more(connection: sa.Connection, root_ids: Iterable[int]) -> None:
    """Lock trees that a write may not have foreseen in the one call with which it locks its own.

    Once it holds any tree, the lock order forbids waiting, so a busy one raises Raced.
    """
    root_ids, held = set(root_ids), Transaction.of(connection).trees
    if held and (missing := root_ids - held.keys()):
        locks.try_to_lock_trees(connection, missing, wait=False)
        if not missing <= held.keys():
            raise Raced
    locks.lock_trees(connection, root_ids)


def lock_all(
    connection: sa.Connection, uuids: Sequence[str], with_trees: Iterable[int] = ()
) -> list[Provider]:
    """Lock the providers' trees, check the scope, and return the providers as they then are.

    All that is then written to them gets its events. It raises Raced if one has meanwhile moved to
    a tree that is not locked.
    """
    roots = {get_provider(connection, uuid).root_id for uuid in uuids}
    lock_more(connection, roots.union(with_trees))
    locked = [get_provider(connection, uuid) for uuid in uuids]
    if any(provider.root_id not in roots for provider in locked):
        raise Raced
    for uuid in uuids:
        scope.require_provider(connection, uuid, or_export=True)
    recording.watch(connection, (provider.id for provider in locked))
    return locked


def lock(
    connection: sa.Connection,
    uuid: str,
    expected_generation: int | None = None,
    with_trees: Iterable[int] = (),
) -> Provider:
    """Lock the provider's tree and return the provider, if its generation is the expected one."""
    (provider,) = lock_all(connection, [uuid], with_trees)
    provider.require_generation(expected_generation)
    return provider


def advance(connection: sa.Connection, provider: Provider, steps: int = 1) -> Provider:
    """Add `steps` to a locked provider's generation, and return the provider as it then is."""
    generation, now = provider.generation + steps, timestamps.now(connection)
    connection.execute(
        _ADVANCE, {"provider": provider.id, "generation": generation, "updated_at": now}
    )
    return dataclasses.replace(provider, generation=generation, modified_at=now)
