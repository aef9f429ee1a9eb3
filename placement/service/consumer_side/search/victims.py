"""POST /schedule/victims: whose leaving would make a pod fit each of some hosts.

The engine judges each choice on the host's tree without those claims. Nothing is written.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from placement.db.search.view import FleetView
from placement.engine.budget import Budget
from placement.engine.schedule import victims
from placement.engine.schedule.state import ScheduleState
from placement.engine.schedule.victims import Candidate, Disruptions, Shortfall
from placement.model.errors import LimitExceeded
from placement.model.fleet.cpus import FreeCores
from placement.model.fleet.hardware import is_memory_class
from placement.model.requests.scheduling import ScheduleRequest, TopologyPolicy
from placement.model.requests.victims import Evictable, Eviction, Victims
from placement.model.search.trees import InventoryKey, Tree
from placement.service.consumer_side.search import choosing
from placement.service.consumer_side.search.snapshot import Snapshot
from placement.service.reads import pods as reads

_Rows = Sequence[Any]


def find(
    fleet: Snapshot,
    request: ScheduleRequest,
    hosts: Mapping[str, Eviction],
    allowed: Mapping[str, int],
) -> dict[str, Victims]:
    """Return the victims on each of the hosts that has any. `allowed` is by disruption budget.

    If the search's budget ends once some are found, the remaining hosts are left out.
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
    try:
        for name, eviction in hosts.items():
            if tree := by_name.get(name):
                host = _Host(view, state, tree, eviction, held[tree.root.id], cpus)
                if chosen := host.victims(Disruptions(allowed, eviction.most_violations)):
                    found[name] = chosen
    except LimitExceeded:
        if not found:
            raise
    fleet.lacked_room = True
    return found


class _Host:
    """One host, from which candidates can be taken away."""

    def __init__(
        self,
        view: FleetView,
        state: ScheduleState,
        tree: Tree,
        eviction: Eviction,
        held: _Rows,
        cpus: Mapping[int, _Rows],
    ) -> None:
        """`held` has its allocations, and `cpus` the rows of CPUs by provider id."""
        self._state, self._tree, self._eviction, self._cpus = state, tree, eviction, cpus
        self._quota = next(iter(view.stats.quotas), None)
        self._node_of = {each.id: each.numa_node_id for each in tree.providers}
        by_uuid = defaultdict(list)
        for row in held:
            by_uuid[row.uuid].append(row)
        self._held = [by_uuid[each.uuid] for each in eviction.candidates]

    def victims(self, disruptions: Disruptions) -> Victims | None:
        given = self._eviction.candidates
        candidates = list(map(self._candidate, given, self._held))
        asked = candidates, list(self._shortfalls()), disruptions, self._fits, self._state.budget
        if (chosen := victims.fewest(*asked)) is None:
            return None
        violations = disruptions.violations([candidates[at] for at in chosen])
        return Victims([given[at].uuid for at in chosen], violations)

    def _candidate(self, given: Evictable, rows: _Rows) -> Candidate:
        """Return it with what it frees, under the keys of `_shortfalls`."""
        frees = Counter[Hashable]()
        for row in rows:
            if row.resource_class in self._state.totals or is_memory_class(row.resource_class):
                frees["node", self._node_of[row.provider_id], row.resource_class] += row.amount
                frees["host", row.resource_class] += row.amount
                frees["quota", row.resource_class] += row.amount * self._is_charged(row)
        # Which threads of larger cores it frees can matter to an init container's successors.
        has_ids = any(each.is_init for each in self._state.request.containers) and any(
            each.cores and each.cores.size > 1 for each in self._tree.providers
        )
        kind = given.uuid if has_ids and rows else frozenset(frees.items())
        frees.update({("caller", name): amount for name, amount in given.frees.items()})
        return Candidate(frees, kind, given.budgets, given.is_required)

    def _shortfalls(self) -> Iterator[Shortfall]:
        """Yield what must be freed in any case: for the caller, the quota, the host and a node."""
        state, quota = self._state, self._quota
        yield [{("caller", name): amount for name, amount in self._eviction.short.items()}]
        if quota:
            own = quota.limits.keys() & state.totals
            yield [{("quota", n): state.totals[n] + quota.used[n] - quota.limits[n] for n in own}]
        host, policy = state.host(self._tree), state.policy(self._tree)
        free = Counter[tuple[int | None, str]]()
        for name, inventories in host.inventories.items():
            for each in inventories:
                free[each.numa_node.id if each.numa_node else None, name] += each.free
            if all(each.provider.root_id == host.root.id for each in inventories):
                yield [{("host", name): state.totals[name] - sum(e.free for e in inventories)}]
        together = [dict(each.resources) for each in state.request.containers]
        if policy is TopologyPolicy.POD_LEVEL:
            together = [state.totals]
        for amounts in together if policy is not TopologyPolicy.RESTRICTED else ():
            aligned = {name: n for name, n in amounts.items() if (None, name) not in free}
            yield [
                {("node", node.id, name): n - free[node.id, name] for name, n in aligned.items()}
                for node in host.numa_nodes
            ] or [{}]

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
        return self._quota is not None and row.project_id == self._quota.project_id
