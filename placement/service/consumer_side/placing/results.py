"""The placements and claims that chosen plans come to."""

import uuid as uuids
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import orjson

from placement.engine.numa.plan import Plan
from placement.engine.schedule.ranking import Rank, RankedPlan
from placement.model.changes import ChangeSet, Claim, GangRequest, Origin, Rules
from placement.model.fleet.hardware import Locations
from placement.model.fleet.providers import Amounts
from placement.model.requests.scheduling import GangRules, Placement, ScheduleRequest
from placement.model.search.domains import DomainMap
from placement.model.search.trees import Tree
from placement.service.consumer_side.placing import replay


def unranked(plan: Plan) -> RankedPlan:
    """Return a plan on a host that was not chosen among others."""
    return RankedPlan(Rank(0, 0, plan.width, 0, plan.root.id), plan)


def placement_of(ranked: RankedPlan, domains: DomainMap | None) -> Placement:
    plan, locations = ranked.plan, {}
    shares: dict[str, dict[str, Amounts]] = {}
    for name, split in plan.splits.items():
        own = shares[name] = {}
        for inventory, amount in split.items():
            provider = inventory.provider
            own.setdefault(provider.uuid, {})[inventory.resource_class] = amount
            locations[provider.uuid] = provider.location
    return Placement(
        plan.root.uuid,
        plan.root.name,
        shares,
        {name: [each.uuid for each in used] for name, used in plan.numa_nodes.items()},
        sorted(set(plan.preferred_met)),
        ranked.rank.score,
        locations=Locations.by_group(shares, locations),
        domain=domains.name_of(plan.root.id) if domains else None,
    )


def as_one_group(tree: Tree, uuid: str, allocations: dict[str, Amounts]) -> Placement:
    """Return a placement for a claim on this host that has none stored, as after a PUT."""
    used = {each.numa_node_id for each in tree.providers if each.uuid in allocations}
    nodes = [each.uuid for each in tree.providers if each.id in used]
    return Placement(tree.root.uuid, tree.root.name, {"": allocations}, {"": nodes}, [], 0, uuid)


def claims_for(
    request: ScheduleRequest,
    placements: Sequence[Placement],
    kept: str | GangRequest | None,
    shapes: Sequence[str | None] = (),
) -> list[Claim]:
    """Return the claim of each of the request's consumers on its placement.

    Each keeps `kept` as its request, and its shape if there are `shapes`.
    """
    gang, claims = kept.gang if isinstance(kept, GangRequest) else None, []
    for each, placement, shape in zip(
        request.consumers, placements, shapes or [None] * len(placements), strict=True
    ):
        own = placement._replace(consumer_uuid=each.uuid, gang=gang)
        first = request.ttl, each.name, not request.containers and request.movable
        origin = Origin(replay.digest(request, each), own, kept, shape, *first, request.preemptible)
        who = each.project_id, each.user_id, each.consumer_type
        claims.append(Claim(each.uuid, own.allocations, *who, origin=origin))
    return claims


def kept_request(
    request: ScheduleRequest, rules: GangRules | None, gang: str | None, is_founded: bool = True
) -> str | GangRequest:
    """Return the request as its consumers keep it, who join `gang`, or found it unless it is.

    Without one they found a gang if there are several, or if there are rules that later ones could
    obey. They are in none if their `rules` are not known.
    """
    fields = orjson.dumps(request.fields).decode()
    if rules is None or (len(request.consumers) == 1 and rules == GangRules() and not gang):
        return fields
    uuid = str(uuids.uuid4())
    return GangRequest(uuid if is_founded else gang or uuid, gang or uuid, rules, fields)


def pinned(changes: ChangeSet, plans: Sequence[Plan], trees: Mapping[int, Tree]) -> ChangeSet:
    """Return the changes with what a kubelet would choose, if their claims' plans have that.

    Of several pods on a host, one whose plan has an earlier one's CPUs gets any others.
    """
    if not plans[0].pinning:
        return changes
    claims, taken = [], defaultdict[int, set[int]](set)
    sets = defaultdict[int, list[tuple[int, ...]]](list)
    for claim, plan in zip(changes.claims, plans, strict=True):
        assert plan.pinning
        cpus, root_id = plan.pinning.cpus, plan.root.id
        if taken[root_id].isdisjoint(cpus):
            claim = replace(claim, cpus=cpus)
            taken[root_id] |= cpus
        claims.append(claim)
        sets[root_id] += plan.pinning.memory_sets
    groups = {k: to for key, own in sets.items() for k, to in trees[key].grouping(own).items()}
    rules = Rules.BUT_FULL_CORES if changes.rules is Rules.ALL else changes.rules
    return replace(changes, claims=claims, rules=rules, memory_groups=groups)
