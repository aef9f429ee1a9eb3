"""One round of the agent: discover the host, send a heartbeat, and write what has changed."""

import contextlib
import hashlib
import hmac
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from placement.agent.describe.tree import DiscoveredHost, ProviderState, discover_host
from placement.agent.reconcile.plan import make_plan
from placement.agent.reconcile.recorded import ensure_root, read_tree
from placement.agent.reconcile.sharing import SharingProviders
from placement.agent.reconcile.write import Writer
from placement.agent.storage.discovery import StorageDiscovery
from placement.client import Client, Conflict, NotFound
from placement.model.applying import uuid_of
from placement.model.errors import HeartbeatConflict, Invalid
from placement.model.pools import CpuPolicy
from placement.model.states import MAX_REASON_LENGTH

# The recorded state is read again this often, in case others have changed it.
RESYNC_SECONDS = 600

_APPLICATION_ID = b"fleet-placement agent reporter"
_PERMANENT_ADDRESS = b"0"  # NET_ADDR_PERM, in addr_assign_type


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one round changed, and what it has to warn about."""

    changed: Sequence[str] = ()  # the names of providers in the host's tree
    warnings: Sequence[str] = ()


class Reconciler:
    """Keeps the service's record of one host in line with the host."""

    def __init__(
        self,
        client: Client,
        root: Path,
        hostname: str,
        ttl: int,
        storage_discovery: StorageDiscovery | None = None,
    ) -> None:
        self._client, self._root, self._hostname, self._ttl = client, root, hostname, ttl
        self._storage_discovery = storage_discovery or StorageDiscovery(root, hostname)
        self._sharing_providers = SharingProviders(client, hostname)
        self._reporter = reporter_id(root)
        self._last_synced: object = None  # the tree and storage that the service last agreed with
        self._resync_due = 0.0

    def report(self) -> Outcome:
        """Run one round, and return its outcome.

        If nothing has changed since the last complete sync, it only reads the pool and sends a
        heartbeat.
        """
        host = discover_host(self._root, self._storage_discovery)
        tree = self._describe(host)
        observed = tree, host.storage
        if observed == self._last_synced and time.monotonic() < self._resync_due:
            with contextlib.suppress(NotFound):  # the host was deleted, or the database is new
                self._send_heartbeat(None)
                return Outcome(warnings=host.storage.warnings)
        self._last_synced = None
        ensure_root(self._client, self._hostname)
        changed: set[str] = set()
        warnings = self._client.retry_on_conflict(lambda: self._reconcile(host, tree, changed))
        if host.storage.exports is not None:
            warnings += self._sharing_providers.reconcile(host.storage.exports)
        if not warnings:
            self._last_synced, self._resync_due = observed, time.monotonic() + RESYNC_SECONDS
        return Outcome(sorted(changed), [*host.storage.warnings, *warnings])

    def _describe(self, host: DiscoveredHost) -> list[ProviderState]:
        """Return the desired tree, under the CPU policy of the host's pool."""
        pools = self._client.list_pools(host=self._hostname)
        if not pools:
            return host.tree(self._hostname, CpuPolicy())
        (pool,) = pools
        try:
            policy = CpuPolicy.checked(
                pool["cpu_manager_policy"],
                kube_reserved_cpu=pool["kube_reserved_cpu"],
                system_reserved_cpu=pool["system_reserved_cpu"],
                reserved_cpus=pool["reserved_cpus"],
            )
            return host.tree(self._hostname, policy)
        except Invalid as error:
            # A mistake in a pool must not take down its hosts, whose recorded state is still valid.
            why = f"The policy of pool {pool['name']} cannot be applied: {error}"
            with contextlib.suppress(NotFound):
                self._send_heartbeat(why)
            raise Invalid(why) from error

    def _reconcile(
        self, host: DiscoveredHost, tree: list[ProviderState], changed: set[str]
    ) -> list[str]:
        """Read, plan and write once, and return the warnings.

        The names of the providers written are added to `changed`, even if the attempt then fails.
        """
        recorded_tree = read_tree(self._client, self._hostname)
        plan = make_plan(tree, recorded_tree, host.machine.cpus, host.storage.disk is not None)
        # The heartbeat precedes the writes, since it detects another machine with this name.
        self._send_heartbeat(plan.waiting)
        writer = Writer(self._client, recorded_tree.providers)
        try:
            writer.apply(plan)
        finally:
            changed |= writer.changed
        return [*filter(None, [plan.waiting]), *plan.warnings, *writer.warnings]

    def _send_heartbeat(self, waiting: str | None) -> None:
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


def reporter_id(root: Path) -> str:
    """Return the id that this machine sends with heartbeats, to tell apart two with one name.

    It is a keyed hash (HMAC), since machine-id(5) forbids sending the machine id itself. Clones of
    an image share a machine id, so the key includes the network cards' addresses. Without cards the
    boot id stands in, and for a copy of /sys that has none of these, its path.
    """
    machine_id = _read(root / "etc/machine-id")
    unique = _mac_addresses(root) or _read(root / "proc/sys/kernel/random/boot_id")
    key = b"%s %s" % (machine_id, unique) if machine_id or unique else os.fsencode(root.resolve())
    return "machine-" + hmac.new(key, _APPLICATION_ID, hashlib.sha256).hexdigest()[:24]


def _mac_addresses(root: Path) -> bytes:
    """Return the permanent MAC addresses of the physical network cards.

    Bridges, virtual functions and random addresses come and go, so they are left out.
    """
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
