"""Which of a host's devices its kubelet divides or has given up, and so are not to be offered."""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from placement.model.descriptions.applying import uuid_of
from placement.model.descriptions.reports import ReportedProvider
from placement.model.fleet import hardware

# A time slice or MPS replica, a MIG instance by UUID or by index, or GKE's name of either.
_PART_ID = re.compile(r".+::[0-9]+|MIG-.+|[0-9]+:[0-9]+|.+/(vgpu|gi)[0-9]+")


def is_part(device_id: str) -> bool:
    """Return True if the id is plainly that of a part of a device."""
    return bool(_PART_ID.fullmatch(device_id))


def as_kubelet_offers(
    tree: Sequence[ReportedProvider], resource_class: str, healthy: Set[str]
) -> list[ReportedProvider]:
    """Return the tree with what follows from the kubelet's `healthy` ids of a class."""
    own = [each for each in tree if each.inventories.get(resource_class)]
    divided = _is_divided(own, resource_class, healthy)
    # No device plugin for containers has a GPU that is kept for virtual machines.
    usable = [each for each in own if hardware.PASSTHROUGH_ONLY not in each.traits]
    closed = (
        {each.name for each in usable} if divided else _unhealthy(usable, resource_class, healthy)
    )

    def reserved(provider: ReportedProvider) -> ReportedProvider:
        if provider.name not in closed or not (amount := provider.inventories[resource_class]):
            return provider
        whole = {resource_class: replace(amount, reserved=amount.total)}
        return replace(provider, inventories={**provider.inventories, **whole})

    return _marked(map(reserved, tree), resource_class, divided)


def as_last_reported(
    tree: Sequence[ReportedProvider], resource_class: str, reserved: Set[str], *, divided: bool
) -> list[ReportedProvider]:
    """Return the tree with a class's amount left open on the providers whose uuids are `reserved`.

    The service then keeps what it has, and knows which part of that an operator reserved.
    """
    kept = (
        replace(each, inventories={**each.inventories, resource_class: None})
        if uuid_of(each.name) in reserved and resource_class in each.inventories
        else each
        for each in tree
    )
    return _marked(kept, resource_class, divided)


def _marked(
    tree: Iterable[ReportedProvider], resource_class: str, divided: bool
) -> list[ReportedProvider]:
    root, *rest = tree
    traits = {hardware.divided_trait(resource_class)} if divided else set()
    return [replace(root, traits=root.traits | traits), *rest]


def _is_divided(own: Sequence[ReportedProvider], resource_class: str, healthy: Set[str]) -> bool:
    """Return True if the kubelet's ids stand for other units than those of the providers."""
    uuids = {name for each in own for name in each.gpu_ids if not name.isdecimal()}
    others = healthy - uuids
    if any(is_part(name) or name.startswith(tuple(uuids)) for name in others):
        return True
    # Beside the UUID of a whole GPU, an id too many is a GPU that has just left the bus.
    if others != healthy or not hardware.is_discovered_class(resource_class):
        return False
    amounts = (each.inventories[resource_class] for each in own)
    return len(healthy) > sum(each.total for each in amounts if each)


def _unhealthy(own: Sequence[ReportedProvider], resource_class: str, healthy: Set[str]) -> set[str]:
    """Return the names of the whole devices that are missing from a list of their kind of id."""
    whole = [each for each in own if hardware.whole_device_class(each.name) == resource_class]
    by_id = {each.name: set(each.gpu_ids) for each in whole if each.gpu_ids}
    by_address = {each.name: {hardware.locate(each.name).pci_address or ""} for each in whole}
    expected, listed = set[str](), set[str]()
    for ids_by_name in (by_id, by_address):
        if found := {name for name, ids in ids_by_name.items() if ids & healthy}:
            expected.update(ids_by_name)
            listed.update(found)
    return expected - listed
