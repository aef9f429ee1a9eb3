"""The `placement agent` command: its options, and the choice of dry run, one report or a loop."""

import argparse
import contextlib
import posixpath
import signal
import socket
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from placement.cli import help_layout, policy_options, times, typed
from placement.cli.connection import ClientCommand
from placement.model.errors import Invalid
from placement.model.fleet.hardware import MEMORY_MB
from placement.model.fleet.states import MAX_HEARTBEAT_SECONDS

if TYPE_CHECKING:
    from placement.agent.describe.tree import Offer
    from placement.agent.kubelet.watcher import Watcher
    from placement.agent.storage.discovery import StorageDiscovery
    from placement.model.descriptions.pools import Pool

_HEARTBEATS_PER_TTL = 3
# Each policy of a pool, with the options that mean it to be `static` unless it is given.
_POLICY_OPTIONS = {
    "cpu_manager_policy": ("kube_reserved_cpu", "system_reserved_cpu", "reserved_cpus"),
    "memory_manager_policy": ("reserved_memory",),
}


class Agent(ClientCommand):
    """Report this host's hardware and storage, and keep it alive with heartbeats.

    It keeps no files. The CPU and memory policies come from the host's pool.

    Example: placement agent --dry-run
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add, seconds = parser.add_argument, times.whole_seconds(1, MAX_HEARTBEAT_SECONDS)
        add("--once", action="store_true", help="report once and exit, with status 1 on failure")
        add("--dry-run", action="store_true", help="print the tree; needs no service")
        add("--root", type=Path, default="/", metavar="DIR", help="where /sys, /proc and /etc lie")
        add("--hostname", metavar="NAME", help="the name to report (default: this host's)")
        add(
            "--disk",
            type=_absolute_path,
            default="/",
            metavar="PATH",
            help="a path on the local file system that counts as DISK_GB (default: %(default)s)",
        )
        add(
            "--interval",
            type=seconds,
            default=30,
            metavar="DURATION",
            help="the time between reports (default: %(default)ss)",
        )
        add(
            "--ttl",
            type=seconds,
            metavar="DURATION",
            help="the host is down this long after its last report (default: three intervals)",
        )
        add(
            "--system-reserved-memory",
            type=typed.quantity,
            metavar="SIZE",
            help="the memory to keep for the operating system, such as 4G "
            "(default: 2%%, and 512M at least)",
        )
        add(
            "--whole-host",
            action="store_true",
            help="ignore the limits of the agent's container, as --kubelet-dir does too",
        )
        add = parser.add_argument_group("a pool's policies, to try with --dry-run").add_argument
        policy_options.add_to(add)
        add = help_layout.group(parser, help_layout.PODS).add_argument
        add(
            "--kubelet-dir",
            type=Path,
            metavar="DIR",
            help="correct pods' claims from the kubelet's files there, usually /var/lib/kubelet",
        )
        typed.add_resource_option(add, "a kubelet's devices to count, beside nvidia.com/gpu=PGPU")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        from placement.agent import printing
        from placement.agent.describe.tree import Offer, discover_host
        from placement.agent.storage.discovery import StorageDiscovery

        hostname = _checked_hostname(parsed_args.hostname)
        pool, kubelet = _pool_to_try(parsed_args), _watcher(parsed_args)
        size = parsed_args.system_reserved_memory
        offer = Offer(
            # Pods run beside the agent's container, and not in it.
            whole_host=parsed_args.whole_host or kubelet is not None,
            system_reserved_mb=None if size is None else typed.amount(MEMORY_MB, size),
        )
        storage_discovery = StorageDiscovery(
            parsed_args.root, hostname, parsed_args.disk, whole_host=offer.whole_host
        )
        if not parsed_args.dry_run:
            self._report(parsed_args, hostname, storage_discovery, offer, kubelet)
            return
        host = discover_host(parsed_args.root, storage_discovery, offer)
        tree, warnings = host.tree(hostname, pool), host.warnings
        if kubelet:
            warnings += kubelet.read(pool).faults
            tree = list(kubelet.offered(tree))
        for warning in warnings:
            self.warn(warning)
        print(*printing.lines(tree, host.storage.exports or []), sep="\n", file=self.app.stdout)

    def _report(
        self,
        arguments: argparse.Namespace,
        hostname: str,
        storage_discovery: "StorageDiscovery",
        offer: "Offer",
        kubelet: "Watcher | None",
    ) -> None:
        from placement.agent import loop
        from placement.agent.reporter import Reporter

        interval = arguments.interval
        ttl = arguments.ttl or min(_HEARTBEATS_PER_TTL * interval, MAX_HEARTBEAT_SECONDS)
        if ttl <= interval and not arguments.once:
            raise Invalid(f"--ttl ({ttl}) must be longer than --interval ({interval}).")
        reporter = Reporter(
            self.client,
            arguments.root,
            hostname,
            ttl,
            storage_discovery,
            kubelet,
            offer,
        )
        if arguments.once:
            outcome = reporter.report()
            for line in loop.lines(outcome):
                if line != outcome.policy_error:
                    self.warn(line)
            if outcome.policy_error:
                raise Invalid(outcome.policy_error)
            return
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            loop.run(reporter.report, interval, self.warn)


def _watcher(arguments: argparse.Namespace) -> "Watcher | None":
    from placement.agent.kubelet.watcher import PATIENCE_SECONDS, Watcher

    if arguments.kubelet_dir is None:
        if arguments.resource:
            raise Invalid("--resource is given only with --kubelet-dir.")
        return None
    patience = 0 if arguments.once else PATIENCE_SECONDS
    return Watcher(arguments.kubelet_dir, typed.classes_by_resource(arguments), patience)


def _pool_to_try(arguments: argparse.Namespace) -> "Pool":
    """Return the pool that the options describe, or raise Invalid unless it is a dry run."""
    from placement.model.descriptions.pools import Pool

    settings, options = dict[str, object](), vars(arguments)
    for policy, amounts in _POLICY_OPTIONS.items():
        if given := {key: options[key] for key in (policy, *amounts) if options[key] is not None}:
            settings |= {policy: "static"} | given
    if settings and not arguments.dry_run:
        raise Invalid("A CPU or memory policy is given only with --dry-run. Set it on a pool.")
    return Pool.of_settings("", settings | {"hosts": ""})


def _checked_hostname(given: str | None) -> str:
    name = socket.gethostname() if given is None else given
    # With a colon it could be the name of another host's NUMA node, or of an export.
    if not name or not name.isprintable() or " " in name or ":" in name:
        raise Invalid(f"{name!r} is not a host name: it must be one word, without a colon.")
    return name


def _absolute_path(text: str) -> PurePosixPath:
    if not text.startswith("/"):
        raise argparse.ArgumentTypeError(f"{text!r} is not an absolute path")
    return PurePosixPath(posixpath.normpath("/" + text.lstrip("/")))
