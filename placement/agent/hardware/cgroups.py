"""The limits of the container that the agent runs in, from cgroup v1 or v2.

A container's own cgroup is mounted at /sys/fs/cgroup, where a host has its root, which limits
nothing. The cgroups beneath it, such as that of the agent's systemd unit, do not bind the jobs.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import TypeVar

from placement.agent.hardware import files
from placement.agent.hardware.files import Faults
from placement.agent.hardware.machine import Limits

T = TypeVar("T")

_MOUNT = "sys/fs/cgroup"
_V2 = ""  # in /proc/self/cgroup, its hierarchy names no controller
_MEMBERSHIP = re.compile(r"^\d+:([\w,=]*):(/.*)$", re.MULTILINE)
# A path up to the cgroup of a container of Docker, Podman, Kubernetes, LXC or systemd-nspawn.
_CONTAINER = re.compile(
    r".*/([\w.:-]*[0-9a-f]{64}(\.scope)?|lxc(\.payload)?[./][^/]+|(machine-|systemd-nspawn@)[^/]+)"
    r"(?=/|$)"
)
_NEVER_AT_THE_ROOT = ("cgroup.events", "memory.max")
_HUGE_PAGE_LIMIT = re.compile(r"hugetlb\.(\d+)([KMG])B\.(max|limit_in_bytes)")
_NO_LIMIT = ("max", "-1")


def read(root: Path, faults: Faults) -> Limits:
    """Return the tightest limits of the container's cgroups, or none outside a container."""
    paths = dict(_MEMBERSHIP.findall(faults.tolerate(files.text, root / "proc/self/cgroup") or ""))
    if paths.get(_V2) == "/" and _is_systemd_unit(root, faults):
        return Limits()  # ProtectControlGroups=private shows a unit its own cgroup as the top

    def values(controller: str, parse: Callable[[Path], T | None], *names: str) -> list[T]:
        folders = _folders(root, paths, controller)
        found = (faults.tolerate(parse, folder / name) for folder in folders for name in names)
        return [each for each in found if each is not None]

    def ids(kind: str) -> frozenset[int] | None:
        names = f"cpuset.{kind}.effective", f"cpuset.effective_{kind}", f"cpuset.{kind}"
        sets = list(filter(None, values("cpuset", files.cpu_list, *names)))
        return min(sets, key=len, default=None)

    memory = values("memory", _kilobytes, "memory.max", "memory.limit_in_bytes")
    memory += values("memory", _inherited_kilobytes, "memory.stat")
    quotas = values("cpu", _cpu_quota, "cpu.max", "cpu.cfs_quota_us")
    return Limits(
        cpus=ids("cpus"),
        cpu_quota=min(quotas, default=None),
        memory_nodes=ids("mems"),
        memory_kb=min(memory, default=None),
        huge_pages=_huge_pages(_folders(root, paths, "hugetlb"), faults),
    )


def _is_systemd_unit(root: Path, faults: Faults) -> bool:
    environment = faults.tolerate(files.text, root / "proc/self/environ") or ""
    return "\0INVOCATION_ID=" in f"\0{environment}"


def _folders(root: Path, paths: dict[str, str], controller: str) -> Iterator[Path]:
    """Yield the cgroups that limit the container, given this process's by hierarchy.

    A container that shares the host's cgroup namespace sees all cgroups, and is known by its name.
    """
    hierarchy = next((each for each in paths if controller in each.split(",")), _V2)
    if hierarchy not in paths:
        return
    top, own = root / _MOUNT / hierarchy, paths[hierarchy]
    # The root of v2 limits nothing, but its CPUs lack those that partitions have been given.
    if hierarchy or own == "/" or any(os.path.exists(top / name) for name in _NEVER_AT_THE_ROOT):
        yield top
    if named := _CONTAINER.match(own):
        container = PurePosixPath(named[0].lstrip("/"))
        yield from (top / each for each in (container, *container.parents[:-1]))


def _kilobytes(path: Path) -> int | None:
    limit = files.value(path, r"(max|-1|\d{1,20})", "a number of bytes or max")
    return None if limit is None or limit in _NO_LIMIT else int(limit) // 1024


def _inherited_kilobytes(stat: Path) -> int | None:
    """Return the limit of v1 that includes the cgroups above, which a container cannot see."""
    line = re.search(r"^hierarchical_memory_limit (\d{1,20})$", files.text(stat) or "", re.M)
    return int(line[1]) // 1024 if line else None


def _cpu_quota(path: Path) -> float | None:
    """Return the time that a cgroup may use, in CPUs. Under v1 the period has a file of its own."""
    content = files.value(path, r"((?:max|-1|\d{1,20})(?: \d{1,10})?)", "a quota and a period")
    quota, _, given_period = (content or "max").partition(" ")
    if quota in _NO_LIMIT:
        return None
    period = int(given_period) if given_period else files.count(path.with_name("cpu.cfs_period_us"))
    return int(quota) / period if period else None


def _huge_pages(folders: Iterable[Path], faults: Faults) -> dict[int, int]:
    """Return the most huge pages that may be used, by page size in kB."""
    most: dict[int, int] = {}
    for path in (each for at in folders for each in faults.tolerate(files.entries, at) or ()):
        name = _HUGE_PAGE_LIMIT.fullmatch(path.name)
        size_kb = name and int(name[1]) * 1024 ** "KMG".index(name[2])
        if size_kb and (limit := faults.tolerate(_kilobytes, path)) is not None:
            most[size_kb] = min(limit // size_kb, most.get(size_kb, limit))
    return most
