"""One attempt at a use case."""

import time
from collections.abc import Set
from contextlib import ExitStack
from typing import NamedTuple

import sqlalchemy as sa

from placement.db import locks
from placement.db.connection.transaction import Transaction
from placement.model.checkpoints import checkpoint
from placement.model.identity import Author
from placement.service.consumer_side.search.snapshot import Snapshot, Worker
from placement.service.scope import Scope

_POLL_SECONDS = 0.003


class Caller(NamedTuple):
    """Who asks, and what its transactions may write."""

    author: Author | None = None
    scope: Scope | None = None
    may_write_traits: bool = False


class Attempt(Snapshot):
    """A snapshot beside the transaction that will commit what is decided on it.

    A use case reads the snapshot, or locks with `writer` and reads there. One that locks and then
    reads the snapshot takes `writer_before_reading`.
    """

    def __init__(self, worker: Worker, stack: ExitStack, caller: Caller) -> None:
        super().__init__(worker, stack)
        self._caller = caller
        self.may_wait = True  # for a host that another write holds
        self.polls = False  # for such a host, so that its deadline can end the wait
        self.trees_to_lock: set[int] = set()  # before the snapshot is pinned
        self.begun: sa.Connection | None = None  # the `writer`, once it has been asked for

    @property
    def writer(self) -> sa.Connection:
        """The transaction. It begins late, since on SQLite it keeps all other writes waiting."""
        if self.begun is None:
            author, scope, may_write_traits = self._caller
            beginning = self._database.transaction(as_consumer=not may_write_traits)
            self.begun = self._stack.enter_context(beginning)
            state = Transaction.of(self.begun)
            state.author, state.scope = author, scope
        return self.begun

    @property
    def writer_before_reading(self) -> sa.Connection:
        """The `writer`, with the snapshot's connection taken first.

        In the other order, two calls could each hold the connection that the other needs.
        """
        _ = self.connection
        return self.writer

    def try_to_lock_trees(self, root_ids: Set[int], *, wait: bool) -> Set[int]:
        """Return the root ids of those of the trees that the `writer` now holds."""
        while True:
            held = locks.try_to_lock_trees(self.writer, root_ids, wait=wait and not self.polls)
            if len(held) == len(root_ids) or not (wait and self.polls):
                return held.keys()
            time.sleep(_POLL_SECONDS)
            checkpoint()

    def pin(self) -> None:
        if self.trees_to_lock and not self.is_pinned:
            locks.try_to_lock_trees(self.writer_before_reading, self.trees_to_lock, wait=True)
        super().pin()
