"""Explanations: of any candidates query, and of a /schedule request that does not fit."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from placement.db.search.stats import Stats
from placement.db.search.view import FleetView
from placement.engine import near_misses
from placement.engine.budget import Budget, HostBudget
from placement.engine.candidates.eligibility import demands_of
from placement.engine.candidates.search import Search
from placement.engine.near_misses import Miss
from placement.engine.numa import policies
from placement.engine.numa.host import Host
from placement.engine.schedule.layouts import sure_of_pods
from placement.engine.schedule.state import ScheduleState
from placement.model.errors import LimitExceeded, QuotaExceeded, listed
from placement.model.holdings.reservations import ALWAYS, Window
from placement.model.identity import Owner
from placement.model.requests import wording
from placement.model.requests.explanations import (
    ExplainedQuotaExceeded,
    Explanation,
    Step,
    no_such_hosts,
    too_few_fit,
)
from placement.model.requests.queries import CandidateQuery, Group, NameFilter
from placement.model.requests.scheduling import Affinity, ScheduleRequest, TopologyPolicy
from placement.model.search.trees import InventoryKey, ProviderNode
from placement.service.consumer_side.search import choosing
from placement.service.consumer_side.search.explain import nearest, obstacles
from placement.service.consumer_side.search.explain.examples import first_choice
from placement.service.consumer_side.search.explain.filter_counts import FilterCounts, first_step
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import quotas

_AT_ONCE = "all of it at once"
_PLAN_ROOM = (
    "The fleet has enough free in all, but not where it is needed. `placement plan room` finds the "
    "moves that would make room, for an operator or a scheduler."
)
_BORROW = (
    "The quota lets the project borrow this much, so it could run as preemptible, with a ttl. Its "
    "room may then be taken back."
)
_NEVER_EITHER = "More quota would not help, as it does not fit the hosts even when they are empty"


def of_query(fleet: Snapshot, query: CandidateQuery, viewer: Owner) -> Explanation:
    """Return the explanation of a candidates query. It has near misses only if no host fits."""
    budget = Budget(fleet.settings.limits.search_budget)
    terms = [f"groups {', '.join(sorted(each))} in one subtree" for each in query.same_subtrees]
    if query.isolate:
        terms.append("a provider of its own for each suffixed group")
    conditions = "".join(f", with {each}" for each in terms)
    fleet.pin()
    counts = FilterCounts(view := fleet.view(query))
    fitting, is_exact = counts.survivors_that(Search(query, budget, view.context).finds_any)
    if fitting.any():
        return Explanation(counts.steps(_AT_ONCE + conditions, fitting, is_exact), True, [])
    fleet.lacked_room = ever_fits = bool(first_choice(view.when_empty(), query, budget))
    steps, misses = _of_nothing(counts, conditions, near_misses.of_whole_amounts)
    if ever_fits and view.stats.has_bookings:
        choice = first_choice(view.unbooked(), query, budget)
        taken = zip(choice, demands_of(query), strict=True) if choice else ()
        parts = [(each, *resource) for each, demand in taken for resource in demand.resources]
        misses[:0] = _in_the_way(view, parts, viewer)
    misses[:0] = obstacles.holds_in_the_way(view) if ever_fits else ()
    return Explanation(steps, ever_fits, misses, _hint(fleet, query))


def of_refusal(outcome: choosing.Outcome, viewer: Owner) -> Explanation:
    """Return why the outcome is not complete, and whether the request would fit an empty fleet."""
    outcome.view.stats.require_snapshot()
    why = _why_not(outcome, choosing.ever_fits(outcome), viewer)
    if why.ever_fits and _has_room_in_all(outcome):
        return dataclasses.replace(why, hint=_PLAN_ROOM)
    return why


def _has_room_in_all(outcome: choosing.Outcome) -> bool:
    """Return whether the hosts that suit it have enough free in sum, and one could serve it."""
    view, request = outcome.view, outcome.ranking.state.request
    if request.relocation or (view.window and not request.duration) or not view.needs:
        return False
    count, hosts = max(1, len(request.consumers)), view.suitable(view.offered())
    free = {name: view.table.totals[name].free.sum(where=hosts) for name in view.needs}
    is_enough = all(free[name] >= count * need.in_all for name, need in view.needs.items())
    if not (is_enough and view.able().any()):
        return False
    with suppress(LimitExceeded):  # no move brings back what is withheld
        return (
            not view.withholds_parts or choosing.choose_again(outcome, view.unclaimed()).is_complete
        )
    return False


def require_quota(
    fleet: Snapshot, request: ScheduleRequest, stats: Stats, viewer: Owner, window: Window | None
) -> None:
    """Raise a quota's refusal, with whether the fleet could hold the request if that is found."""
    if refusal := choosing.quota_refusal(request, stats):
        stats.require_snapshot()
        with suppress(LimitExceeded):
            outcome = choosing.choose(fleet, request, stats, window, anywhere=True)
            raise explained(outcome, refusal, viewer)
        raise refusal


def explained(outcome: choosing.Outcome, refusal: QuotaExceeded, viewer: Owner) -> QuotaExceeded:
    return ExplainedQuotaExceeded(refusal, of_quota(outcome, refusal, viewer))


def _why_not(outcome: choosing.Outcome, ever_fits: bool | None, viewer: Owner) -> Explanation:
    view, request = outcome.view, outcome.ranking.state.request
    counts, policy, count = FilterCounts(view), request.policy, len(request.consumers)
    under = "" if policy is TopologyPolicy.NONE else f", under the topology policy {policy}"
    under += f", with {tied}" if (tied := wording.parents(request.groups.values())) else ""
    under += ", as the kubelet lays out containers" if request.containers else ""
    under += f", {view.window}" if view.window else ""
    booked = []
    if ever_fits and view.stats.has_bookings:
        unbooked = choosing.choose_again(outcome, view.unbooked())
        plans = [each.plan for each in unbooked.ranked_plans] if unbooked.is_complete else []
        splits = (split for plan in plans for split in plan.splits.values())
        parts = [(e.provider, e.resource_class, n) for split in splits for e, n in split.items()]
        booked = _in_the_way(view, parts, viewer)
    booked += obstacles.holds_in_the_way(view) if ever_fits else ()
    if taken := len(request.not_on):
        booked.append(
            f"{taken} {'hosts are' if taken > 1 else 'host is'} ruled out by the gang's members"
        )
    if not outcome.ranked_plans:
        diagnose = functools.partial(_diagnose_schedule, outcome.ranking.state)
        steps, misses = _of_nothing(counts, under, diagnose)
        return Explanation(steps, ever_fits, booked + misses)
    # A search for one host, aggregate or domain looks only at the roomiest, and counts no others.
    has_counted = request.affinity is not Affinity.SAME_HOST and len(request.same_aggregate) < 2
    has_counted &= not (view.domain_rules and view.domain_rules.binds)
    fitting = view.table.among(outcome.ranking.returned_root_ids)
    steps = counts.steps(_AT_ONCE + under if has_counted else None, fitting)
    noun = "copies" if view.window and not request.duration else "consumers"
    steps.append(Step(f"room for all {count} {noun}{wording.gang(request.gang_rules)}", 0))
    misses = [_how_near(outcome, noun), *booked]
    if unknown := request.hosts - view.named.keys():
        misses.append(no_such_hosts(unknown))
    return Explanation(steps, ever_fits, misses)


def _how_near(outcome: choosing.Outcome, noun: str) -> str:
    """Return a sentence on how much of a gang fits, and where if one domain must hold it."""
    request, rules = outcome.ranking.state.request, outcome.view.domain_rules
    fitting, count = outcome.fitting, len(request.consumers)
    if not rules or request.affinity is Affinity.SAME_HOST:
        return too_few_fit(fitting, count, noun)
    if fitting.at_least < rules.step:
        noun += " of a slice" * (count > rules.step)
        rules, count = rules.for_one_slice(), rules.step
    if not rules.within:
        return too_few_fit(fitting, count, noun) + wording.among_domains(request.gang_rules)
    level, first = rules.level(rules.within), outcome.ranked_plans[0].rank.root_id
    name = rules.domains.name_of(first, rules.within)
    holds = f"holds {'at least ' * (not fitting.is_exact)}{fitting.at_least} of the {count}"
    if request.members.every and request.within == level:
        return f"The gang's {level}, {name}, {holds} further {noun}"
    which = "the roomiest" if fitting.is_exact else "one"
    return f"No {level} holds all the {noun}: {which} {level}, {name}, {holds}"


def of_quota(outcome: choosing.Outcome, refusal: QuotaExceeded, viewer: Owner) -> Explanation:
    """Return the explanation of a request that its project's quota refuses.

    If more quota would not help, since the fleet cannot hold the request, it also says why not.
    """
    refusal = quotas.with_booked(outcome.view.connection, refusal)
    words = str(refusal).removesuffix(".")
    if (ever_fits := outcome.is_complete or choosing.ever_fits(outcome)) is not False:
        within = Step(f"within the quota of project {refusal.project_id}", 0)
        steps = [first_step(outcome.view), within]
        misses = [words, *_unusable(outcome, refusal)]
        hint = _BORROW if _could_borrow(outcome) else None
        return Explanation(steps, refusal.wanted <= refusal.limit and ever_fits, misses, hint)
    why = _why_not(outcome, False, viewer)
    return Explanation(why.steps, False, [words, _NEVER_EITHER, *why.near_misses])


def _could_borrow(outcome: choosing.Outcome) -> bool:
    """Return whether a request could be made preemptible, and the quotas would then allow it."""
    view, request = outcome.view, outcome.ranking.state.request
    if view.window or request.gang:  # whose other members are not preemptible
        return False
    return not choosing.quota_refusal(request, view.stats.binding(preemptible=True))


def _unusable(outcome: choosing.Outcome, refusal: QuotaExceeded) -> list[str]:
    """Return a sentence if a booking needs quota only as it cannot have its project's units."""
    view, name = outcome.view, refusal.resource_class
    if not (view.window and view.stats.has_bookings):
        return []
    idle = view.calendar().spare(refusal.project_id, name, view.window).idle
    if not idle or refusal.used - idle + refusal.wanted > refusal.limit:
        return []
    return [
        f"It has booked {idle} for other times, but in this window too many of those are taken by "
        "others, are out of service or do not suit the request. Another start may fit"
    ]


def _in_the_way(
    view: FleetView, parts: Sequence[tuple[ProviderNode, str, int]], viewer: Owner
) -> list[str]:
    """Return sentences on the reservations but for which the providers would give the amounts."""
    amounts = Counter[InventoryKey]()
    for provider, name, amount in parts:
        amounts[provider.id, name] += amount
    rows = view.table.root_ids.searchsorted(sorted({each.root_id for each, _, _ in parts}))
    trees, window = view.load_rows(rows).values(), view.window or ALWAYS
    return list(obstacles.in_the_way(view.connection, trees, amounts, window, viewer))


def _diagnose_schedule(state: ScheduleState, host: Host, groups: Sequence[Group]) -> Miss | None:
    """Return what the host lacks under the request's topology policy, or else under its pool's."""
    asked = state.request.policy
    if state.layouts.is_predicted:
        return _diagnose_pod(state, host, groups)
    applied = policies.on_host(asked, host.root.aggregates, state.host_policies) or asked
    miss = near_misses.of_split_amounts(host, groups, asked)
    if miss or applied is asked:
        return miss
    miss = near_misses.of_split_amounts(host, groups, applied)
    return miss and miss._replace(words=f"{miss.words} (its pool's topology policy is {applied})")


def _diagnose_pod(state: ScheduleState, host: Host, groups: Sequence[Group]) -> Miss | None:
    """Return the amount that the host lacks, or else why its kubelet would refuse the pod."""
    if not (policy := state.policy(host.tree)):
        return None
    if miss := near_misses.of_split_amounts(host, groups, sure_of_pods(policy)):
        return miss
    why = state.layouts.why_not(host, policy, HostBudget(state.budget))
    return Miss(0.5, f"on {host.root.name}, {why.words}") if why else None


def _of_nothing(
    counts: FilterCounts, conditions: str, diagnose: nearest.Diagnosis
) -> tuple[list[Step], list[str]]:
    """Return the steps and the near misses, where no host fits.

    The last step is what only the search checks. It is named after a unit rule if one is to blame.
    """
    misses = nearest.near_misses(counts, _AT_ONCE + conditions, diagnose)
    rules = dict.fromkeys(each.unit_rule for each in misses if each.unit_rule)
    last = f"amounts allowed by {' and '.join(rules)}" if rules else _AT_ONCE
    steps = counts.steps(last + conditions, counts.view.table.among(()))
    return steps, [each.words for each in misses]


def _hint(fleet: Snapshot, query: CandidateQuery) -> str | None:
    """Return a sentence if /schedule would serve the query by splitting an amount, or else None."""
    if not (request := _as_schedule(query)):
        return None
    try:
        outcome = choosing.choose(fleet, request, fleet.stats(request), anywhere=True)
    except LimitExceeded:
        return None
    for plan in (each.plan for each in outcome.ranked_plans):
        taken = [[each.resource_class for each in split] for split in plan.splits.values()]
        if split_classes := {name for own in taken for name in own if own.count(name) > 1}:
            return (
                f"POST /schedule would place it on {plan.root.name}. A candidates query never "
                f"splits an amount, and this needs {listed(split_classes)} from several providers."
            )
    return None


def _as_schedule(query: CandidateQuery) -> ScheduleRequest | None:
    """Return a dry run that asks for the same but may split amounts, or None if none can."""
    groups = query.groups.values()
    in_trees = {each.in_tree for each in groups if each.in_tree}
    is_isolated = query.isolate and sum(map(bool, query.groups)) > 1
    if query.same_subtrees or is_isolated or query.one_provider_per_tree or len(in_trees) > 1:
        return None
    if not all(each.resources for each in groups):
        return None
    required = tuple(any_of for each in groups for any_of in each.aggregates.required)
    forbidden = frozenset().union(*(each.aggregates.forbidden for each in groups))
    return ScheduleRequest(
        {suffix: Group(each.resources, each.traits) for suffix, each in query.groups.items()},
        member_of=NameFilter(required, forbidden),
        root_traits=query.root_traits,
        in_tree=next(iter(in_trees), None),
        limit=1,
    )
