"""What Linux says of this machine and its processes."""

import platform
import re
from pathlib import Path

import psutil


def description() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{len(psutil.Process().cpu_affinity())} CPUs "
        f"({model[1] if model else platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, "
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )


def peak_mib(pid: int) -> float:
    """The most resident memory that a process has had, or 0 once it has exited.

    `ru_maxrss` would not do: a child starts with that of its parent.
    """
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) / 1024 if peak else 0
