"""One candidate of a query in a view with an overlay, of which SQL knows nothing."""

from placement.db.search.view import FleetView
from placement.db.sql.batches import batches
from placement.engine.budget import Budget
from placement.engine.candidates.search import Search
from placement.model.requests.queries import CandidateQuery
from placement.model.search.trees import Choice

_AT_ONCE = 64  # hosts


def first_choice(view: FleetView, query: CandidateQuery, budget: Budget) -> Choice | None:
    """Return a choice on the first host that has one. One of all equal hosts is searched."""
    search = Search(query, budget, view.context)
    rows = view.table.equal_hosts(view.eligible()).firsts
    rows.sort()
    for some in batches(rows[view.pass_filters(rows)].tolist(), _AT_ONCE):
        for tree in view.load(view.table.root_ids[some]).values():
            if choice := next(search.choices(tree), None):
                return choice
    return None
