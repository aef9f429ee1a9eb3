"""Choosing the exact CPU ids of PCPU allocations, with `pick`: whole cores first."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from typing import NamedTuple

import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.sql.batches import KEYS
from placement.db.tables import cpus
from placement.model.errors import NoRoom
from placement.model.fleet.cpus import PCPU, FreeCores, cache_by_cpu, cores_of, pick, whole_cores
from placement.model.search.trees import Tree


class _Cpu(NamedTuple):
    provider_id: int
    cpu: int
    core: int
    cache: int | None
    reserved: bool
    missing: bool
    consumer_id: int | None


class Choice(NamedTuple):
    changes: list[tuple[_Cpu, int | None]]  # each CPU that changes hands, with its new holder
    cores: dict[int, FreeCores]  # then free, by the id of each provider on which one does
    by_holder: dict[tuple[int | None, int], list[_Cpu]]  # then, by consumer and provider id


_OF_PROVIDERS = Prepared(sa.select(*cpus.c[_Cpu._fields]).where(cpus.c.provider_id.in_(KEYS)))


class Holders(NamedTuple):
    """Who has each CPU of one host, for a search to change as the commits would."""

    rows: Mapping[int, list[_Cpu]]  # by provider id, as is the next
    cores: Mapping[int, FreeCores]
    full_cores_only: bool

    @classmethod
    def of(cls, connection: sa.Connection, trees: Collection[Tree]) -> dict[int, "Holders"]:
        """Return those of the trees, by root id."""
        ids = (each.id for tree in trees for each in tree.providers if each.cores)
        rows, found = _by_provider(connection, ids), {}
        for tree in trees:
            cores = {each.id: each.cores for each in tree.providers if each.cores}
            is_full = any(each.inventories[PCPU].full_cores for each in tree.holders[PCPU])
            found[tree.root.id] = cls({key: rows[key] for key in cores}, cores, is_full)
        return found

    def after(self, consumer_id: int, counts: Mapping[int, int]) -> "Holders":
        """Return them once a consumer has so many CPUs, by provider id."""
        rows, cores = dict(self.rows), dict(self.cores)
        for key in counts.keys() & rows.keys():
            holders = _reassign(rows[key], {consumer_id: counts[key]}, self.full_cores_only)
            rows[key] = [each._replace(consumer_id=holders[each.cpu]) for each in rows[key]]
            cores[key] = _free_cores(rows[key], holders)
        return Holders(rows, cores, self.full_cores_only)


def choose(
    connection: sa.Connection,
    wanted: Mapping[int, Mapping[int, int]],
    full_cores_only: Collection[int] = (),
    exact: Mapping[int, Set[int]] | None = None,
) -> Choice:
    """Return the ids by which each consumer has as many as `wanted`, by provider and consumer id.

    The providers in `full_cores_only` give only whole cores. Providers that record no ids, and
    consumers that are not named, are left alone. The consumers in `exact` get just those ids, which
    must be free or of consumers that are named.
    """
    found = Choice([], {}, {})
    for provider_id, rows in _by_provider(connection, wanted).items():
        given = _with_exact(rows, wanted[provider_id], exact) if exact else rows
        holders = _reassign(given, wanted[provider_id], provider_id in full_cores_only)
        for row in rows:
            found.by_holder.setdefault((holders[row.cpu], provider_id), []).append(row)
        if changes := [(e, holders[e.cpu]) for e in rows if holders[e.cpu] != e.consumer_id]:
            found.changes.extend(changes)
            found.cores[provider_id] = _free_cores(rows, holders)
    return found


def _by_provider(connection: sa.Connection, provider_ids: Iterable[int]) -> dict[int, list[_Cpu]]:
    found = defaultdict(list)
    for row in map(_Cpu._make, _OF_PROVIDERS.rows_for(connection, sorted(provider_ids))):
        found[row.provider_id].append(row)
    return found


def _free_cores(rows: list[_Cpu], holders: Mapping[int, int | None]) -> FreeCores:
    return FreeCores.of(
        (row.cpu, row.core, row.cache, row.reserved, holders[row.cpu] is not None)
        for row in rows
        if not row.missing
    )


def _with_exact(
    rows: list[_Cpu], named: Collection[int], exact: Mapping[int, Set[int]]
) -> list[_Cpu]:
    """Return one provider's rows as they are once some consumers have exactly their ids."""
    new = {cpu: consumer for consumer, ids in exact.items() if consumer in named for cpu in ids}
    if any(row.cpu in new and row.consumer_id not in (None, *named) for row in rows):
        raise Raced
    return [
        row._replace(consumer_id=new.get(row.cpu))
        if row.cpu in new or row.consumer_id in exact
        else row
        for row in rows
    ]


def _reassign(
    rows: list[_Cpu], wanted: Mapping[int, int], full_cores_only: bool
) -> dict[int, int | None]:
    """Return each CPU's holder on one provider, once every consumer has its wanted count.

    Consumers keep what they can of their own CPUs. One that grows takes over a set of just the
    right size that another has released, or else picks among the free CPUs. It raises NoRoom if
    those are too few. An offline CPU is the first that a consumer gives up, and is never free.
    """
    offline = {row.cpu for row in rows if row.missing}
    cores, cache_of = cores_of(row for row in rows if not row.missing), cache_by_cpu(rows)
    holders: dict[int, int | None] = {row.cpu: row.consumer_id for row in rows}
    free = {row.cpu for row in rows if row.consumer_id is None and not row.reserved}
    released: list[set[int]] = []
    lacking = {}
    for consumer, count in wanted.items():
        own = {cpu for cpu, holder in holders.items() if holder == consumer}
        if len(own) > count:
            kept = [*pick(cores, own, count, cache_of), *sorted(own & offline)][:count]
            released.append(own.difference(kept))
            holders |= dict.fromkeys(released[-1])
        elif len(own) < count:
            lacking[consumer] = count - len(own)
    for consumer, count in list(lacking.items()):
        # Nova hands a running guest's claim to another consumer while it moves the guest. That
        # consumer must get the very CPUs that the guest still runs on.
        if same := next((each for each in released if len(each) == count), None):
            released.remove(same)
            holders |= dict.fromkeys(same, consumer)
            del lacking[consumer]
    free = free.union(*released) - offline
    for consumer, count in lacking.items():
        if full_cores_only:
            own = {cpu for cpu, holder in holders.items() if holder == consumer}
            picked = _pick_full_cores(cores, own, free, count, cache_of)
        elif len(picked := pick(cores, free, count, cache_of)) < count:
            raise NoRoom(f"A provider has only {len(picked)} CPU ids free, and {count} are needed.")
        free.difference_update(picked)
        holders |= dict.fromkeys(picked, consumer)
    return holders


def _pick_full_cores(
    cores: list[list[int]], own: set[int], free: set[int], count: int, cache_of: Mapping[int, int]
) -> list[int]:
    """Return `count` free CPUs that make whole cores with a consumer's `own`, or raise NoRoom."""
    siblings = whole_cores((core for core in cores if own & {*core}), own | free) - own
    size = max(map(len, cores), default=1)
    whole = whole_cores((core for core in cores if not size % len(core)), free)
    # Where cores differ in size, the fewest caches may have none that add up to the count.
    for caches in cache_of, None:
        picked = [*siblings, *pick(cores, whole, max(0, count - len(siblings)), caches)]
        if len(picked) == count and whole_cores(cores, own.union(picked)).issuperset(picked):
            return picked
    raise NoRoom(
        f"A provider has {len(whole)} {PCPU} free in whole cores, and cannot give {count} "
        "more: its pool has full_cores_only."
    )
