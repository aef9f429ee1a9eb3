"""How many virtual GPUs a GPU holds, which the *profile* of those on it decides.

A profile is a size of vGPU. The driver lists the profiles on each virtual function or, for a GPU
without SR-IOV, on the GPU itself.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from placement.agent.hardware import files
from placement.agent.hardware.files import Faults

_MAX_INSTANCE = re.compile(r"\bmax_instance=(\d{1,9})")
_CREATABLE = re.compile(r"^\s*\d+\s*:", re.MULTILINE)


class _Profile(NamedTuple):
    """One profile on one PCI function."""

    name: str
    made: int
    available: int  # how many more can be made on this function
    most: int | None = None  # on the whole GPU


def count(gpu: Path, virtual_functions: int, faults: Faults) -> int | None:
    """Return the vGPUs that exist or are sure to fit, or None if the GPU is not split.

    Until one is made, any profile may be chosen, so the largest counts. Where the driver states no
    limit, one more is sure to fit on a virtual function, and not one on each.
    """
    links = faults.tolerate(files.numbered, gpu, "virtfn") or {}
    functions = links.values() if virtual_functions else [gpu]
    profiles = [each for function in functions for each in _profiles(function, faults)]
    made = sum(each.made for each in profiles)
    if not made and not (profiles and virtual_functions):
        return virtual_functions or None
    in_use = {each.name for each in profiles if each.made}
    open_ones = [each for each in profiles if each.available and (each.name in in_use or not made)]
    limits = [each.most or made + each.available for each in open_ones]
    most = min(*limits, made + sum(each.available for each in open_ones)) if limits else 0
    return max(made, min(most, virtual_functions or most))


def _profiles(function: Path, faults: Faults) -> Iterator[_Profile]:
    """Yield a function's types of mediated device, or else what NVIDIA's newer driver shows."""
    for folder in faults.tolerate(files.entries, function / "mdev_supported_types") or ():
        most = _MAX_INSTANCE.search(faults.tolerate(files.text, folder / "description") or "")
        yield _Profile(
            folder.name,
            len(faults.tolerate(files.entries, folder / "devices") or ()),
            faults.tolerate(files.count, folder / "available_instances") or 0,
            int(most[1]) if most else None,
        )
    if os.path.exists(current := function / "nvidia/current_vgpu_type"):
        is_made = bool(faults.tolerate(files.count, current))
        listing = faults.tolerate(files.text, function / "nvidia/creatable_vgpu_types") or ""
        yield _Profile("any", int(is_made), int(not is_made and bool(_CREATABLE.search(listing))))
