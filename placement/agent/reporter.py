"""One round of the agent: discover the host, and send a report or else a heartbeat."""

import contextlib
import functools
import hashlib
import hmac
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

from placement.agent.describe.tree import DiscoveredHost, Offer, discover_host
from placement.agent.kubelet.watcher import Watcher
from placement.agent.storage.discovery import StorageDiscovery
from placement.client import Client, Conflict, NotFound, shapes
from placement.model.descriptions.applying import Action, uuid_of
from placement.model.descriptions.pools import Pool
from placement.model.descriptions.reports import REPORTER_PREFIX, Report, ReportedProvider
from placement.model.errors import HeartbeatConflict, Invalid
from placement.model.fleet.states import MAX_REASON_LENGTH

# The same report is sent again this often, in case others have changed what it describes.
RESYNC_SECONDS = 600

_APPLICATION_ID = b"fleet-placement agent reporter"
_PERMANENT_ADDRESS = b"0"  # NET_ADDR_PERM, in addr_assign_type


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one round changed and what it has to warn about, as lines for the log."""

    changes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    policy_error: str | None = None  # the one warning for which `--once` fails


class Reporter:
    """Keeps the service's tree of one host in line with the host."""

    def __init__(
        self,
        client: Client,
        root: Path,
        hostname: str,
        ttl: int,
        storage_discovery: StorageDiscovery | None = None,
        kubelet: Watcher | None = None,
        offer: Offer | None = None,
    ) -> None:
        self._kubelet, self._offer = kubelet, offer or Offer()
        self._client, self._root, self._hostname, self._ttl = client, root, hostname, ttl
        self._storage_discovery = storage_discovery or StorageDiscovery(root, hostname)
        self._id = reporter_id(root)
        self._last: tuple[Report, shapes.ReportOutcome] | None = None
        self._resync_due = 0.0
        self._stored_at_start = functools.cache(self._stored)

    def report(self) -> Outcome:
        """Run one round, and return its outcome."""
        host = discover_host(self._root, self._storage_discovery, self._offer)
        settings = self._client.get_report_settings(self._hostname)
        pool = Pool.of_settings(settings["pool"] or "", {**settings, "hosts": ""})
        report = self._describe(host, pool)
        if self._kubelet:
            files = self._kubelet.read(pool)
            offered = self._kubelet.offered(report.providers, self._stored_at_start)
            report = replace(report, providers=offered)
        try:
            answer = self._send(report)
        except Conflict as error:
            if error.code != "placement.heartbeat.conflict":
                raise
            raise HeartbeatConflict(
                f"Another machine reports as {self._hostname}, so this one ({self._id}) "
                f"writes nothing. Give one of them another --hostname. {error.detail}"
            ) from error
        changes = list(map(_log_line, answer["changes"]))
        warnings = [*host.warnings, *self._pool_warnings(settings), *answer["warnings"]]
        if self._kubelet:
            corrected, more = self._kubelet.correct(self._client, files, pool, host.machine, report)
            changes, warnings = changes + corrected, warnings + more
        return Outcome(changes, warnings, report.policy_error)

    def _stored(self) -> list[shapes.TreeProvider]:
        """Return the host's providers as the service has them."""
        return [each for tree in self._client.trees([self._hostname]) for each in tree["providers"]]

    def _describe(self, host: DiscoveredHost, pool: Pool) -> Report:
        """Return the report of the host, under the policies of its pool if those fit it."""
        exports = host.storage.exports
        try:
            return Report(host.tree(self._hostname, pool), exports)
        except Invalid as error:
            # A mistake in a pool must neither take down its hosts nor hide what they have lost.
            why = f"The policy of pool {pool.name} cannot be applied: {error}"
            return Report(host.tree_despite(self._hostname, pool), exports, why[:MAX_REASON_LENGTH])

    def _send(self, report: Report) -> shapes.ReportOutcome:
        """Send the report, or a heartbeat if it could change nothing, and return the answer."""
        last, self._last = self._last, None
        if (
            last
            and last[0] == report
            and last[1]["settled"]
            and time.monotonic() < self._resync_due
        ):
            with contextlib.suppress(NotFound):  # the host may have been deleted
                uuid, waiting = uuid_of(self._hostname), last[1]["waiting"]
                self._client.heartbeat(uuid, self._ttl, reporter=self._id, waiting=waiting)
                self._last = last
                return {**last[1], "changes": []}
        body = {
            "reporter": self._id,
            "ttl": self._ttl,
            "providers": list(map(_provider_json, report.providers)),
            "exports": None if report.exports is None else [asdict(e) for e in report.exports],
            "policy_error": report.policy_error,
        }
        answer = self._client.report(cast(shapes.Report, body))
        self._last, self._resync_due = (report, answer), time.monotonic() + RESYNC_SECONDS
        return answer

    def _pool_warnings(self, settings: shapes.ReportSettings) -> Iterator[str]:
        for listed, pool in settings["similar_hosts"].items():
            yield (
                f"{self._hostname} is in no pool. The pool {pool} lists {listed}, which differs "
                f"only in case or by a domain. If that is this host, list it as {self._hostname}."
            )


def _provider_json(provider: ReportedProvider) -> shapes.ReportedProvider:
    return {
        "name": provider.name,
        "parent": provider.parent,
        "inventories": {
            name: {"total": each.total, "reserved": each.reserved} if each else None
            for name, each in provider.inventories.items()
        },
        "traits": sorted(provider.traits),
        "cpus": {
            "cores": list(map(list, provider.cpus.cores)),
            "reserved": sorted(provider.cpus.reserved),
            "caches": list(map(list, provider.cpus.caches)),
            "unusable": sorted(provider.unusable_cpus),
        },
        "distances": {str(node): distance for node, distance in provider.distances.items()},
        "gpu_ids": list(provider.gpu_ids),
    }


def _log_line(change: shapes.Change) -> str:
    name, details = change["name"], "; ".join(change["details"])
    if change["action"] == Action.CREATE:
        return f"Added {name}: {details}." if details else f"Added {name}."
    return f"{name}: {details}."


def reporter_id(root: Path) -> str:
    """Return the id that this machine sends with heartbeats, to tell apart two with one name.

    It is a keyed hash (HMAC), since machine-id(5) forbids sending the machine id itself. Clones of
    an image share a machine id, so the key includes the network cards' addresses. Without cards the
    boot id stands in, and for a copy of /sys that has none of these, its path.
    """
    machine_id = _read(root / "etc/machine-id")
    unique = _mac_addresses(root) or _read(root / "proc/sys/kernel/random/boot_id")
    key = b"%s %s" % (machine_id, unique) if machine_id or unique else os.fsencode(root.resolve())
    return REPORTER_PREFIX + hmac.new(key, _APPLICATION_ID, hashlib.sha256).hexdigest()[:24]


def _mac_addresses(root: Path) -> bytes:
    """Return the permanent MAC addresses of the physical network cards.

    Bridges, virtual functions and random addresses come and go, so they are left out.
    """
    addresses = {
        _read(card / "address")
        for card in root.glob("sys/class/net/*")
        if os.path.exists(card / "device")
        and not os.path.exists(card / "device/physfn")
        and _read(card / "addr_assign_type") == _PERMANENT_ADDRESS
    }
    return b" ".join(sorted(addresses))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes().strip()
    except OSError:
        return b""
