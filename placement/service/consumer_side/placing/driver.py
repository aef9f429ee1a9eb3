"""The one loop that runs every use case, search and write, and runs it again when it must.

It uses optimistic concurrency. An attempt is repeated if it has lost a race, if it needs a pinned
snapshot, or if leases that have run out may have caused its refusal, once those are released. If
other writes outrun it twice, it locks the trees that it has wanted before it reads again
(pessimistic locking).
"""

import functools
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Concatenate, ParamSpec, TypeVar, cast

import numpy as np
import sqlalchemy as sa

from placement.db import closing
from placement.db.connection.errors import NeedsSnapshot, Raced
from placement.db.connection.standby import Stalled
from placement.db.connection.transaction import Transaction
from placement.db.search.picking.picker import Picker
from placement.model import errors
from placement.model.changes import Changes, ChangeSet, Committed, RanOut
from placement.model.requests.explanations import NoFit
from placement.service.consumer_side.ledger import expiry
from placement.service.consumer_side.ledger.commit import commit
from placement.service.consumer_side.placing.attempt import Attempt, Caller
from placement.service.consumer_side.placing.contention import Outrun
from placement.service.consumer_side.search.snapshot import Worker

P = ParamSpec("P")
T = TypeVar("T")
UseCase = Callable[Concatenate[Attempt, P], Changes | Committed[Changes]]

# The refusals that come from what consumers and reservations hold.
_FOR_WHAT_IS_HELD = (
    *(NoFit, RanOut, errors.NoRoom, errors.QuotaExceeded, errors.AtRisk),
    *(errors.InventoryInUse, errors.ProviderInUse, errors.TraitsInUse, errors.CpusInUse),
)


class _Expired(Exception):
    """Rolls an attempt back, so that these holdings can be released."""

    def __init__(self, holdings: list[expiry.Holding]) -> None:
        self.holdings = holdings


class Driver:
    """Drives one request, and remembers what its attempts have met."""

    def __init__(self, worker: Worker, caller: Caller) -> None:
        self._worker, self._caller = worker, caller
        self._must_pin, self._may_wait = False, True
        self._outruns: list[set[int]] = []
        # Twice it may release what has expired, and the second time wait for a tree that is locked.
        self._expiry_waits = [False, True]

    def commit(
        self, use_case: UseCase[P, Changes], *args: P.args, **kwargs: P.kwargs
    ) -> Committed[Changes]:
        """Commit the change set that a use case returns, or raise its refusal."""
        return cast(Committed[Changes], self.run(use_case, *args, **kwargs))

    def run(
        self, work: Callable[Concatenate[Attempt, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return the result of a search, or of a write that uses the attempt's `writer` itself."""
        bound = functools.partial(self._attempt, lambda fleet: work(fleet, *args, **kwargs))
        return cast(T, self._worker.database.with_retries(bound))

    def _attempt(self, work: Callable[[Attempt], object]) -> object:
        """Return the result of one attempt, or raise Raced once the next is prepared."""
        try:
            with ExitStack() as stack:
                # Caught inside, so that the transaction, which has only locked, ends by a commit.
                try:
                    return self._decide_and_commit(self._begin(stack), work)
                except NeedsSnapshot:
                    self._must_pin = True
                except Outrun as outrun:
                    self._must_pin = True
                    self._outruns.append(outrun.root_ids)
        except _Expired as expired:
            with suppress(Stalled):  # a query is then answered without their room
                expiry.release(
                    self._worker.database, expired.holdings, wait=self._expiry_waits.pop(0)
                )
        except sa.exc.DBAPIError:
            self._may_wait = False  # as a wait for a lock may have timed out
            raise
        raise Raced

    def _begin(self, stack: ExitStack) -> Attempt:
        fleet = Attempt(self._worker, stack, self._caller)
        fleet.must_pin, fleet.may_wait = self._must_pin, self._may_wait
        if len(self._outruns) > 1:
            fleet.trees_to_lock = set().union(*self._outruns)
        return fleet

    def _decide_and_commit(self, fleet: Attempt, work: Callable[[Attempt], object]) -> object:
        try:
            result = work(fleet)
            if fleet.lacked_room:
                self._ask_about_expiry(fleet, None)
            if isinstance(result, ChangeSet):
                result = commit(fleet.writer, result)
            if fleet.begun:
                self._worker.cache.update(closing.close(fleet.begun))
        except _FOR_WHAT_IS_HELD as refusal:
            self._ask_about_expiry(fleet, refusal)
            raise
        return result

    def _ask_about_expiry(self, fleet: Attempt, refusal: Exception | None) -> None:
        if self._expiry_waits and (holdings := _in_the_way(fleet, refusal)):
            raise _Expired(holdings)


def _in_the_way(fleet: Attempt, refusal: Exception | None) -> list[expiry.Holding]:
    """Return what leases and reservations that have run out hold, of all that a refusal rests on.

    It is asked on the attempt's own snapshot or under its locks, so no sweep can come first.
    """
    if picker := fleet.found_nothing:
        return _in_the_way_of_query(picker)
    view = next(iter(fleet.views), None)
    connection = fleet.begun if fleet.begun and not fleet.is_pinned else fleet.connection
    if isinstance(refusal, RanOut):
        if held := expiry.holdings(connection, refusal.uuids):
            return held
        raise Raced  # a sweep has released them
    never_fits = isinstance(refusal, NoFit) and refusal.explanation.ever_fits is False
    if never_fits or (view and not view.stats.has_expired_leases):
        return []
    held = expiry.holdings(connection)
    if isinstance(refusal, errors.QuotaExceeded):
        # What a booking closes of one class can depend on where the others are spare.
        classes = view.shape.classes if view else {refusal.resource_class}
        return [each for each in held if each.resource_class in classes]
    if not (view and fleet.is_pinned):
        locked = Transaction.of(connection)
        return [
            e for e in held if e.root_id in locked.trees or e.reservation in locked.reservations
        ]
    if not view.shape.classes:  # as for a drain, which may need room of any class
        return held
    held = [each for each in held if each.resource_class in view.shape.classes]
    empty, limited = view.when_empty(), {name for e in view.stats.quotas for name in e.limits}
    rows = np.flatnonzero(empty.with_room() & view.table.among({each.root_id for each in held}))
    could_serve = set(view.table.root_ids[rows[empty.pass_filters(rows)]].tolist())
    return [e for e in held if e.sharing or e.root_id in could_serve or e.resource_class in limited]


def _in_the_way_of_query(picker: Picker) -> list[expiry.Holding]:
    held = [
        e for e in expiry.holdings(picker.connection) if e.resource_class in picker.shape.classes
    ]
    could_serve = picker.could_serve_when_empty({each.root_id for each in held})
    return [each for each in held if each.sharing or each.root_id in could_serve]
