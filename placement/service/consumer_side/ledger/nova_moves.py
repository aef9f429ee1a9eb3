"""Telling Nova's migrations and evacuations from new claims, so that no quota refuses them.

Nova gives its consumers no type, so both are told by the form of their writes:

- A migration hands the instance's allocations to a new consumer, its *stand-in*, in one POST. The
  instance then claims its second place as a new consumer.
- An evacuation adds the second place, on another host, to all that the instance holds.

Both places count as the project's use, so releasing either frees no more than it took. Only writes
of allocations are taken for moves, and a tenant can make none. A consumer whose type says that it
is another scheduler's makes no moves, since a job that grows by a host makes the same write.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import sqlalchemy as sa

from placement.db.sql.batches import KEYS, rows_for
from placement.db.tables import allocations, consumers, providers
from placement.model.changes import Claim
from placement.model.fleet.hardware import MEMORY_MB
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.search.trees import ProviderNode
from placement.service.consumer_side.effects.before import Before
from placement.service.consumer_side.effects.effect import Effect

_NOVA_TYPES = (None, "INSTANCE", "MIGRATION")  # none, or the plain names of its two kinds
_HELD_BY_STAND_INS = (
    sa.select(*consumers.c["stands_in_for", "project_id", "id"], providers.c.root_id)
    .add_columns(*allocations.c["resource_class", "amount"])
    .join_from(consumers, allocations)
    .join(providers, providers.c.id == allocations.c.provider_id)
    .where(consumers.c.stands_in_for.in_(KEYS), consumers.c.stands_in_for.is_not(None))
)


def stand_ins(before: Before) -> dict[str, str]:
    """Return, for each new consumer that takes over all that another gives up, the other's uuid."""
    claims, old, leaving = before.claims, before.old_claims, defaultdict(list)
    for claim in claims:
        if not claim.allocations and claim.consumer_uuid in old:
            leaving[_contents(old[claim.consumer_uuid])].append(claim.consumer_uuid)
    return {
        claim.consumer_uuid: sources.pop()
        for claim in (claims if leaving else ())
        if claim.consumer_uuid not in old and (sources := leaving.get(_contents(claim)))
    }


def second_places(connection: sa.Connection, effect: Effect) -> dict[str, Counter[str]]:
    """Return, by project, how much of the claims only repeats a place that a consumer is leaving.

    The claims have been written, so a stand-in that they release counts for nothing.
    """
    claims, old, by_uuid = effect.before.claims, effect.before.old_claims, effect.by_uuid
    written = {each.consumer_uuid: each for each in claims if _may_be_novas(each, effect.before)}
    by_stand_in: dict[str, dict[object, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for row in rows_for(connection, _HELD_BY_STAND_INS, sorted(written.keys() - old.keys())):
        if row.project_id == written[row.stands_in_for].project_id:
            by_stand_in[row.stands_in_for][row.id, row.root_id][row.resource_class] += row.amount
    repeated: dict[str, Counter[str]] = defaultdict(Counter)
    for uuid, claim in written.items():
        before = old.get(uuid)
        places = _evacuated(before, claim, by_uuid) if before else by_stand_in[uuid].values()
        added = claim.totals - before.totals if before else claim.totals
        repeated[claim.project_id] += added & _largest(places)
    return repeated


def _may_be_novas(claim: Claim, before: Before) -> bool:
    row = before.consumers.get(claim.consumer_uuid)
    types = {claim.consumer_type, (row or claim).consumer_type}
    return not (claim.origin or (row and row.preemptible)) and types.issubset(_NOVA_TYPES)


def _evacuated(
    old: Claim, new: Claim, by_uuid: Mapping[str, ProviderNode]
) -> Iterable[Counter[str]]:
    """Return what the consumer held of each tree, if it keeps that and adds one other host."""
    by_tree: dict[int, Counter[str]] = defaultdict(Counter)
    for uuid, amounts in old.allocations.items():
        if new.allocations.get(uuid) != amounts:
            return ()
        by_tree[by_uuid[uuid].root_id].update(amounts)
    hosts = {
        by_uuid[uuid].root_id
        for uuid in new.allocations.keys() - old.allocations.keys()
        # A host may share its own disk. Only a host gives an instance its memory.
        if SHARES_VIA_AGGREGATE not in by_uuid[uuid].traits or MEMORY_MB in new.allocations[uuid]
    }
    is_move = new.project_id == old.project_id and len(hosts) == 1 and hosts.isdisjoint(by_tree)
    return by_tree.values() if is_move else ()


def _largest(places: Iterable[Counter[str]]) -> Counter[str]:
    """Return the most of each class in any one place. Earlier moves may have left several."""
    largest = Counter[str]()
    for each in places:
        largest |= each
    return largest


def _contents(claim: Claim) -> tuple[str, frozenset[tuple[str, str, int]]]:
    held = ((uuid, *each) for uuid, own in claim.allocations.items() for each in own.items())
    return claim.project_id, frozenset(held)
