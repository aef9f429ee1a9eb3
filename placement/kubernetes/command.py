"""The `placement kube-extender` command: its options, and starting its parts."""

import argparse
import contextlib
import importlib.util
import logging
import os
import re
import signal
import socket
from pathlib import Path

from placement.cli import typed
from placement.cli.connection import ClientCommand
from placement.model.errors import SetupError
from placement.model.requests.containers import CLUSTER_PREFIX

_CLUSTER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_LEASE = re.compile(r"([a-z0-9][a-z0-9-]*)/([a-z0-9][a-z0-9.-]*)")


class Extender(ClientCommand):
    """Let kube-scheduler bind pods only to nodes whose NUMA nodes can hold them.

    It claims each pod's exclusive CPUs, memory and devices, and releases them when the pod ends.

    Example: placement kube-extender --resource nvidia.com/gpu=PGPU
    """

    usual_timeout = 4  # kube-scheduler waits for five seconds

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "--bind",
            default="127.0.0.1:8779",
            metavar="HOST:PORT",
            help="where to listen; port 0 takes a free one (default: %(default)s)",
        )
        add(
            "--kubeconfig",
            type=Path,
            metavar="FILE",
            help="how to reach Kubernetes "
            "(default: the pod's service account, or else $KUBECONFIG or ~/.kube/config)",
        )
        add(
            "--cluster",
            type=_user_id,
            dest="user_id",
            metavar="NAME",
            help="tells apart the clusters that share a service "
            "(default: the uid of the namespace kube-system)",
        )
        typed.add_resource_option(add, "count an extended resource, such as nvidia.com/gpu=PGPU")
        add(
            "--sample",
            type=typed.count,
            metavar="N",
            help="pass at most N of the nodes that fit, at random, which spares scoring the rest",
        )
        add(
            "--lease",
            type=_lease,
            metavar="NAMESPACE/NAME",
            help="stand by unless the kube-scheduler with this host name holds this Lease",
        )
        add(
            "--probes",
            default=os.environ.get("PLACEMENT_PROBES"),
            metavar="HOST:PORT",
            help="also serve /healthz and /livez there, without TLS (default: $PLACEMENT_PROBES)",
        )
        add = parser.add_argument_group("TLS, which any address but loopback needs").add_argument
        add("--tls-cert-file", metavar="FILE", help="the extender's certificate")
        add("--tls-key-file", metavar="FILE", help="its key, if that is a separate file")
        add("--client-ca-file", metavar="FILE", help="who signs kube-scheduler's certificate")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        for library in ("lightkube", "tornado"):
            if not importlib.util.find_spec(library):
                raise SetupError(f"This needs {library}: pip install 'fleet-placement[kubernetes]'")
        from placement.client import Retries
        from placement.kubernetes import server
        from placement.kubernetes.cluster import Cluster
        from placement.kubernetes.controller import Controller
        from placement.kubernetes.lease import Lease

        classes = typed.classes_by_resource(parsed_args)
        tls = server.tls_context(
            parsed_args.tls_cert_file, parsed_args.tls_key_file, parsed_args.client_ca_file
        )
        client = self.client.with_options(
            timeout=parsed_args.timeout or self.usual_timeout, retries=Retries(1)
        )
        cluster = Cluster(parsed_args.kubeconfig, classes)
        lease = parsed_args.lease and Lease(cluster, parsed_args.lease, socket.gethostname())
        controller = Controller(client, cluster, parsed_args.user_id, self.warn, lease)
        logging.getLogger().setLevel(logging.WARNING)  # or each HTTP request would be logged
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as servers:
            url = servers.enter_context(
                server.serving_verbs(parsed_args.bind, tls, controller, parsed_args.sample)
            )
            if parsed_args.probes:
                servers.enter_context(server.serving_probes(parsed_args.probes, controller))
            print(f"Serving on {url}", file=self.app.stdout, flush=True)
            controller.run()


def _user_id(text: str) -> str:
    if not _CLUSTER_NAME.fullmatch(text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not 1 to 64 letters, digits, dots, dashes or underscores"
        )
    return CLUSTER_PREFIX + text


def _lease(text: str) -> tuple[str, str]:
    if not (found := _LEASE.fullmatch(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a namespace and a name, such as a/b")
    return found[1], found[2]
