"""The CPUs of many providers. They come as text, since a row for each CPU is far too slow."""

import functools
from typing import NamedTuple

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for
from placement.db.sql.dialects import as_text
from placement.db.tables import consumers, cpus, providers
from placement.model.fleet import Cpus
from placement.service import cpu_ids


class _Thread(NamedTuple):
    cpu: int
    core: int
    reserved: int


def _listed(*columns: sa.ColumnElement[int]) -> sa.ColumnElement[str]:
    return sa.func.aggregate_strings(as_text(*columns, separator=" "), ",")


_own = cpus.c.provider_id == providers.c.id
_of_trees = providers.c.root_id.in_(KEYS)
_threads = sa.select(_listed(cpus.c.cpu, cpus.c.core, sa.cast(cpus.c.reserved, sa.Integer)))
_LAYOUTS = sa.select(providers.c.id, _threads.where(_own).scalar_subquery()).where(_of_trees)
_holder = sa.select(consumers.c.uuid).where(consumers.c.id == cpus.c.consumer_id)
_ASSIGNED = (
    sa.select(cpus.c.provider_id, _holder.scalar_subquery(), _listed(cpus.c.cpu))
    .where(cpus.c.provider_id.in_(sa.select(providers.c.id).where(_of_trees)))
    .where(cpus.c.consumer_id + 0 > 0)  # not by its index, which spans the whole fleet
    .group_by(cpus.c.provider_id, cpus.c.consumer_id)
)


def of_trees(connection: sa.Connection, root_ids: list[int]) -> dict[int, Cpus]:
    """By provider id, for those that report their cores."""
    layout = functools.cache(_layout)
    rows = rows_for(connection, _LAYOUTS, root_ids)
    found = {provider_id: Cpus(*layout(text), {}) for provider_id, text in rows if text}
    for provider_id, consumer, ids in rows_for(connection, _ASSIGNED, root_ids):
        found[provider_id].assigned[consumer] = [*map(int, ids.split(","))]
    return found


def _layout(text: str) -> tuple[list[list[int]], list[int]]:
    threads = sorted(_Thread(*map(int, each.split())) for each in text.split(","))
    return cpu_ids.cores_of(threads), [each.cpu for each in threads if each.reserved]
