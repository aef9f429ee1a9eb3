"""Handing a command the GPUs that it has claimed, through the variables of CUDA and ROCm."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from placement.client import shapes
from placement.model.errors import PlacementError, listed
from placement.model.hardware import (
    AMD,
    NVIDIA,
    VIRTUAL_FUNCTION_CLASSES,
    WHOLE_DEVICE_CLASSES,
    DeviceKind,
    pci_traits,
)
from placement.model.states import MISSING

_CUDA, _ROCR, _HIP = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
_VARIABLES = {NVIDIA: _CUDA, AMD: _ROCR}
# AMD's runtimes apply these to what ROCR_VISIBLE_DEVICES leaves, so inherited ones would hide more.
_FURTHER_FILTERS = (_HIP, "GPU_DEVICE_ORDINAL")
_GPU_CLASSES = {WHOLE_DEVICE_CLASSES[DeviceKind.GPU], VIRTUAL_FUNCTION_CLASSES[DeviceKind.GPU]}


def has_gpus(allocations: Iterable[shapes.Allocation]) -> bool:
    return any(_GPU_CLASSES & each["resources"].keys() for each in allocations)


def with_visible_gpus(
    environment: Mapping[str, str],
    tree: Sequence[shapes.TreeProvider],
    allocations: Mapping[str, shapes.Allocation],
    confine: bool,
    warn: Callable[[object], None],
) -> dict[str, str]:
    """Return the environment in which a command sees exactly the GPUs that it has claimed.

    If it has claimed none, it sees none under `confine`, and otherwise all that it saw before. A
    claimed GPU whose id is unknown raises PlacementError under `confine`, and is otherwise a
    warning.
    """
    claimed = [each for each in tree if each["uuid"] in allocations]
    addresses = {each["pci_address"] for each in claimed}
    gpus = [each for each in tree if each["gpu_ids"] and each["status"]["state"] != MISSING]
    unknown = [
        each["name"]
        for each in claimed
        if has_gpus([allocations[each["uuid"]]])
        and each["pci_address"] not in (gpu["pci_address"] for gpu in gpus)
    ]
    if unknown:
        why = (
            f"The command cannot be kept to {listed(unknown)}, for which no agent reports an id. "
            "That needs a whole GPU of NVIDIA or AMD, under its vendor's driver."
        )
        if confine:
            raise PlacementError(why)
        warn(why)
    ids = {
        vendor: [
            each
            for gpu in gpus
            if gpu["pci_address"] in addresses and _is_made_by(gpu, vendor)
            for each in gpu["gpu_ids"]
        ]
        for vendor in _VARIABLES
        if confine or any(_is_made_by(gpu, vendor) for gpu in gpus)
    }
    return _with_variables(environment, ids if confine or unknown or any(ids.values()) else {})


def _with_variables(environment: Mapping[str, str], ids: Mapping[str, list[str]]) -> dict[str, str]:
    """Return the environment with each of these vendors' variables set to its GPUs' ids."""
    result = {**environment, **{_VARIABLES[vendor]: ",".join(ids[vendor]) for vendor in ids}}
    if any(map(str.isdecimal, ids.get(NVIDIA, ()))):
        result["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    if ids.get(AMD):
        result = {name: value for name, value in result.items() if name not in _FURTHER_FILTERS}
        # HIP obeys CUDA's variable too, unless its own is set.
        if NVIDIA in ids:
            result[_HIP] = ",".join(map(str, range(len(ids[AMD]))))
        else:
            result.pop(_CUDA, None)
    return result


def _is_made_by(gpu: shapes.TreeProvider, vendor: str) -> bool:
    return set(pci_traits(vendor)) <= set(gpu["traits"])
