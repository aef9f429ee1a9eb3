"""One round of the agent: look, beat, and bring the books in line if anything has changed."""

import contextlib
import hashlib
import hmac
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from placement.agent.describe.tree import Host, Reported, look
from placement.agent.reconcile import recorded
from placement.agent.reconcile.plan import make_plan
from placement.agent.reconcile.sharing import Sharing
from placement.agent.reconcile.write import Writer
from placement.agent.storage.discovery import Surveyor
from placement.client import Client, Conflict, NotFound
from placement.model.applying import uuid_of
from placement.model.errors import HeartbeatConflict, Invalid
from placement.model.pools import CpuPolicy
from placement.model.states import MAX_REASON_LENGTH

AUDIT_SECONDS = 600  # after which the books are read again, in case others have changed them

_PURPOSE = b"fleet-placement agent reporter"
_PERMANENT_ADDRESS = b"0"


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
        seen = look(self._root, self._surveyor)
        tree = self._describe(seen)
        facts = tree, seen.storage
        if facts == self._settled and time.monotonic() < self._audit_due:
            with contextlib.suppress(NotFound):  # the host was deleted, or the database is new
                self._beat(None)
                return Outcome(warnings=seen.storage.warnings)
        self._settled = None
        recorded.ensure_root(self._client, self._hostname)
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
        booked = recorded.read(self._client, self._hostname)
        plan = make_plan(tree, booked, seen.machine.cpus, seen.storage.disk is not None)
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


def reporter_of(root: Path) -> str:
    """A keyed hash, since machine-id(5) forbids sending the id itself.

    Clones of an image share a machine id, but not their network cards. Where there are no cards
    the boot id stands in, and for a copy of /sys that has neither, its path.
    """
    machine_id = _read(root / "etc/machine-id")
    own = _card_addresses(root) or _read(root / "proc/sys/kernel/random/boot_id")
    facts = b"%s %s" % (machine_id, own) if machine_id or own else os.fsencode(root.resolve())
    return "machine-" + hmac.new(facts, _PURPOSE, hashlib.sha256).hexdigest()[:24]


def _card_addresses(root: Path) -> bytes:
    """Bridges, virtual functions and random addresses come and go, so they are left out."""
    addresses = {
        _read(card / "address")
        for card in root.glob("sys/class/net/*")
        if (card / "device").exists()
        and not (card / "device/physfn").exists()
        and _read(card / "addr_assign_type") == _PERMANENT_ADDRESS
    }
    return b" ".join(sorted(addresses))


def _read(path: Path) -> bytes:
    return path.read_bytes().strip() if path.is_file() else b""
