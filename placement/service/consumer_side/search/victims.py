"""POST /schedule/victims: whose leaving would make a pod fit each of some hosts.

The engine judges each choice on the host's tree without those claims. Nothing is written.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from placement.db.search.view import FleetView
from placement.engine import covering
from placement.engine.budget import Budget
from placement.engine.covering import Amounts, Candidate, Disruptions, Shortfall
from placement.engine.numa.plan import Plan
from placement.engine.schedule.state import ScheduleState
from placement.model.errors import LimitExceeded
from placement.model.fleet.cpus import PCPU, FreeCores
from placement.model.fleet.hardware import is_memory_class
from placement.model.holdings.quotas import Quota
from placement.model.requests.containers import kept_groups
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.requests.victims import Evictable, Eviction, Victims
from placement.model.search.trees import InventoryKey, Tree
from placement.service.consumer_side.search import choosing
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import pods as reads

_STEPS_FOR_ALL, _STEPS_FOR_ONE = 400_000, 200_000  # hosts, in the exact search
_MOST_ASSIGNMENTS = 16  # of containers to NUMA nodes

_Rows = Sequence[Any]


def find(
    fleet: Snapshot,
    request: ScheduleRequest,
    hosts: Mapping[str, Eviction],
    allowed: Mapping[str, int],
    promised: Mapping[str, int],
) -> dict[str, Victims]:
    """Return the victims on each of the hosts that has any. `allowed` is by disruption budget.

    What is `promised` counts against the quota too. If the search's budget ends once some victims
    are found, the remaining hosts are left out.
    """
    fleet.pin()
    stats = fleet.stats(request)
    resolved, host_policies = choosing.resolved(request, stats, fleet.settings)
    view, budget = fleet.view(resolved, stats), Budget(fleet.settings.limits.search_budget)
    state = ScheduleState(resolved, view.context, host_policies, budget)
    could_serve = view.table.among(view.named.values()) & view.offered()
    could_serve &= view.table.when_empty().with_room(view.needs)
    trees = view.load_rows(could_serve.nonzero()[0])
    by_name = {e.root.name: e for e in trees.values() if state.admits(e.root) and state.policy(e)}
    held, cpus = defaultdict(list), defaultdict(list)
    for row in reads.holdings_on(fleet.connection, trees):
        held[row.root_id].append(row)
    for row in reads.online_cpus(fleet.connection, trees.values()):
        cpus[row.provider_id].append(row)
    found: dict[str, Victims] = {}
    quota = next((each.plus(promised) for each in stats.quotas), None)
    steps = min(_STEPS_FOR_ONE, _STEPS_FOR_ALL // max(1, len(by_name)))
    try:
        for name, eviction in hosts.items():
            if (tree := by_name.get(name)) and (own := _after_earlier(state, view, tree, eviction)):
                host = _Host(quota, own, tree, eviction, held[tree.root.id], cpus)
                if chosen := host.victims(Disruptions(allowed, eviction.most_violations), steps):
                    found[name] = chosen
    except LimitExceeded:
        if not found:
            raise
    fleet.lacked_room = True
    return found


def _after_earlier(
    state: ScheduleState, view: FleetView, tree: Tree, eviction: Eviction
) -> ScheduleState | None:
    """Return a state in which the host's earlier pods are admitted, or None if one is not."""
    plans: list[Plan] = []
    for containers in eviction.earlier:
        request = replace(state.request, containers=containers, groups=kept_groups(containers))
        (own := ScheduleState(request, view.context, state.host_policies, state.budget)).take(plans)
        if not (found := own.plans(tree)):
            return None
        plans += found
    (after := state.afresh()).take(plans)
    return after


class _Host:
    """One host, from which candidates can be taken away."""

    def __init__(
        self,
        quota: Quota | None,
        state: ScheduleState,
        tree: Tree,
        eviction: Eviction,
        held: _Rows,
        cpus: Mapping[int, _Rows],
    ) -> None:
        """`held` has its allocations, and `cpus` the rows of CPUs by provider id."""
        self._state, self._tree, self._eviction, self._cpus = state, tree, eviction, cpus
        self._quota = quota
        self._by_id = {each.id: each for each in tree.providers}
        self._host = state.host(tree)
        every = [each for own in self._host.inventories.values() for each in own]
        # The others give no room back, such as a device that is disabled or unhealthy.
        self._usable = {
            (e.provider.id, e.resource_class): e.stored for e in every if e.stored.capacity > 0
        }
        # Which threads a victim frees matters for whole cores, and after an init container.
        has_init = any(each.is_init for each in state.request.containers)
        self._minds_threads = any(
            each.cores and each.cores.size > 1 and (has_init or each.inventories[PCPU].full_cores)
            for each in tree.holders.get(PCPU, ())
        )
        by_uuid = defaultdict(list)
        for row in held:
            by_uuid[row.uuid].append(row)
        self._held = [by_uuid[each.uuid] for each in eviction.candidates]

    def victims(self, disruptions: Disruptions, steps: int) -> Victims | None:
        given = self._eviction.candidates
        candidates = list(map(self._candidate, given, self._held))
        asked = candidates, list(self._shortfalls()), disruptions, self._fits, self._state.budget
        if (chosen := covering.fewest(*asked, steps)) is None:
            return None
        violations = disruptions.violations([candidates[at] for at in chosen])
        return Victims([given[at].uuid for at in chosen], violations)

    def _candidate(self, given: Evictable, rows: _Rows) -> Candidate:
        """Return it with what it frees, under the keys of `_shortfalls`."""
        frees, is_unique = Counter[Hashable](), False
        for row in rows:
            name, node = row.resource_class, self._by_id[row.provider_id].numa_node_id
            frees["quota", name] += row.amount * self._is_charged(row)
            if stored := self._usable.get((row.provider_id, name)):
                frees["node", node, name] += row.amount
                frees["host", name] += row.amount
                is_unique |= stored.slack < 0 or (name == PCPU and self._minds_threads)
            elif is_memory_class(name):  # which keeps its node from joining others
                frees["node", node, name] += row.amount
        kind = given.uuid if is_unique else frozenset((+frees).items())
        frees.update({("caller", name): amount for name, amount in given.frees.items()})
        return Candidate(frees, kind, given.budgets, given.is_required)

    def _shortfalls(self) -> Iterator[Shortfall]:
        """Yield what must be freed in any case: for the caller, the quota and the host."""
        state, quota, host = self._state, self._quota, self._host
        yield [{("caller", name): amount for name, amount in self._eviction.short.items()}]
        if quota:
            own = quota.limits.keys() & state.totals
            yield [{("quota", n): state.totals[n] + quota.used[n] - quota.limits[n] for n in own}]
        for name, inventories in host.inventories.items():
            if all(each.provider.root_id == host.root.id for each in inventories):
                yield [{("host", name): state.totals[name] - sum(e.free for e in inventories)}]
        policy, containers = state.policy(self._tree), state.request.containers
        if policy is TopologyPolicy.RESTRICTED or not host.numa_nodes:
            return
        if policy is TopologyPolicy.POD_LEVEL:
            # Memory alone may go container by container.
            if not all(map(is_memory_class, state.totals)):
                yield self._on_nodes([state.totals])
            return
        lasting = [dict(each.resources) for each in containers if not each.is_init]
        is_few = len(host.numa_nodes) ** len(lasting) <= _MOST_ASSIGNMENTS
        yield from map(self._on_nodes, [lasting] if is_few else ([each] for each in lasting))
        yield from (self._on_nodes([dict(each.resources)]) for each in containers if each.is_init)

    def _on_nodes(self, units: Sequence[Mapping[str, int]]) -> Shortfall:
        """Return what is lacking for each way to put each of the units on one NUMA node."""
        free = Counter[tuple[int | None, str]]()
        for name, inventories in self._host.inventories.items():
            for each in inventories:
                free[each.numa_node.id if each.numa_node else None, name] += each.free
        found: list[Amounts] = []
        for nodes in itertools.product(self._host.numa_nodes, repeat=len(units)):
            wanted = Counter[tuple[int | None, str]]()
            for node, unit in zip(nodes, units, strict=True):
                wanted.update({(node.id, n): e for n, e in unit.items() if (None, n) not in free})
            lacking = Counter[Hashable]()
            for (node_id, name), amount in (wanted - free).items():
                lacking.update({("node", node_id, name): amount, ("host", name): amount})
            found += [] if lacking in found else [lacking]
        return found

    def _fits(self, chosen: Sequence[int]) -> bool:
        rows = [row for at in chosen for row in self._held[at]]
        used, charges = Counter[InventoryKey](), Counter[str]()
        for row in rows:
            used[row.provider_id, row.resource_class] -= row.amount
            charges[row.resource_class] -= row.amount * self._is_charged(row)
        no_holder = {None, *(row.id for row in rows)}
        cores = {
            provider_id: FreeCores.of(
                (e.cpu, e.core, e.cache, e.reserved, e.consumer_id not in no_holder) for e in own
            )
            for provider_id in {row.provider_id for row in rows}
            if (own := self._cpus.get(provider_id))
        }
        plans = self._state.plans(self._tree.after(used, cores, {}))
        if plans and self._quota:
            return not self._quota.plus(charges).refusal(plans[0].totals)
        return bool(plans)

    def _is_charged(self, row: Any) -> bool:
        if not (self._quota and row.project_id == self._quota.project_id):
            return False
        return self._quota.counts(row.resource_class, is_preemptible=bool(row.preemptible))
