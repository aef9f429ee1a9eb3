"""A view's hosts in the form in which plans and preemption ask what would fit them."""

from collections.abc import Iterator, Sequence

from placement.db.search.view import FleetView
from placement.engine.moves.sites import Ground, Site
from placement.engine.moves.tally import Clusters, Tally
from placement.engine.moves.wants import Hosts
from placement.model.fleet.cpus import PCPU
from placement.model.requests.scheduling import Affinity, ScheduleRequest
from placement.model.search.host_table import Totals
from placement.model.search.totals import kind_of
from placement.model.search.trees import Tree
from placement.service.consumer_side.effects.cpu_choice import Holders


def sites_of(view: FleetView, rows: Sequence[int], request: ScheduleRequest) -> Iterator[Site]:
    """Yield the sites in these rows, with their CPU ids where those matter to the request."""

    def minds_threads(tree: Tree) -> bool:
        recorded = (each for each in tree.holders.get(PCPU, ()) if each.cores)
        return any(request.containers or each.inventories[PCPU].full_cores for each in recorded)

    trees, withheld = view.load(view.table.root_ids[list(rows)]).values(), view.context.withheld
    holders = Holders.of(view.connection, [*filter(minds_threads, trees)])
    for tree in trees:
        is_apart = any(
            each.id in withheld or any(own.held for own in each.inventories.values())
            for each in tree.providers
        )
        groups = tuple(each.memory_group for each in tree.providers)
        kind = tree.root.id if is_apart or any(groups) else kind_of(tree)
        yield Site.as_stored(Ground(tree, kind), holders.get(tree.root.id))


def totals_in(view: FleetView, name: str) -> Totals:
    """Return a class's totals, in which the threads of cores that are partly used are free."""
    table = view.stored_table([name])
    if name == PCPU:
        table = table.with_more_free(PCPU, view.pinning().odd_threads)
    return table.totals[name]


def hosts_for(view: FleetView) -> Hosts:
    return Hosts(view.able(), view.awaiting_maintenance(), view.needs, view.alike)


def tally_for(view: FleetView, request: ScheduleRequest, clusters: Clusters) -> Tally:
    """Return the rules of a gang, whose request is that of the view."""
    members = view.members(request.same_aggregate) if request.same_aggregate else {}
    aggregates = [view.table.among(view.table.root_ids[each]) for each in members.values()]
    on_one_host = request.affinity is Affinity.SAME_HOST
    return Tally(view.able(), on_one_host, aggregates, view.domain_rules, clusters)
