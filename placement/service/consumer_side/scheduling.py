"""Choosing and claiming in one call. A lost race is run again, so no_fit means that none fits."""

import dataclasses
import time
from collections.abc import Sequence

import sqlalchemy as sa

from placement.db import tables
from placement.db.connection.database import Database
from placement.db.connection.driver import Prepared
from placement.db.search.cache import TreeCache, joined, name_set
from placement.db.sql import availability
from placement.db.sql.batches import KEYS
from placement.engine.schedule.ranking import Offer
from placement.model.claims import Amounts, Claim
from placement.model.cpus import PCPU
from placement.model.errors import Conflict, Invalid, Unavailable
from placement.model.explanations import Explanation, NoFit
from placement.model.names import COMPUTE_STATUS_DISABLED
from placement.model.scheduling import NewConsumer, Placement, ScheduleRequest
from placement.model.settings import Settings
from placement.service import cpu_ids
from placement.service.consumer_side import choosing, claims, receipts

_RETRY_SECONDS = 30

_providers = tables.providers
_AS_IT_STANDS = Prepared(
    sa.select(
        *_providers.c["id", "root_id"],
        joined(tables.provider_traits, "trait"),
        joined(tables.provider_aggregates, "aggregate"),
        availability.root_is_offered(_providers.c.root_id),
        availability.ANY_INNER_OUT,
    ).where(_providers.c.id.in_(KEYS))
)


class _Outdated(Conflict):
    """A provider is no longer what it was chosen for."""


def preview(
    database: Database, cache: TreeCache, settings: Settings, request: ScheduleRequest
) -> list[Placement] | Explanation:
    outcome = database.glance(choosing.choose, cache, settings, request)
    if outcome.is_complete:
        return [_placement(offer) for offer in outcome.offers]
    return database.glance(choosing.explain, cache, settings, request, outcome)


def claim(
    database: Database, cache: TreeCache, settings: Settings, request: ScheduleRequest
) -> list[Placement]:
    deadline = time.monotonic() + _RETRY_SECONDS
    while time.monotonic() < deadline:
        if earlier := receipts.replay(database, request):
            return database.glance(_with_cpus, earlier)
        outcome = database.glance(choosing.choose, cache, settings, request)
        if not outcome.is_complete:
            # It may have been this very request, sent twice, that took the last room.
            if earlier := receipts.replay(database, request):
                return database.glance(_with_cpus, earlier)
            raise NoFit(database.glance(choosing.explain, cache, settings, request, outcome))
        try:
            return database.consume(_claim, request, outcome.offers)
        except (Conflict, Invalid):
            continue  # another write came between the choice and the claim
    raise Unavailable("The fleet kept changing under this request. Nothing was claimed.")


def _claim(
    connection: sa.Connection, request: ScheduleRequest, offers: Sequence[Offer]
) -> list[Placement]:
    placements = [
        dataclasses.replace(_placement(offer), consumer_uuid=consumer.uuid)
        for offer, consumer in zip(offers, request.consumers, strict=True)
    ]
    pairs = zip(request.consumers, placements, strict=True)
    claims.write(connection, [_claim_of(request, *pair) for pair in pairs])
    _require_unchanged(connection, offers)
    return _with_cpus(connection, placements) if PCPU in request.classes else placements


def _with_cpus(connection: sa.Connection, placements: list[Placement]) -> list[Placement]:
    held = cpu_ids.held_by(connection, [each.consumer_uuid or "" for each in placements])
    return [each.with_cpus(held.get(each.consumer_uuid or "", {})) for each in placements]


def _claim_of(request: ScheduleRequest, consumer: NewConsumer, placement: Placement) -> Claim:
    return Claim(
        consumer.uuid,
        placement.allocations,
        consumer.project_id,
        consumer.user_id,
        consumer.consumer_type,
        receipt=receipts.of(request, consumer, placement),
    )


def _require_unchanged(connection: sa.Connection, offers: Sequence[Offer]) -> None:
    """The claim has locked the trees, so a slot that still has its function now keeps it."""
    plans = [offer.plan for offer in offers]
    nodes = [source.node for plan in plans for split in plan.splits.values() for source in split]
    chosen = {node.id: node for node in (*nodes, *(plan.root for plan in plans))}
    lineages = {each for node in chosen.values() for each in node.lineage}
    rows = _AS_IT_STANDS.rows_for(connection, sorted(lineages))
    any_inner_out = any(row[-1] for row in rows)
    withheld = availability.inner_withheld(connection) if any_inner_out else frozenset()
    for provider_id, root_id, traits, aggregates, is_offered, _ in rows:
        if node := chosen.get(provider_id):
            now = root_id, name_set(traits), name_set(aggregates)
            is_same = now == (node.root_id, node.traits, node.aggregates)
        else:
            is_same = COMPUTE_STATUS_DISABLED not in name_set(traits)
        if not (is_same and is_offered) or provider_id in withheld:
            raise _Outdated


def _placement(offer: Offer) -> Placement:
    plan = offer.plan
    shares: dict[str, dict[str, Amounts]] = {name: {} for name in plan.splits}
    for name, split in plan.splits.items():
        for source, amount in split.items():
            shares[name].setdefault(source.node.uuid, {})[source.resource_class] = amount
    return Placement(
        plan.root.uuid,
        plan.root.name,
        shares,
        {name: [cell.uuid for cell in cells] for name, cells in plan.cells.items()},
        sorted(set(plan.preferred_met)),
        offer.rank.score,
    )
