"""What a pod takes of a node's totals, as kube-scheduler counts it.

CPU is in thousandths, and all else is in whole units, such as bytes.
"""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from lightkube.utils.quantity import parse_quantity

_Json = Mapping[str, Any]
_LARGEST = Decimal(2**53)
_EXPONENT = re.compile(r"E(?=[-+]?[0-9])")  # which lightkube knows only in lower case


@functools.lru_cache(maxsize=1024)
def number(quantity: str) -> Decimal:
    try:
        return min(parse_quantity(_EXPONENT.sub("e", quantity)) or Decimal(), _LARGEST)
    except ValueError:  # the API server has checked its form, so it is too large
        return _LARGEST


def amounts(quantities: _Json | None) -> Counter[str]:
    return Counter(
        {
            name: math.ceil(number(text) * (1000 if name == "cpu" else 1))
            for name, text in (quantities or {}).items()
        }
    )


def containers(spec: _Json, status: _Json) -> Iterator[tuple[_Json, _Json, bool]]:
    """Yield each container in the order of starting, its requests in force, and if it is an init.

    A resize changes `spec` even if the kubelet refuses it. No request is in force until the
    kubelet has reported the container. A sidecar runs on, and so is no init container.
    """
    for key, of_status in (
        ("initContainers", "initContainerStatuses"),
        ("containers", "containerStatuses"),
    ):
        statuses = {each["name"]: each for each in status.get(of_status) or ()}
        for each in spec.get(key) or ():
            own = statuses.get(each["name"], {})
            is_init = key == "initContainers" and each.get("restartPolicy") != "Always"
            yield each, own.get("allocatedResources") or _requests(own), is_init


def of_pod(spec: _Json, status: _Json) -> Mapping[str, int]:
    """Return the most that the pod asks for at any time, with its overhead and one of `pods`."""
    is_refused = any(
        (each["type"], each.get("reason")) == ("PodResizePending", "Infeasible")
        for each in status.get("conditions") or ()
    )
    running, peak = Counter[str](), Counter[str]()
    for container, in_force, is_init in containers(spec, status):
        own = amounts(in_force)
        if not (is_refused and in_force):
            own |= amounts(_requests(container))
        peak |= running + own
        if not is_init:
            running += own
    whole = Counter({**peak, **amounts(_requests(spec)), "pods": 1})
    return dict(whole + amounts(spec.get("overhead")))


def added(requests: Iterable[Mapping[str, int]]) -> Counter[str]:
    found = Counter[str]()
    for each in requests:
        found.update(each)
    return found


def _requests(holder: _Json) -> _Json:
    return (holder.get("resources") or {}).get("requests") or {}
