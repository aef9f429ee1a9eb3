"""The one path by which allocations, and the consumers that hold them, are written.

Capacity is checked by the conditional UPDATE that takes it, so no earlier read can let a unit go
twice. No provider generation is compared, so a claim that fits never fails for another claim's
sake. A consumer exists exactly as long as it holds something. Quotas and the history are kept here
too, in the same transaction. The claim of a reservation's copy takes what is held for it, and
gives it back there.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import sqlalchemy as sa

from placement.db import locks, tree_changes
from placement.db.connection.combining import Write
from placement.db.connection.driver import Prepared
from placement.db.connection.errors import Raced
from placement.db.search.cache import TreeCache
from placement.db.sql import conditions
from placement.db.sql.batches import KEYS, key_rows, rows_for, run_for
from placement.db.sql.dialects import NOW, NOW_MS
from placement.db.tables import allocations, consumers, copies, inventories, providers
from placement.db.tree_rows import load_trees, load_trees_around
from placement.model.claims import Claim, Unchecked
from placement.model.cpus import PCPU, FreeCores
from placement.model.errors import (
    Conflict,
    ConsumerExists,
    Invalid,
    NoRoom,
    NotFound,
    StaleConsumer,
    listed,
)
from placement.model.history import EndedBy
from placement.model.identity import ANYONE, Owner
from placement.model.trees import InventoryKey, ProviderNode, Tree, unit_sizes
from placement.service import cpu_ids
from placement.service.consumer_side import history, nova_moves, quotas
from placement.service.reads import catalog

_LOCK_CONSUMERS = (
    sa.select(*consumers.c["id", "uuid", "generation", "consumer_type", "project_id", "user_id"])
    .add_columns(*consumers.c["expires_at", "claimed_by", "reservation"])
    .add_columns(history.CLAIMED_AT.label("claimed_at"))
    .where(consumers.c.uuid.in_(KEYS))
    .order_by(consumers.c.uuid)
    .with_for_update()
)
_INSERT_CONSUMER = sa.insert(consumers).values(
    created_at=NOW,
    claimed_at=NOW_MS,
    expires_at=NOW_MS + sa.bindparam("ttl_ms", type_=sa.BigInteger),
)
_INSERT_RETURNING_IDS = _INSERT_CONSUMER.returning(consumers.c.uuid, consumers.c.id)
_INSERT_ONE = Prepared(_INSERT_RETURNING_IDS)
_IDS = sa.select(consumers.c.uuid, consumers.c.id).where(consumers.c.uuid.in_(KEYS))
_REWRITE_CONSUMER = (
    sa.update(consumers)
    .values(updated_at=NOW)
    .where(
        consumers.c.id == sa.bindparam("consumer"), consumers.c.generation == sa.bindparam("seen")
    )
)
_DELETE_CONSUMERS = sa.delete(consumers).where(consumers.c.id.in_(KEYS))

_HELD = (
    sa.select(*allocations.c["consumer_id", "provider_id", "resource_class", "amount"])
    .add_columns(*providers.c["root_id", "uuid"], NOW_MS.label("now"))
    .join_from(allocations, providers, providers.c.id == allocations.c.provider_id)
    .where(allocations.c.consumer_id.in_(KEYS))
)
_BUMP_GENERATIONS = (
    sa.update(providers)
    .where(providers.c.id.in_(KEYS))
    .values(generation=providers.c.generation + conditions.ONE, updated_at=NOW)
)
_change = sa.bindparam("change", type_=sa.BigInteger)
# Compare-and-swap: each UPDATE repeats the checks that were made on the tree, so no fault in a
# lock or a revision can let capacity go twice.
_ADD_USAGE = (
    sa.update(inventories)
    .where(
        inventories.c.provider_id == sa.bindparam("provider"),
        inventories.c.resource_class == sa.bindparam("name"),
        inventories.c.root_id == sa.bindparam("root"),
    )
    .values(used=inventories.c.used + _change)
)
_ADD_USAGE_IF_FITS = _ADD_USAGE.where(
    # An overfull provider may keep or lower its usage.
    (_change <= 0) | conditions.within_capacity(inventories, _change),
    inventories.c.min_unit == sa.bindparam("least"),
    inventories.c.max_unit == sa.bindparam("most"),
    inventories.c.step_size == sa.bindparam("step"),
)
_ADD_USAGE_IF_UNCLAIMED = _ADD_USAGE.where(
    (_change <= 0) | (_change <= inventories.c.capacity - inventories.c.used)
)
# For the claims of reservations, whose part of the change is `booked`.
_booked = sa.bindparam("booked", type_=sa.BigInteger)
_MOVE_IF_HELD = _ADD_USAGE.values(held=inventories.c.held - _booked).where(
    (_change <= _booked) | conditions.within_capacity(inventories, _change - _booked),
    (_booked < 0)
    | (_booked <= inventories.c.held) & (_change <= inventories.c.capacity - inventories.c.used),
)
_FREE_COPIES = sa.update(copies).where(copies.c.consumer.in_(KEYS)).values(consumer=sa.null())
_INSERT_ALLOCATIONS = sa.insert(allocations).values(created_at=NOW)
_DELETE_ALLOCATIONS = sa.delete(allocations).where(allocations.c.consumer_id.in_(KEYS))


def write(
    connection: sa.Connection,
    claims: Sequence[Claim],
    caller: str | None = None,
    *,
    ended_by: EndedBy | None = None,
    bump_generations: bool = True,
    trees: Mapping[int, Tree] | None = None,
    cache: TreeCache | None = None,
    are_facts: bool = False,
) -> bool:
    """Make each consumer hold exactly what its claim says, with CPU ids for its PCPU.

    It returns whether any CPU id changed hands, and raises NoRoom or QuotaExceeded for too large an
    amount. The history names the `caller`, and has `ended_by` in place of a release or a change.
    The claimed providers' `trees` may be passed if they have been read. Without `bump_generations`,
    the providers' generations stay as they are. A `cache` gets the trees as they will be.
    Claims that `are_facts` obey only capacity, and no quota, booking or unit rule.
    """
    before = _Before(connection, claims)
    ids, held = _write_consumers(connection, claims, before, caller), before.held
    locked = _LockedTrees(connection, claims, held, trees, are_facts)
    rows = [row for claim in claims for row in locked.allocation_rows(claim, ids)]

    # Only the net change counts, so a consumer never competes with what it already holds.
    changes: Counter[InventoryKey] = Counter()
    for row in rows:
        changes[row["provider_id"], row["resource_class"]] += row["amount"]
    claimed = set(changes)
    for old in held:
        changes[old.provider_id, old.resource_class] -= old.amount
    booked = before.booked_changes(claims, locked)
    moves = [locked.move_row(key, changes[key], booked[key]) for key in sorted(booked)]
    claimed, others = claimed - booked.keys(), changes.keys() - claimed - booked.keys()
    takes = [locked.usage_row(key, changes[key], checked=True) for key in sorted(claimed)]
    releases = [locked.usage_row(key, changes[key]) for key in sorted(others)]

    leaving = {ids[c.consumer_uuid] for c in claims if c.consumer_uuid in ids and not c.allocations}
    touched = locked.named | {old.provider_id for old in held if old.consumer_id in leaving}
    exact = {ids[each.consumer_uuid]: each.cpus for each in claims if each.cpus}
    cores = cpu_ids.assign(connection, *locked.cpu_counts(held, rows), exact)
    run_for(connection, _DELETE_ALLOCATIONS, [row.id for row in before.consumers.values()])
    ended = [row for claim in claims for row in before.ending(claim, locked, ended_by, caller)]
    written = locked.finish(changes, cores, booked)
    writes: list[Write] = [
        (_ADD_USAGE_IF_UNCLAIMED if are_facts else _ADD_USAGE_IF_FITS, takes),
        (_ADD_USAGE, releases),
        (_MOVE_IF_HELD, moves),
        (_FREE_COPIES, key_rows(before.booked_among(leaving))),
        (_BUMP_GENERATIONS, key_rows(sorted(touched) if bump_generations else ())),
        (_INSERT_ALLOCATIONS, rows),
        (_DELETE_CONSUMERS, key_rows(sorted(leaving))),
        history.recording(connection, ended),
        tree_changes.revising_shards(connection.dialect, locked.trees),
    ]
    last, by_project = tree_changes.storing_trees(written), before.changes_by_project(claims)

    def exempt() -> quotas.Changes:
        if are_facts:
            return by_project
        return nova_moves.second_places(connection, claims, before.claims, locked.by_uuid)

    counts = quotas.write_and_charge(connection, writes, last, by_project, exempt)
    if counts[:3] != [len(takes), len(releases), len(moves)]:
        raise Raced  # the next attempt reads the new state, and either fits or says why not
    if cache:
        cache.update(written)
    return bool(cores)


def release(
    connection: sa.Connection,
    consumer_uuid: str,
    cache: TreeCache,
    caller: str | None = None,
    owner: Owner = ANYONE,
) -> None:
    """Free all that a consumer of this `owner` holds, whatever its generation."""
    if not lock_owned(connection, consumer_uuid, owner):
        raise NotFound(f"Consumer {consumer_uuid} has no allocations.")
    release_all(connection, [consumer_uuid], cache, caller)


def release_all(
    connection: sa.Connection,
    consumer_uuids: Iterable[str],
    cache: TreeCache | None = None,
    caller: str | None = None,
    ended_by: EndedBy | None = None,
) -> None:
    """Free all that the consumers hold. No generation is checked, and no provider's is bumped."""
    nothing = [Claim(uuid, {}, "", "", generation=Unchecked.GENERATION) for uuid in consumer_uuids]
    write(connection, nothing, caller, ended_by=ended_by, bump_generations=False, cache=cache)


def lock_owned(connection: sa.Connection, uuid: str, owner: Owner) -> bool:
    """Lock the consumer, and return whether it exists and is this owner's."""
    row = lock_consumers(connection, [uuid]).get(uuid)
    return row is not None and owner.owns(row.project_id, row.user_id)


def lock_consumers(connection: sa.Connection, uuids: Iterable[str]) -> dict[str, Any]:
    """Lock the consumers in the order of their uuids, and return the rows of those that exist."""
    return {row.uuid: row for row in rows_for(connection, _LOCK_CONSUMERS, sorted(uuids))}


class _Before:
    """The claims' consumers that exist, locked, and what they have held until now."""

    def __init__(self, connection: sa.Connection, claims: Sequence[Claim]) -> None:
        # The usual claim is a new consumer's. It skips the look-up: the unique key tells if not.
        self.assumes_new = len(claims) == 1 and claims[0].generation is None
        self.assumes_new &= all(claim.allocations for claim in claims)
        uuids = (claim.consumer_uuid for claim in claims)
        self.consumers = {} if self.assumes_new else lock_consumers(connection, uuids)
        self.held = rows_for(connection, _HELD, [row.id for row in self.consumers.values()])
        self.now: int = max((each.now for each in self.held), default=0)
        self._by_consumer = defaultdict(list)
        for each in self.held:
            self._by_consumer[each.consumer_id].append(each)

    @functools.cached_property
    def claims(self) -> dict[str, Claim]:
        """What each consumer has held, by its uuid."""
        found = {}
        for uuid, row in self.consumers.items():
            found[uuid] = old = Claim(uuid, {}, row.project_id, row.user_id, row.consumer_type)
            for each in self._by_consumer[row.id]:
                old.allocations.setdefault(each.uuid, {})[each.resource_class] = each.amount
        return found

    def goes_on(self, claim: Claim) -> bool:
        """Return whether an existing consumer keeps its allocations and its owner."""
        old = self.claims[claim.consumer_uuid]
        has_same_owner = (old.project_id, old.user_id) == (claim.project_id, claim.user_id)
        return has_same_owner and old.allocations == claim.allocations

    def ending(
        self, claim: Claim, locked: "_LockedTrees", ended_by: EndedBy | None, caller: str | None
    ) -> Iterable[dict[str, Any]]:
        """Return the history's rows for what the claim replaces."""
        if not (row := self.consumers.get(claim.consumer_uuid)) or self.goes_on(claim):
            return ()
        held = [
            (locked.by_id[own.root_id], own, each.resource_class, each.amount)
            for each in self._by_consumer[row.id]
            for own in [locked.by_id[each.provider_id]]
        ]
        usual = EndedBy.CHANGE if claim.allocations else EndedBy.RELEASE
        return history.rows_of(row, held, self.now, ended_by or usual, caller)

    def changes_by_project(self, claims: Sequence[Claim]) -> quotas.Changes:
        """Return the changes of ordinary claims. A reservation has been counted already."""
        changes: dict[str, Counter[str]] = defaultdict(Counter)
        for claim in claims:
            for amounts in () if self._reservation_of(claim) else claim.allocations.values():
                changes[claim.project_id].update(amounts)
        for row in self.consumers.values():
            for each in () if row.reservation else self._by_consumer[row.id]:
                changes[row.project_id][each.resource_class] -= each.amount
        return changes

    def booked_changes(
        self, claims: Sequence[Claim], locked: "_LockedTrees"
    ) -> dict[InventoryKey, int]:
        """Return the changes of reservations' claims, or raise Conflict if one would outgrow it."""
        changes = Counter[InventoryKey]()
        for claim in filter(self._reservation_of, claims):
            own = Counter(dict(locked.amounts_of(claim)))
            if row := self.consumers.get(claim.consumer_uuid):
                held = self._by_consumer[row.id]
                own.subtract({(e.provider_id, e.resource_class): e.amount for e in held})
                if +own or (claim.allocations and claim.project_id != row.project_id):
                    raise Conflict(
                        f"Consumer {row.uuid} has a copy of reservation {row.reservation}, so it "
                        "cannot grow, move or change its project."
                    )
            changes.update(own)
        return {key: change for key, change in changes.items() if change}

    def booked_among(self, consumer_ids: Set[int]) -> list[str]:
        """Return the uuids of those of the consumers that have a copy of a reservation."""
        return [
            u for u, row in self.consumers.items() if row.reservation and row.id in consumer_ids
        ]

    def _reservation_of(self, claim: Claim) -> str | None:
        row = self.consumers.get(claim.consumer_uuid)
        return row.reservation if row else claim.reservation


def _write_consumers(
    connection: sa.Connection, claims: Sequence[Claim], before: _Before, caller: str | None
) -> dict[str, int]:
    """Check the consumers' generations, and insert or update those that will hold something.

    Return every consumer's id by uuid.
    """
    existing = before.consumers
    new, rewritten, stand_ins = [], [], nova_moves.stand_ins(claims, before.claims)
    for claim in sorted(claims, key=lambda claim: claim.consumer_uuid):
        row = existing.get(claim.consumer_uuid)
        actual = row.generation if row else None
        if not isinstance(claim.generation, Unchecked) and claim.generation != actual:
            if claim.generation is None:
                raise ConsumerExists(claim.consumer_uuid)
            raise StaleConsumer(claim.consumer_uuid, claim.generation, actual)
        if not claim.allocations:
            continue
        values: dict[str, Any] = {
            "project_id": claim.project_id,
            "user_id": claim.user_id,
            "consumer_type": claim.consumer_type or (row.consumer_type if row else None),
            "generation": (actual or 0) + 1,
        }
        # A later claim replaces or clears the idempotency record, but leaves a lease running.
        record = claim.idempotency_record
        values["request_digest"] = record and record.request_digest
        values["placement"] = record and record.placement
        values["shape"] = claim.shape
        values["claimed_by"] = caller
        if row:
            values["claimed_at"] = before.now or row.claimed_at
            if before.goes_on(claim):
                values |= {"claimed_at": row.claimed_at, "claimed_by": row.claimed_by}
            rewritten.append(values | {"consumer": row.id, "seen": actual})
        else:
            ttl = record.ttl if record else None
            lease = {"ttl": ttl, "ttl_ms": ttl and ttl * 1000}
            values |= {"uuid": claim.consumer_uuid, "reservation": claim.reservation}
            new.append(values | lease | {"stands_in_for": stand_ins.get(claim.consumer_uuid)})
    if rewritten and connection.execute(_REWRITE_CONSUMER, rewritten).rowcount != len(rewritten):
        raise Raced
    ids = {uuid: row.id for uuid, row in existing.items()}
    try:
        if new:
            ids |= _insert_consumers(connection, new)
    except sa.exc.IntegrityError:
        if before.assumes_new:
            raise ConsumerExists(claims[0].consumer_uuid) from None
        raise Raced from None  # the next attempt finds the consumer
    return ids


def _insert_consumers(connection: sa.Connection, rows: list[dict[str, Any]]) -> dict[str, int]:
    """Insert the consumers, and return their ids by uuid."""
    if connection.dialect.insert_returning:
        if len(rows) == 1:
            return dict(_INSERT_ONE.rows(connection, **rows[0]))
        return {row.uuid: row.id for row in connection.execute(_INSERT_RETURNING_IDS, rows)}
    # MySQL, and SQLite before 3.35, have no RETURNING, and tell the id of only a single row.
    result = connection.execute(_INSERT_CONSUMER, rows)
    if len(rows) == 1:
        return {rows[0]["uuid"]: result.lastrowid}
    return dict(rows_for(connection, _IDS, [row["uuid"] for row in rows]))


class _LockedTrees:
    """The trees that some claims take from or give back to, as they are under their locks.

    They are read before they are locked, and again only if their revision has changed meanwhile.
    """

    def __init__(
        self,
        connection: sa.Connection,
        claims: Sequence[Claim],
        held: Sequence[Any],
        read: Mapping[int, Tree] | None,
        are_facts: bool,
    ) -> None:
        self._are_facts = are_facts
        uuids = {uuid for claim in claims for uuid in claim.allocations}
        read = dict(read or load_trees_around(connection, sorted(uuids)))
        if unknown := uuids - {each.uuid for tree in read.values() for each in tree.providers}:
            raise Invalid(f"allocations: no such resource provider: {listed(unknown)}.")
        left = {old.root_id for old in held} - read.keys()
        read |= {tree.root.id: tree for tree in load_trees(connection, left)}
        self._changed = tree_changes.writes_of(connection).changed
        self._is_only_write = not self._changed
        locks.lock_trees(connection, read)
        self.trees = locks.read_again(connection, read)

        self.by_id = {each.id: each for tree in self.trees.values() for each in tree.providers}
        self.by_uuid = {each.uuid: each for each in self.by_id.values()}
        if uuids - self.by_uuid.keys() or any(old.provider_id not in self.by_id for old in held):
            raise Raced  # a provider has gone, or moved to another tree
        self.named = {self.by_uuid[uuid].id for uuid in uuids}
        lacking = {
            name
            for claim in claims
            for uuid, amounts in claim.allocations.items()
            for name in amounts.keys() - self.by_uuid[uuid].inventories.keys()
        }
        catalog.require_known(connection, catalog.CLASSES, lacking)

    def allocation_rows(self, claim: Claim, ids: dict[str, int]) -> Iterable[dict[str, Any]]:
        """Yield the claim's rows for `allocations`, or raise NoRoom if one breaks a unit rule."""
        for uuid, amounts in claim.allocations.items():
            for name, amount in amounts.items():
                if not self._are_facts:
                    _require_unit(self.by_uuid[uuid], name, amount)
                yield {
                    "consumer_id": ids[claim.consumer_uuid],
                    "provider_id": self.by_uuid[uuid].id,
                    "resource_class": name,
                    "amount": amount,
                }

    def amounts_of(self, claim: Claim) -> Iterable[tuple[InventoryKey, int]]:
        for uuid, amounts in claim.allocations.items():
            yield from (((self.by_uuid[uuid].id, name), n) for name, n in amounts.items())

    def move_row(self, key: InventoryKey, change: int, booked: int) -> dict[str, Any]:
        """Return the parameters of _MOVE_IF_HELD, or raise NoRoom for the ordinary claims' part."""
        self.usage_row(key, change - booked, checked=True)
        return self.usage_row(key, change) | {"booked": booked}

    def usage_row(self, key: InventoryKey, change: int, *, checked: bool = False) -> dict[str, Any]:
        """Return the parameters of _ADD_USAGE or, if `checked`, of _ADD_USAGE_IF_FITS.

        It raises NoRoom, with the figures, for a change that the latter would refuse.
        """
        provider, name = self.by_id[key[0]], key[1]
        row = {"provider": provider.id, "name": name, "root": provider.root_id, "change": change}
        if not checked:
            return row
        stored = provider.inventories[name]
        stored = stored.without_rules() if self._are_facts else stored
        # Without bookings, it is left to the choice of CPU ids to find too few whole cores.
        if change > max(0, stored.slack if stored.held else stored.capacity - stored.used):
            booked = f", and {stored.held} are booked" if stored.held else ""
            raise NoRoom(
                f"No room for {change} more {name} on provider {provider.uuid}: "
                f"{stored.used} of {stored.capacity} are in use{booked}."
            )
        if self._are_facts:
            return row
        return row | {"least": stored.min_unit, "most": stored.max_unit, "step": stored.step_size}

    def cpu_counts(
        self, held: list[Any], rows: list[dict[str, Any]]
    ) -> tuple[dict[int, dict[int, int]], set[int]]:
        """Return the arguments of `cpu_ids.assign`: how many ids each consumer must now hold.

        It raises NoRoom for an amount that `full_cores_only` forbids. One that is held already may
        stay or pass to another consumer, so that a guest from before the setting can still move.
        """
        counts: dict[int, dict[int, int]] = defaultdict(dict)
        older, full_cores_only = set(), set()
        for old in held:
            if old.resource_class == PCPU:
                counts[old.provider_id][old.consumer_id] = 0
                older.add((old.provider_id, old.amount))
        for row in rows:
            if row["resource_class"] == PCPU:
                provider, amount = self.by_id[row["provider_id"]], row["amount"]
                counts[provider.id][row["consumer_id"]] = amount
                if not self._are_facts and (cores := provider.inventories[PCPU].full_cores):
                    full_cores_only.add(provider.id)
                    if amount % cores.size and (provider.id, amount) not in older:
                        raise NoRoom(
                            f"Provider {provider.uuid} cannot give {amount} {PCPU}: its pool has "
                            f"full_cores_only, and a core has {cores.size} threads."
                        )
        return {key: own for key, own in counts.items() if self.by_id[key].cores}, full_cores_only

    def finish(
        self,
        changes: Counter[InventoryKey],
        cores: Mapping[int, FreeCores],
        booked: Mapping[InventoryKey, int],
    ) -> list[Tree]:
        """Return the trees with the changes, for the caller to store in the commit's place.

        That saves reading them again. If the transaction has locked trees for another write, which
        may go on after the claims, it returns none.
        """
        if not self._is_only_write:
            return []
        self._changed.clear()
        held = {key: -change for key, change in booked.items()}
        return [tree.after(changes, cores, held) for tree in self.trees.values()]


def _require_unit(provider: ProviderNode, name: str, amount: int) -> None:
    stored = provider.inventories.get(name)
    if stored is None:
        raise NoRoom(  # Nova's tests match the words up to the class
            f"Unable to allocate inventory: Inventory for '{name}' does not exist on "
            f"provider {provider.uuid}."
        )
    if amount not in unit_sizes(stored.min_unit, stored.max_unit, stored.step_size):
        raise NoRoom(
            f"Provider {provider.uuid} cannot give {amount} {name}: min_unit is {stored.min_unit}, "
            f"max_unit is {stored.max_unit} and step_size is {stored.step_size}."
        )
