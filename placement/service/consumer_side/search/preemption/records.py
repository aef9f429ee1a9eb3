"""The preemptible claims of one snapshot, as `engine.preemption` asks for them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from placement.db.search.view import FleetView
from placement.engine.preemption.lenders import Lender, Part, Victim
from placement.model.requests.scheduling import ScheduleRequest
from placement.model.search.host_table import Floats, Ints, Totals
from placement.model.search.loans import Bin, Loans
from placement.model.search.trees import InventoryKey
from placement.service.consumer_side.search import sites
from placement.service.reads import preemptible

_Held = dict[Victim, dict[int, list[tuple[InventoryKey, int]]]]  # by consumer id within that


class Records:
    def __init__(self, view: FleetView, request: ScheduleRequest, ended: str) -> None:
        """The view may be without one hold, which has `ended`."""
        self._ended = ended
        self._view, self._request, self.root_ids = view, request, view.table.root_ids
        self.under_notice, self.costless = preemptible.under_notice(view.connection, ended)
        self._totals: dict[str, Totals] = {}
        self._gangs: dict[str, tuple[int, int]] = {}
        self._rows: dict[Victim, Ints] = {}

    def totals(self, name: str) -> Totals:
        if name not in self._totals:
            self._totals[name] = sites.totals_in(self._view, name)
        return self._totals[name]

    def loans(self, name: str, by: Bin) -> Loans:
        return self._view.loans(name, by)

    def in_one(self, by: Bin, name: str) -> Floats:
        view = self._view
        on_one = view.needs[name].on_one_provider
        wanted = view.needed_on_one_node(name) if by is Bin.NUMA_NODE else on_one
        return np.where(view.table.among(view.changed), 0.0, wanted)  # loans know no overlay

    def lenders(self, rows: Sequence[int]) -> Iterator[Lender]:
        connection, root_ids = self._view.connection, self.root_ids[list(rows)].tolist()
        found = preemptible.in_trees(connection, root_ids, self._ended)
        gangs = {each[3] for each in found if each[3]} - self._gangs.keys()
        self._gangs |= preemptible.gangs(connection, gangs)
        by_tree = defaultdict[int, _Held](lambda: defaultdict(lambda: defaultdict(list)))
        for root_id, own_id, uuid, gang, last_hold, provider_id, name, amount in found:
            size, first_id = self._gangs[gang] if gang else (1, own_id)
            victim = Victim(first_id, 0 if last_hold else size, gang or uuid, bool(gang))
            by_tree[root_id][victim][own_id].append(((provider_id, name), amount))
        for site in sites.sites_of(self._view, rows, self._request):
            held, spot_of = by_tree[site.ground.tree.root.id], site.ground.spot_of
            parts = [
                Part(each, {key: spot_of(own) for key, own in held[each].items()})
                for each in sorted(held, reverse=True)
            ]
            yield Lender(site, parts)

    def rows_of(self, victim: Victim) -> Ints:
        if victim not in self._rows:
            found = preemptible.trees_of(self._view.connection, victim.uuid, is_gang=victim.is_gang)
            self._rows[victim] = self.root_ids.searchsorted(sorted(found))
        return self._rows[victim]

    def members(self, victims: Iterable[Victim]) -> list[preemptible.Member]:
        uuids = defaultdict[bool, list[str]](list)
        for each in victims:
            uuids[each.is_gang].append(each.uuid)
        return preemptible.members(self._view.connection, uuids[False], uuids[True])
