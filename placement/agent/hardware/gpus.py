"""What drivers say of each GPU: if it is split, if the host can use it, and by which ids.

The ids are those of CUDA and ROCm, as their *_VISIBLE_DEVICES variables take them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from placement.agent.hardware import files, mig, pci, vgpus
from placement.agent.hardware.files import Faults
from placement.agent.hardware.machine import Device
from placement.model.fleet.hardware import AMD, NVIDIA, DeviceKind, bus_order

NVIDIA_GPUS = "proc/driver/nvidia/gpus"
_KFD_NODES = "sys/class/kfd/kfd/topology/nodes"
_NVIDIA_UUID = re.compile(r"^GPU UUID:\s*(GPU-[0-9a-fA-F-]{8,64})\s*$", re.MULTILINE)
_NVIDIA_MINOR = re.compile(r"^Device Minor:\s*(\d{1,9})\s*$", re.MULTILINE)
_IS_EXCLUDED = re.compile(r"^(GPU Excluded|Blacklisted):\s*Yes", re.MULTILINE)
_KFD_PROPERTY = re.compile(r"^(\w+) ([0-9]{1,20})$", re.MULTILINE)
# All but nouveau, which CUDA cannot use, keep a device for virtual machines.
_NO_COMPUTE_DRIVER = re.compile(r".*vfio[-_]pci|pci-stub|pciback|nouveau")

GpuIds = dict[str, tuple[str, ...]]  # by PCI address


def examine(root: Path, devices: Sequence[Device], faults: Faults) -> tuple[Device, ...]:
    """Return the devices, with what their drivers say of the GPUs among them."""
    gpus = [each.pci for each in devices if each.kind is DeviceKind.GPU]
    foreign = {gpu.address for gpu in gpus if _NO_COMPUTE_DRIVER.fullmatch(gpu.driver or "")}
    nvidia, amd = (
        [gpu.address for gpu in gpus if gpu.vendor == each and gpu.address not in foreign]
        for each in (NVIDIA, AMD)
    )
    folders = faults.tolerate(files.entries, root / NVIDIA_GPUS) or []
    # Only GPUs without a display have MIG. Asking starts them, so the driver then shows UUIDs.
    may_have_mig = any(gpu.class_code.startswith(pci.CONTROLLER_3D) for gpu in gpus)
    in_mig_mode = faults.tolerate(mig.enabled_uuids, root) if may_have_mig else None
    texts = {each.name: faults.tolerate(files.text, each / "information") or "" for each in folders}
    driven = {each: text for each, text in texts.items() if not _IS_EXCLUDED.search(text)}
    ids = _rocm(root, amd, faults) if amd else {}
    # A driver that has some of its vendor's GPUs would have the others too, if it could.
    foreign |= set(amd) - ids.keys() if ids else set()
    foreign |= set(nvidia) - driven.keys() if texts else set()
    ids |= _cuda(driven if texts else dict.fromkeys(nvidia, ""), nvidia)

    def has_mig(address: str) -> bool:
        minor = _NVIDIA_MINOR.search(driven.get(address, ""))
        is_split = minor and faults.tolerate(mig.has_instances, root, minor[1])
        return bool(is_split or (in_mig_mode and in_mig_mode.intersection(ids.get(address, ()))))

    def examined(gpu: Device) -> Device:
        address = gpu.pci.address
        parts = vgpus.count(root / pci.DEVICES / address, gpu.pci.virtual_functions, faults)
        if parts is None and has_mig(address):
            parts = 0
        if parts is not None:
            return replace(gpu, parts=parts)
        if address in foreign:
            return replace(gpu, is_passthrough_only=True)
        return replace(gpu, gpu_ids=ids.get(address, ()))

    return tuple(examined(each) if each.kind is DeviceKind.GPU else each for each in devices)


def _cuda(driven: Mapping[str, str], addresses: list[str]) -> GpuIds:
    """Return the UUIDs or, if none is known, the indexes under CUDA_DEVICE_ORDER=PCI_BUS_ID.

    `driven` has the driver's information by address. It shows no UUIDs before it has started the
    GPUs. If it shows some, or lists a GPU that is gone, CUDA may skip one, and so indexes are not
    certain.
    """
    uuids = {each: match[1] for each in driven if (match := _NVIDIA_UUID.search(driven[each]))}
    if uuids or not set(driven) <= set(addresses):
        return {address: (uuid,) for address, uuid in uuids.items()}
    return {address: (str(index),) for index, address in enumerate(sorted(driven, key=bus_order))}


def _rocm(root: Path, addresses: list[str], faults: Faults) -> GpuIds:
    """Return a UUID or, for want of one, an index for each of a GPU's partitions.

    ROCm takes both from the nodes of the compute driver (KFD), and a partition is a node.
    """
    folders = faults.tolerate(files.numbered, root / _KFD_NODES, "") or {}
    nodes = [faults.tolerate(_properties, each / "properties") for each in folders.values()]
    gpus = [node for node in nodes if node and node["simd_count"]]
    uses = Counter(node.get("unique_id") for node in gpus)
    found = defaultdict(list)
    for index, node in enumerate(gpus):
        # The low three bits of the location, a PCI function's number, may number the partition.
        bus, slot = divmod(node.get("location_id", 0) >> 3 & 0x1FFF, 32)
        unique_id = node.get("unique_id")
        address = f"{node.get('domain', 0):04x}:{bus:02x}:{slot:02x}.0"
        if unique_id and uses[unique_id] == 1:
            found[address].append(_rocm_uuid(unique_id))
        elif all(nodes):  # an unreadable node may or may not take up an index
            found[address].append(str(index))
    for address in set(addresses) - found.keys():
        path = root / pci.DEVICES / address / "unique_id"
        digits = faults.tolerate(files.value, path, r"(?:0x)?([\da-f]{1,16})", "hex digits")
        if unique_id := int(digits or "0", 16):  # to ROCm, zero is no id
            found[address].append(_rocm_uuid(unique_id))
    return {address: tuple(ids) for address, ids in found.items()}


def _properties(path: Path) -> dict[str, int]:
    text = files.text(path) or ""
    found = {key: int(number) for key, number in _KFD_PROPERTY.findall(text)}
    if "simd_count" not in found:
        raise files.malformed(path, text, "a line with simd_count")
    return found


def _rocm_uuid(unique_id: int) -> str:
    return f"GPU-{unique_id:016x}"
