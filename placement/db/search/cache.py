"""A worker's cache of trees.

Every write to what is cached gives its tree a new revision. An entry is used only if it has the
revision that the request has just read, so nothing needs to be invalidated. Status and heartbeats
are not cached: each request reads them.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping

import sqlalchemy as sa
from cachetools import LRUCache

from placement.db.search.bookings import CalendarCache
from placement.db.search.index import HostIndex
from placement.db.tree_rows import load_trees
from placement.model.trees import Tree
from placement.model.verdicts import Reason

_MOST_REQUESTS, _MOST_HOSTS = 64, 5000


class VerdictCache:
    """Why recent requests do not fit hosts, or None where they do, by the hosts' fingerprints."""

    def __init__(self) -> None:
        self._by_request = LRUCache[str, dict[int, Reason | None]](_MOST_REQUESTS)
        self._lock = threading.Lock()

    def of(self, request: str, hosts: int) -> dict[int, Reason | None]:
        """Return one request's verdicts, to read and add to. They go once most must be stale."""
        with self._lock:
            known = self._by_request.get(request)
            if known is None or len(known) > 2 * min(hosts, _MOST_HOSTS):
                known = self._by_request[request] = {}
            return known


class TreeCache:
    """An LRU cache of trees by root id, which holds at most `most_providers` providers."""

    def __init__(self, most_providers: int) -> None:
        self.index, self.calendar, self.verdicts = HostIndex(), CalendarCache(), VerdictCache()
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
