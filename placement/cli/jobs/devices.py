"""Handing a command the GPUs that it has claimed, through the variables of CUDA and ROCm."""

import enum
from collections.abc import Callable, Collection, Mapping, Sequence

from placement.client import Client, shapes
from placement.model.errors import PlacementError, listed
from placement.model.fleet.hardware import (
    AMD,
    NVIDIA,
    PASSTHROUGH_ONLY,
    VIRTUAL_FUNCTION_CLASSES,
    WHOLE_DEVICE_CLASSES,
    DeviceKind,
    bus_order,
    pci_traits,
)
from placement.model.fleet.states import MISSING

_CUDA, _ROCR, _HIP = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
_VARIABLES = {NVIDIA: _CUDA, AMD: _ROCR}
# AMD's runtimes apply these to what ROCR_VISIBLE_DEVICES leaves, so inherited ones would hide more.
_FURTHER_FILTERS = (_HIP, "GPU_DEVICE_ORDINAL")
_WHOLE = WHOLE_DEVICE_CLASSES[DeviceKind.GPU]
_GPU_CLASSES = {_WHOLE, VIRTUAL_FUNCTION_CLASSES[DeviceKind.GPU]}

Tree = Sequence[shapes.TreeProvider]


class GpuIds(enum.StrEnum):
    """How the variables name the command's GPUs."""

    UUID = "uuid"
    INDEX = "index"
    INHERIT = "inherit"  # they are left as they are


def read_tree(client: Client, host: str) -> Tree:
    for tree in client.trees(in_tree=host):
        return tree["providers"]
    raise PlacementError("This host has been retired.")


def traits_to_avoid(tree: Tree, required: Sequence[str]) -> list[str]:
    """Return the trait of the GPUs that a command cannot use, if the host has one."""
    is_present = any(PASSTHROUGH_ONLY in each["traits"] for each in tree)
    is_named = any(PASSTHROUGH_ONLY in condition for condition in required)
    return [PASSTHROUGH_ONLY] if is_present and not is_named else []


def with_visible_gpus(
    environment: Mapping[str, str],
    tree: Tree,
    allocations: Mapping[str, shapes.Allocation],
    form: GpuIds,
    confine: bool,
    warn: Callable[[object], None],
) -> dict[str, str]:
    """Return the environment in which a command sees exactly the GPUs that it has claimed.

    A claimed GPU whose id is unknown raises PlacementError under `confine`, or if the command could
    take another for it. Otherwise it is a warning.
    """
    claimed = [each for each in tree if each["uuid"] in allocations]
    addresses = {each["pci_address"] for each in claimed}
    gpus = [each for each in tree if each["gpu_ids"] and each["status"]["state"] != MISSING]
    known = {gpu["pci_address"] for gpu in gpus}
    nameless = [each for each in tree if each["pci_address"] not in known]
    givers = {uuid for uuid, each in allocations.items() if _GPU_CLASSES & each["resources"].keys()}
    if unknown := [each for each in nameless if each["uuid"] in givers]:
        why = (
            f"The command cannot be kept to {listed(each['name'] for each in unknown)}, for which "
            "no agent reports an id. That needs a whole GPU of NVIDIA or AMD, under its vendor's "
            "driver."
        )
        if confine or _may_take_another(nameless, allocations):
            raise PlacementError(f"{why} `--gpu-ids inherit` lets it see the other GPUs too.")
        warn(why)
    own = [gpu for gpu in gpus if gpu["pci_address"] in addresses]
    ids = {
        vendor: [each for gpu in own if _is_made_by(gpu, vendor) for each in gpu["gpu_ids"]]
        for vendor in _VARIABLES
        if confine or not (own or unknown) or any(_is_made_by(gpu, vendor) for gpu in gpus)
    }
    if form is GpuIds.INDEX and not all(map(str.isdecimal, ids.get(NVIDIA, ()))):
        ids[NVIDIA] = _cuda_indexes(tree, gpus, addresses)
    return _with_variables(environment, ids, form)


def _may_take_another(nameless: Tree, allocations: Mapping[str, shapes.Allocation]) -> bool:
    """Return True if some of the usable whole GPUs without an id are claimed, but not all."""
    totals = {
        each["uuid"]: whole["total"]
        for each in nameless
        if (whole := each["inventories"].get(_WHOLE))
        and each["status"]["state"] != MISSING
        and PASSTHROUGH_ONLY not in each["traits"]
    }
    held = sum(
        allocations[each]["resources"].get(_WHOLE, 0) for each in totals.keys() & allocations
    )
    return 0 < held < sum(totals.values())


def _cuda_indexes(tree: Tree, named: Tree, claimed: Collection[str | None]) -> list[str]:
    """Return the positions of the claimed addresses among the GPUs that NVIDIA's driver has.

    It raises PlacementError if one of those is not `named` by an id: CUDA may or may not count it.
    """
    driven = {
        address
        for each in tree
        if (address := each["pci_address"])
        and _is_made_by(each, NVIDIA)
        and PASSTHROUGH_ONLY not in each["traits"]
    }
    if odd := driven.difference(each["pci_address"] for each in named):
        raise PlacementError(
            "The indexes of the GPUs are not certain, since some are missing, split, not started "
            f"or lent to a virtual machine: {listed(odd)}. Use `--gpu-ids uuid`."
        )
    return [str(at) for at, each in enumerate(sorted(driven, key=bus_order)) if each in claimed]


def _with_variables(
    environment: Mapping[str, str], ids: Mapping[str, list[str]], form: GpuIds
) -> dict[str, str]:
    """Return the environment with each of these vendors' variables set to its GPUs' ids."""
    result = {**environment, **{_VARIABLES[vendor]: ",".join(ids[vendor]) for vendor in ids}}
    if any(map(str.isdecimal, ids.get(NVIDIA, ()))):
        result["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    if ids.get(AMD):
        result = {name: value for name, value in result.items() if name not in _FURTHER_FILTERS}
        # HIP obeys CUDA's variable too, unless its own is set.
        if NVIDIA in ids or form is GpuIds.INDEX:
            result[_HIP] = ",".join(map(str, range(len(ids[AMD]))))
        if NVIDIA not in ids:
            result.pop(_CUDA, None)
    return result


def _is_made_by(gpu: shapes.TreeProvider, vendor: str) -> bool:
    return set(pci_traits(vendor)) <= set(gpu["traits"])
