"""One round of the agent: look, beat, and bring the books in line if anything has changed."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from placement.agent import books, host, planning
from placement.agent.host import Host
from placement.agent.report import Reported
from placement.agent.reporter import reporter_of
from placement.agent.sharing import Sharing
from placement.agent.storage.survey import Surveyor
from placement.agent.writing import Writer
from placement.client import Client, Conflict, NotFound
from placement.model.applying import uuid_of
from placement.model.errors import HeartbeatConflict, Invalid
from placement.model.pools import CpuPolicy
from placement.model.states import MAX_REASON_LENGTH

AUDIT_SECONDS = 600  # after which the books are read again, in case others have changed them


@dataclass(frozen=True, slots=True)
class Outcome:
    changed: Sequence[str] = ()  # the names of providers in the host's tree
    warnings: Sequence[str] = ()


class Agent:
    def __init__(
        self, client: Client, root: Path, hostname: str, ttl: int, surveyor: Surveyor | None = None
    ) -> None:
        self._client, self._root, self._hostname, self._ttl = client, root, hostname, ttl
        self._surveyor = surveyor or Surveyor(root, hostname)
        self._sharing = Sharing(client, hostname)
        self._reporter = reporter_of(root)
        self._settled: object = None  # what the books were last found to agree with
        self._audit_due = 0.0

    def report(self) -> Outcome:
        seen = host.look(self._root, self._surveyor)
        tree = self._describe(seen)
        facts = tree, seen.storage
        if facts == self._settled and time.monotonic() < self._audit_due:
            with contextlib.suppress(NotFound):  # the host was deleted, or the database is new
                self._beat(None)
                return Outcome(warnings=seen.storage.warnings)
        self._settled = None
        books.ensure_root(self._client, self._hostname)
        changed: set[str] = set()
        notes = self._client.retry_on_conflict(lambda: self._reconcile(seen, tree, changed))
        if seen.storage.exports is not None:
            notes += self._sharing.reconcile(seen.storage.exports)
        if not notes:
            self._settled, self._audit_due = facts, time.monotonic() + AUDIT_SECONDS
        return Outcome(sorted(changed), [*seen.storage.warnings, *notes])

    def _describe(self, seen: Host) -> list[Reported]:
        pools = self._client.list_pools(host=self._hostname)
        if not pools:
            return seen.tree(self._hostname, CpuPolicy())
        (pool,) = pools
        try:
            policy = CpuPolicy.checked(
                pool["cpu_manager_policy"],
                kube_reserved_cpu=pool["kube_reserved_cpu"],
                system_reserved_cpu=pool["system_reserved_cpu"],
                reserved_cpus=pool["reserved_cpus"],
            )
            return seen.tree(self._hostname, policy)
        except Invalid as error:
            # A slip in a pool must not take down its hosts, whose books are as true as they were.
            why = f"The policy of pool {pool['name']} cannot be applied: {error}"
            with contextlib.suppress(NotFound):
                self._beat(why)
            raise Invalid(why) from error

    def _reconcile(self, seen: Host, tree: list[Reported], changed: set[str]) -> list[str]:
        booked = books.read(self._client, self._hostname)
        plan = planning.plan(tree, booked, seen.machine.cpus, seen.storage.disk is not None)
        # Before any write, since the heartbeat is what finds another machine with this name.
        self._beat(plan.waiting)
        writer = Writer(self._client, booked.own)
        try:
            writer.apply(plan)
        finally:
            changed |= writer.changed
        return [*filter(None, [plan.waiting]), *plan.notes, *writer.notes]

    def _beat(self, waiting: str | None) -> None:
        try:
            self._client.heartbeat(
                uuid_of(self._hostname),
                self._ttl,
                reporter=self._reporter,
                waiting=waiting and waiting[:MAX_REASON_LENGTH],
            )
        except Conflict as error:
            if error.code != "placement.heartbeat.conflict":
                raise
            raise HeartbeatConflict(
                f"Another machine reports as {self._hostname}, so this one ({self._reporter}) "
                f"writes nothing. Give one of them another --hostname. {error.detail}"
            ) from error
