"""Which CPUs are online, how they form cores and sockets, and what they can run."""

import os
import re
from collections import defaultdict
from pathlib import Path

from placement.agent.hardware import files

_CPUS = "sys/devices/system/cpu"
_FLAG_LINE = re.compile(r"^(?:flags|Features)[ \t]*:(.*)$", re.MULTILINE)
_POWER_MODEL = re.compile(r"^cpu[ \t]*: (POWER\d+)", re.MULTILINE)
_ARM32 = re.compile(r"^CPU architecture: ([67])", re.MULTILINE)


def online_cpus(root: Path) -> frozenset[int]:
    folder = root / _CPUS
    online = files.cpu_list(folder / "online")
    if online is None:
        # A CPU that cannot be taken offline has no `online` file of its own, and counts as online.
        online = frozenset(
            cpu
            for cpu, path in files.numbered(folder, "cpu").items()
            if files.value(path / "online", "([01])", "0 or 1") != "0"
        )
    if not online:
        raise files.HardwareError(
            f"{folder / 'online'} is missing or names no CPU. Does {root} hold sys/ and proc/?"
        )
    return online


def cores(root: Path, online: frozenset[int]) -> tuple[tuple[int, ...], ...]:
    """Return the online CPU ids, grouped by physical core."""
    # Grouped by siblings rather than by core_id, which can repeat within a socket.
    by_siblings = defaultdict(list)
    for cpu in sorted(online):
        siblings = files.cpu_set(_topology(root, cpu), "thread_siblings_list", "thread_siblings")
        by_siblings[(siblings or frozenset()) & online | {cpu}].append(cpu)
    return tuple(map(tuple, by_siblings.values()))


def sockets(root: Path, online: frozenset[int]) -> dict[int, int]:
    """Return the socket id of each online CPU, or 0 where the kernel gives none."""
    return {
        cpu: files.optional_id(_topology(root, cpu) / "physical_package_id") or 0 for cpu in online
    }


def instruction_set(root: Path) -> tuple[str | None, frozenset[str]]:
    """Return the architecture and the flags that all CPUs share.

    POWER lists no flags, so its model, such as `power9`, serves as one.
    """
    cpuinfo = files.text(root / "proc/cpuinfo") or ""
    lines = _FLAG_LINE.findall(cpuinfo) or map(str.lower, _POWER_MODEL.findall(cpuinfo))
    each_cpu = [frozenset(line.split()) for line in set(lines)]
    flags = frozenset.intersection(*each_cpu) if each_cpu else frozenset()
    if root == Path("/"):
        return os.uname().machine, flags
    stated = files.value(root / "proc/sys/kernel/arch", r"(\w+)", "an architecture")
    return stated or _likely_architecture(root, cpuinfo, flags), flags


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
