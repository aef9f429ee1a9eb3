"""POST /schedule/verdicts: whether one consumer fits each of some hosts, and if not, why.

The totals refuse most hosts that lack room. Of the others, one of all alike hosts is planned.
"""

from collections.abc import Iterator

import numpy as np

from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.schedule.state import ScheduleState
from placement.engine.schedule.strategies import RankingStrategy
from placement.engine.schedule.tight.strategy import Tight
from placement.model.errors import QuotaExceeded
from placement.model.requests.scheduling import ScheduleRequest, Strategy
from placement.model.requests.verdicts import Cause, Reason, Verdicts
from placement.model.search.host_table import EqualHosts, Ints, Mask
from placement.model.search.totals import Room
from placement.model.search.trees import Tree
from placement.service.consumer_side.search import choosing
from placement.service.consumer_side.search.snapshot import Snapshot

_UNKNOWN = Reason(Cause.UNKNOWN, "the host has not been reported")
_OUT_OF_SERVICE = Reason(Cause.OUT_OF_SERVICE, "the host is disabled or down")
_EXCLUDED = Reason(Cause.EXCLUDED, "the host's pool, aggregates or traits rule it out")


def judge(fleet: Snapshot, request: ScheduleRequest) -> Verdicts:
    """Return a verdict on each of the request's `hosts`, as they all were at one moment."""
    fleet.pin()
    stats = fleet.stats(request)
    resolved, host_policies = choosing.resolved(request, stats, fleet.settings)
    view, budget = fleet.view(resolved, stats), Budget(fleet.settings.limits.search_budget)
    state = ScheduleState(resolved, view.context, host_policies, budget)
    strategy = state.strategy
    if resolved.strategy is Strategy.TIGHT:
        strategy = Tight(view, fleet.learner.valuation(view), resolved, stats.shared, host_policies)
    found = _judge(view, state, strategy)
    if refusal := choosing.quota_refusal(request, stats):
        found = _over_quota(found, refusal)
    fleet.lacked_room = any(each.cause in (Cause.NO_ROOM, Cause.QUOTA) for each in found.refused)
    return found


def _judge(view: FleetView, state: ScheduleState, strategy: RankingStrategy) -> Verdicts:
    names = np.array(list(view.named), np.object_)
    rows = view.table.root_ids.searchsorted(list(view.named.values()))
    refused = {_UNKNOWN: sorted(state.request.hosts - view.named.keys())}
    for reason, passing in _tests(view):
        passes = passing[rows]
        refused[reason] = names[~passes].tolist()
        names, rows = names[passes], rows[passes]
    with_room = view.table.among(view.table.root_ids[rows]) & view.eligible()
    scores = 1 - strategy.costs(with_room, view.table.fractions_free(view.needs))[rows]
    if (last := view.awaiting_maintenance()) is not None and last[rows].any():
        scores = np.where(last[rows], 0, (1 + scores) / 2)
    fitting = {}
    for name, score, why in zip(
        names.tolist(), scores.round(9).tolist(), _planned(view, state, rows), strict=True
    ):
        if why:
            refused.setdefault(why, []).append(name)
        else:
            fitting[name] = score
    return Verdicts(fitting, {reason: sorted(own) for reason, own in refused.items() if own})


def _over_quota(found: Verdicts, refusal: QuotaExceeded) -> Verdicts:
    """Return the verdicts with the quota as the reason, except where more quota would not help."""
    passing = Cause.NO_ROOM, Cause.QUOTA
    refused = {why: own for why, own in found.refused.items() if why.cause not in passing}
    full = (name for why, own in found.refused.items() if why not in refused for name in own)
    if hosts := sorted([*found.fitting, *full]):
        refused[_quota_reason(refusal)] = hosts
    return Verdicts({}, refused)


def _quota_reason(refusal: QuotaExceeded) -> Reason:
    words = f"the quota of project {refusal.project_id} {refusal.bound}, and too few are left"
    return Reason(Cause.QUOTA, words)


def _tests(view: FleetView) -> Iterator[tuple[Reason, Mask]]:
    """Yield what can be told without a tree, as a reason and the hosts that escape it."""
    for each in view.closures:
        words = f"the host is {each.maintenance}"
        yield Reason(Cause.OUT_OF_SERVICE, words), ~view.table.among(each.root_ids)
    yield _OUT_OF_SERVICE, view.offered()
    stages = (Cause.TOO_SMALL, view.table.when_empty(), ""), (Cause.NO_ROOM, view.table, " free")
    for cause, table, free in stages:
        for name, (in_all, on_node, _) in view.needs.items():
            words = f"the host has fewer than {in_all} {name}{free}"
            yield Reason(cause, words), table.with_room({name: Room(in_all, 0)})
            if on_node:
                words = f"no NUMA node has {on_node} {name}{free}"
                yield Reason(cause, words), table.with_room({name: Room(0, on_node)})


def _planned(view: FleetView, state: ScheduleState, rows: Ints) -> list[Reason | None]:
    """Return why each of the rows has no plan, or None where it has one."""
    prints = view.alike()
    firsts = EqualHosts.by(prints, view.table.among(view.table.root_ids[rows])).firsts
    reasons = (_reason(view, state, tree) for tree in view.each_tree(firsts))
    by_print = dict(zip(prints[firsts].tolist(), reasons, strict=True))
    return [by_print[each] for each in prints[rows].tolist()]


def _reason(view: FleetView, state: ScheduleState, tree: Tree) -> Reason | None:
    if not view.context.is_schedulable(tree.root):
        return _OUT_OF_SERVICE
    is_admitted = state.admits(tree.root) and view.shape.root.traits.passes(tree.root.traits)
    if not (is_admitted and state.policy(tree)):
        return _EXCLUDED
    if not (plans := state.plans(tree)):
        return state.why_not(tree)
    # A pod may take more than the least that it needs.
    refusals = (each.refusal(plans[0].totals) for each in view.stats.quotas)
    return next(map(_quota_reason, filter(None, refusals)), None)
