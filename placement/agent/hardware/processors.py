"""Which CPUs are online, how they form cores and sockets, and what they can run."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from placement.agent.hardware import files
from placement.agent.hardware.files import Faults

_CPUS = "sys/devices/system/cpu"
_L3 = 3
_FLAG_LINE = re.compile(r"^(?:flags|Features)[ \t]*:(.*)$", re.MULTILINE)
_POWER_MODEL = re.compile(r"^cpu[ \t]*: (POWER\d+)", re.MULTILINE)
_ARM32 = re.compile(r"^CPU architecture: ([67])", re.MULTILINE)


def online_cpus(root: Path, faults: Faults) -> frozenset[int]:
    """Return the CPUs in the kernel's list or, without one, those whose own folders say so."""
    listing = root / _CPUS / "online"
    online = faults.tolerate(files.cpu_list, listing) or _by_own_folders(listing, faults)
    if not online:
        raise files.HardwareError(
            f"{listing} is missing or names no CPU. Does {root} hold sys/ and proc/?"
        )
    return online


def _by_own_folders(listing: Path, faults: Faults) -> frozenset[int]:
    """Return the CPUs that are online by their folders, for a list that is absent or bad."""
    folders = files.numbered(listing.parent, "cpu")
    has_flags = any(os.path.exists(each / "online") for each in folders.values())
    # A bad list is replaced only by the CPUs' own flags. Without those, its error stands.
    if not has_flags and files.cpu_list(listing) is not None:
        return frozenset()
    return frozenset(cpu for cpu, each in folders.items() if _is_online(each, faults))


def _is_online(folder: Path, faults: Faults) -> bool:
    if not os.path.exists(folder / "online"):
        return True  # it cannot be taken offline
    flag = faults.tolerate(files.value, folder / "online", "([01])", "0 or 1")
    # The kernel removes the topology of a CPU that goes offline.
    return flag == "1" if flag else os.path.isdir(folder / "topology")


def cores(root: Path, online: frozenset[int], faults: Faults) -> tuple[tuple[int, ...], ...]:
    """Return the online CPU ids, grouped by physical core.

    CPUs share a core if either lists the other as a sibling. core_id can repeat within a socket.
    """
    core_of = {cpu: frozenset([cpu]) for cpu in online}
    for cpu in online:
        folder = _topology(root, cpu)
        siblings = files.cpu_set(folder, "thread_siblings_list", "thread_siblings", faults)
        core = core_of[cpu].union(*(core_of[each] for each in siblings & online))
        core_of |= dict.fromkeys(core, core)
    return tuple(sorted({tuple(sorted(core)) for core in core_of.values()}))


def sockets(root: Path, threads: Sequence[Sequence[int]], faults: Faults) -> dict[int, int]:
    """Return the socket id of each CPU, or 0 where the kernel gives none for its core.

    `threads` has the CPU ids of each core.
    """
    found: dict[int, int] = {}
    for core in threads:
        paths = (_topology(root, cpu) / "physical_package_id" for cpu in core)
        ids = [faults.tolerate(files.optional_id, path) for path in paths]
        found |= dict.fromkeys(core, next(filter(None, ids), 0))
    return found


def l3_caches(root: Path, online: frozenset[int], faults: Faults) -> dict[int, int]:
    """Return, for each CPU that has an L3 cache, the first CPU that was found to share it."""
    found: dict[int, int] = {}
    for cpu in sorted(online):
        if cpu not in found:
            indexes = faults.tolerate(files.numbered, root / f"{_CPUS}/cpu{cpu}/cache", "index")
            for folder in reversed((indexes or {}).values()):
                if faults.tolerate(files.count, folder / "level") == _L3:
                    sharing = files.cpu_set(folder, "shared_cpu_list", "shared_cpu_map", faults)
                    found = dict.fromkeys(sharing & online, cpu) | found
                    break
    return found


def instruction_set(root: Path, faults: Faults) -> tuple[str | None, frozenset[str]]:
    """Return the architecture and the flags that all CPUs share.

    POWER lists no flags, so its model, such as `power9`, serves as one.
    """
    cpuinfo = faults.tolerate(files.text, root / "proc/cpuinfo") or ""
    lines = _FLAG_LINE.findall(cpuinfo) or map(str.lower, _POWER_MODEL.findall(cpuinfo))
    each_cpu = [frozenset(line.split()) for line in set(lines)]
    flags = frozenset.intersection(*each_cpu) if each_cpu else frozenset()
    if root == Path("/"):
        return os.uname().machine, flags
    stated = faults.tolerate(
        files.value, root / "proc/sys/kernel/arch", r"(\w+)", "an architecture"
    )
    return stated or faults.tolerate(_likely_architecture, root, cpuinfo, flags), flags


def _likely_architecture(root: Path, cpuinfo: str, flags: frozenset[str]) -> str | None:
    """Guess the architecture for a copy of /proc from before Linux 6.1, which does not state it."""
    if "lm" in flags:
        return "x86_64"
    if "cmov" in flags:
        return "i686"
    if "asimd" in flags:
        return "aarch64"
    if arm := _ARM32.search(cpuinfo):
        return f"armv{arm[1]}l"
    return "ppc64le" if "ppc64le" in (files.text(root / "proc/version") or "") else None


def _topology(root: Path, cpu: int) -> Path:
    return root / f"{_CPUS}/cpu{cpu}/topology"
