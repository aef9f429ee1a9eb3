"""A worker's cache of trees, and of hosts' names.

Every write to what is cached gives its tree a new revision. An entry is used only if it has the
revision that the request has just read, so nothing needs to be invalidated. Status and heartbeats
are not cached: each request reads them.
"""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Set

import numpy as np
import sqlalchemy as sa

from placement.db.connection.driver import Prepared
from placement.db.search.bookings import CalendarCache
from placement.db.search.columns import ColumnCache
from placement.db.search.domains import DomainCache
from placement.db.search.hints import Hints
from placement.db.search.index import HostIndex
from placement.db.search.labels import LabelCache
from placement.db.search.loans import LoanCache
from placement.db.search.maintenance import ClosureCache
from placement.db.search.tally import Tally
from placement.db.sql.batches import KEYS
from placement.db.tables import providers, trees
from placement.db.tree_rows import load_trees
from placement.model.search.host_table import HostTable
from placement.model.search.trees import NO_TREE, Tree

_revision = sa.select(trees.c.tree_revision).where(trees.c.id == providers.c.id).scalar_subquery()
_ROOTS_NAMED = Prepared(
    sa.select(*providers.c["name", "id"], _revision).where(
        providers.c.name.in_(KEYS), providers.c.id == providers.c.root_id
    )
)


class NameCache:
    """The roots that requests have named, each with the revision at which it had that name."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, int]] = {}

    def root_ids(
        self, connection: sa.Connection, names: Set[str], table: HostTable
    ) -> dict[str, int]:
        """Return the ids of the roots with these names. It reads only those that have changed."""
        if len(self._known) > 2 * len(table):
            self._known = {}
        known, found = self._known, {}
        if len(table):
            pairs = itertools.chain.from_iterable(known.get(each, (NO_TREE, 0)) for each in names)
            ids, revisions = np.fromiter(pairs, np.int64).reshape(-1, 2).T
            rows = table.root_ids.searchsorted(ids).clip(max=len(table) - 1)
            is_current = (table.root_ids[rows] == ids) & (table.revisions[rows] == revisions)
            found = dict(itertools.compress(zip(names, ids.tolist(), strict=True), is_current))
        for name, root_id, revision in _ROOTS_NAMED.rows_for(
            connection, sorted(names - found.keys())
        ):
            found[name], known[name] = root_id, (root_id, revision)
        return found


class TreeCache:
    """An LRU cache of trees by root id, which holds at most `most_providers` providers."""

    def __init__(self, most_providers: int) -> None:
        self.index, self.calendar = HostIndex(), CalendarCache()
        self.names, self.columns = NameCache(), ColumnCache()
        self.labels, self.tally = LabelCache(self.columns), Tally()
        self.hints, self.closures = Hints(), ClosureCache()
        self.loans = LoanCache()
        self.domains, self.tally_by_domain = DomainCache(), Tally()
        self._spare = most_providers  # how many more providers fit
        self._trees: OrderedDict[int, Tree] = OrderedDict()
        self._lock = threading.Lock()

    def get(
        self,
        connection: sa.Connection,
        revisions: Mapping[int, int],
        ahead: Callable[[], Mapping[int, int]] = dict,
    ) -> dict[int, Tree]:
        """Return the trees by root id, loading in bulk those not cached at their `revisions`.

        A tree that it loads has the revision that the connection sees. If it must load any, it
        also brings up to date the trees of `ahead()`, which will be wanted soon (read-ahead).
        """
        found = self._cached(revisions)
        if len(found) == len(revisions):
            return found
        later = ahead()
        missing = revisions.keys() - found.keys() | later.keys() - self._cached(later).keys()
        for tree in load_trees(connection, sorted(missing)):
            found[tree.root.id] = self._store(tree)
        return {root_id: found[root_id] for root_id in revisions if root_id in found}

    def update(self, written: Iterable[Tree]) -> None:
        """Replace the cached copies of trees that this worker has written (write-through).

        The write need not have committed: if it never does, no request will read its revision.
        """
        for tree in written:
            if tree.root.id in self._trees:
                self._store(tree)

    def _cached(self, revisions: Mapping[int, int]) -> dict[int, Tree]:
        found = {}
        with self._lock:
            for root_id, revision in revisions.items():
                tree = self._trees.get(root_id)
                if tree is not None and tree.revision == revision:
                    self._trees.move_to_end(root_id)
                    found[root_id] = tree
        return found

    def _store(self, tree: Tree) -> Tree:
        """Cache the tree and return it, evicting the least recently used trees to make room."""
        with self._lock:
            if outdated := self._trees.pop(tree.root.id, None):
                self._spare += len(outdated.providers)
            self._trees[tree.root.id] = tree
            self._spare -= len(tree.providers)
            while self._spare < 0:
                self._spare += len(self._trees.popitem(last=False)[1].providers)
        return tree
