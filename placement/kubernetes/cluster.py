"""The calls to the Kubernetes API, by lightkube. Its generic resources keep a pod as plain JSON."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx2
import lightkube
from lightkube.generic_resource import (
    GenericNamespacedResource,
    create_global_resource,
    create_namespaced_resource,
)
from lightkube.resources import core_v1
from lightkube.types import PatchType

from placement.kubernetes import pods, totals
from placement.kubernetes.connection import connect
from placement.kubernetes.pods import Json, Pod
from placement.model.errors import PlacementError

WOKEN_AT = "fleet-placement/woken-at"

_POD: Any = create_namespaced_resource("", "v1", "Pod", "pods")
_EVENT: Any = create_namespaced_resource("", "v1", "Event", "events")
_NODE: Any = create_global_resource("", "v1", "Node", "nodes")
_BUDGET: Any = create_namespaced_resource(
    "policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets"
)
_LEASE: Any = create_namespaced_resource("coordination.k8s.io", "v1", "Lease", "leases")
# A watch reports a pod that no longer matches as deleted.
_LIVE: Any = {"status.phase": lightkube.operators.not_in(["Succeeded", "Failed"])}
_PAGE_SIZE, _READERS = 500, 8
_WATCH_SECONDS = 10  # after which the server ends a watch, and lightkube resumes it


class _Binding(GenericNamespacedResource):
    """The subresource pods/binding. lightkube's own class cannot parse its answer, a Status."""

    _api_info = core_v1.PodBinding._api_info


class ClusterError(PlacementError):
    """The API server has refused a request, or has not answered."""


class Refused(ClusterError):
    """The API server has answered, so it may well grant other requests."""


class Cluster:
    def __init__(self, kubeconfig: Path | None, classes: Mapping[str, str]) -> None:
        """`classes` has the class of each extended resource that counts."""
        self.classes = classes
        self._api = connect(kubeconfig, 1.5 * _WATCH_SECONDS)

    def parse(self, pod: Json) -> Pod:
        return pods.parse(pod, self.classes)

    def uid(self) -> str:
        """Return the uid of the namespace kube-system, which lasts as long as the cluster."""
        with _failing_as("read the namespace kube-system"):
            namespace: Any = self._api.get(core_v1.Namespace, "kube-system")
            return str(namespace.metadata.uid)

    def list_pods(self, *, with_ended: bool = False) -> tuple[list[Pod], str]:
        """Return the pods, and the version from which to watch."""
        with _failing_as("list the pods"):
            fields = None if with_ended else _LIVE
            listed = self._api.list(_POD, namespace="*", fields=fields, chunk_size=_PAGE_SIZE)
            return list(map(self.parse, listed)), listed.resourceVersion

    def pods_on(self, node: str) -> list[Pod]:
        with _failing_as(f"list the pods of node {node}"):
            fields = _LIVE | {"spec.nodeName": node}
            return list(map(self.parse, self._api.list(_POD, namespace="*", fields=fields)))

    def allocatable(self, names: Collection[str]) -> dict[str, Mapping[str, int]]:
        """Return what each of the nodes that still exist offers to pods, in the units of totals."""

        def read(name: str) -> Json | None:
            with _failing_as(f"read node {name}", unless_gone=True):
                return dict(self._api.get(_NODE, name)["status"].get("allocatable") or {})
            return None

        with ThreadPoolExecutor(_READERS) as readers:
            found = zip(names, readers.map(read, names), strict=True)
            return {name: totals.amounts(each) for name, each in found if each is not None}

    def budgets(self) -> list[Json]:
        with _failing_as("list the disruption budgets"):
            return list(self._api.list(_BUDGET, namespace="*", chunk_size=_PAGE_SIZE))

    def lease(self, namespace: str, name: str) -> Json:
        """Return the `spec` of a Lease, which is empty until somebody has made it."""
        with _failing_as(f"read the lease {namespace}/{name}", unless_gone=True):
            return dict(self._api.get(_LEASE, name, namespace=namespace).get("spec") or {})
        return {}

    def pods_in_events(self) -> set[tuple[str, str]]:
        """Return the namespace and uid of each pod that an event names. It may be deleted."""
        with _failing_as("list the events"):
            fields: Any = {"involvedObject.kind": "Pod"}
            events = self._api.list(_EVENT, namespace="*", fields=fields, chunk_size=_PAGE_SIZE)
            return {(e["metadata"]["namespace"], e["involvedObject"].get("uid")) for e in events}

    def watch(self, version: str) -> Iterator[Pod]:
        """Yield each pod as it changes, until the watch breaks. A deleted pod has ended."""
        with _failing_as("watch the pods"):
            events = self._api.watch(
                _POD,
                namespace="*",
                fields=_LIVE,
                resource_version=version,
                server_timeout=_WATCH_SECONDS,
            )
            for kind, each in events:
                pod = self.parse(each)
                yield pod._replace(has_ended=True) if kind == "DELETED" else pod

    def get(self, namespace: str, name: str, uid: str) -> Pod | None:
        """Return the pod as it is now, or None if it has ended or gone."""
        with _failing_as("read the pod", unless_gone=True):
            pod = self.parse(self._api.get(_POD, name, namespace=namespace))
            if pod.uid == uid and not pod.has_ended:
                return pod
        return None

    def bind(self, pod: Pod, node: str) -> None:
        metadata: Any = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid}
        binding: Any = _Binding(metadata=metadata, target={"kind": "Node", "name": node})
        with _failing_as("bind the pod"):
            self._api.create(binding, pod.name)

    def wake(self, pod: Pod) -> None:
        """Have kube-scheduler try a pending pod again, which it does when the pod changes."""
        change = {"metadata": {"annotations": {WOKEN_AT: datetime.now(UTC).isoformat()}}}
        with _failing_as(f"wake pod {pod}", unless_gone=True):
            self._api.patch(
                _POD, pod.name, change, namespace=pod.namespace, patch_type=PatchType.MERGE
            )


@contextlib.contextmanager
def _failing_as(action: str, *, unless_gone: bool = False) -> Iterator[None]:
    try:
        yield
    except lightkube.ApiError as error:
        if not (unless_gone and error.status.code == 404):
            raise Refused(f"Cannot {action}: {error.status.message}") from error
    except (httpx2.HTTPError, lightkube.ConfigError, OSError, ValueError) as error:
        raise ClusterError(f"Cannot {action}: {error}") from error
