"""Words for a pod's status. Its owner reads them, so they have Kubernetes' names and no address."""

import re
from collections.abc import Mapping

from placement.client import ApiError, Invalid, Unavailable
from placement.kubernetes.cluster import ClusterError
from placement.kubernetes.lease import NotLeading
from placement.model.errors import PlacementError
from placement.model.fleet.cpus import PCPU
from placement.model.fleet.hardware import MEMORY_MB, is_memory_class

REASON_PREFIX = "placement: "  # of all that the extender puts into a pod's status
NOT_ADOPTED = "a pod that is on the node cannot be recorded yet"
NOMINATED = "the node is kept for a pod that has preempted there"


def obstacle_of(error: PlacementError) -> str:
    """Return why no claim can be made after this error."""
    if isinstance(error, NotLeading):
        return str(error)
    if isinstance(error, ClusterError):
        return "the extender cannot read the cluster's pods"
    if isinstance(error, ApiError) and not isinstance(error, Unavailable):
        return f"the service refuses the extender with status {error.status}"
    return "the service is not answering"


def reason_of(error: PlacementError, classes: Mapping[str, str]) -> str:
    """Return why a call to the service for a pod has failed."""
    return plain(error.detail, classes) if isinstance(error, Invalid) else obstacle_of(error)


def plain(text: str, classes: Mapping[str, str]) -> str:
    """Return the service's text with Kubernetes' names in place of classes."""
    names = {own: name for name, own in classes.items()} | {PCPU: "exclusive CPUs"}

    def said(found: re.Match[str]) -> str:
        amount, name = found[1] or "", found[2]
        if name == MEMORY_MB:
            return f"{amount and amount + 'MiB of '}memory"
        if is_memory_class(name):
            return f"{amount and amount + 'pages of '}hugepages-{name.rpartition('_')[2]}i"
        return amount + names.get(name, name)

    return re.sub(r"(\d+ )?\b([A-Z]\w+)", said, text)
