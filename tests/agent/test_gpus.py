"""GPUs that are split, or that the host itself cannot use."""

import pytest

from placement.agent.describe.tree import describe
from placement.agent.hardware import discover
from placement.model.descriptions.pools import CpuPolicy
from placement.model.fleet.hardware import PASSTHROUGH_ONLY
from tests.support.processes.sysfs import PCI, two_nodes

CARD, OTHER_CARD = "0000:3b:00.0", "0000:af:00.0"
GPU = f"host0:gpu:{CARD}"
UUID, OTHER_UUID = "GPU-aaaaaaaa-1111", "GPU-bbbbbbbb-1111"


def gpus(tree):
    return [
        each for each in describe(discover(tree.root), "h", CpuPolicy()) if ":gpu:" in each.name
    ]


def totals(tree):
    return [{name: each.total for name, each in gpu.inventories.items()} for gpu in gpus(tree)]


def with_functions(root, count):
    """Return a host with a GPU, and the folders of its virtual functions."""
    tree = two_nodes(root).pci(CARD, "030200", "10de:20b5", virtual_functions=count)
    folders = []
    for number in range(count):
        tree.pci(address := f"0000:3b:01.{number}", "030200", "10de:20b5", physical=CARD)
        tree.link(f"{PCI}/{CARD}/virtfn{number}", f"{PCI}/{address}")
        folders.append(f"{PCI}/{address}")
    return tree, folders


def add_profile(tree, function, most, made, available):
    folder = f"{function}/mdev_supported_types/nvidia-{most}"
    description = f"num_heads=4, framebuffer=1024M, max_instance={most}"
    tree.write_all(folder, description=description, available_instances=available)
    for number in range(made):
        tree.write(f"{folder}/devices/{number}", "")


# By the most that a profile allows: whether each of six functions has one made, or could.
PROFILES = {
    "both that the profile allows exist": ({2: "mm----"}, 2),
    "one of them exists": ({2: "m+++++", 1: "------", 4: "------"}, 2),
    "none exists": ({2: "++++++"}, 2),
    "any profile may yet be chosen": ({1: "++++++", 4: "++++++"}, 1),
    "the one in use decides": ({1: "------", 4: "m+++++"}, 4),
    "too few functions for the profile": ({24: "m+++++"}, 6),
    "sizes are mixed": ({2: "m--+++", 8: "-mm+++"}, 3),
    "none can be made": ({2: "------"}, 0),
}


@pytest.mark.parametrize(("profiles", "count"), PROFILES.values(), ids=list(PROFILES))
def test_the_profile_decides_how_many_vgpus_there_are(tmp_path, profiles, count):
    tree, functions = with_functions(tmp_path, 6)
    for most, states in profiles.items():
        for function, state in zip(functions, states, strict=True):
            add_profile(tree, function, most, int(state == "m"), int(state == "+"))

    assert totals(tree) == [{"VGPU": count} if count else {}]


@pytest.mark.parametrize(("creatable", "count"), [("", 2), ("942   : NVIDIA L40S-2Q", 3)])
def test_without_a_stated_limit_one_more_vgpu_is_sure_to_fit(tmp_path, creatable, count):
    tree, functions = with_functions(tmp_path, 6)
    for number, function in enumerate(functions):
        tree.write(f"{function}/nvidia/current_vgpu_type", 942 if number < 2 else 0)
        tree.write(f"{function}/nvidia/creatable_vgpu_types", f"ID    : vGPU Name\n{creatable}")

    assert totals(tree) == [{"VGPU": count}]


@pytest.mark.parametrize(("made", "offered"), [(0, {"PGPU": 1}), (1, {"VGPU": 4})])
def test_a_gpu_without_functions_is_whole_until_a_vgpu_is_made_on_it(tmp_path, made, offered):
    tree = two_nodes(tmp_path).nvidia(CARD)
    add_profile(tree, f"{PCI}/{CARD}", 4, made, 4 - made)

    assert totals(tree) == [offered]


def test_a_gpu_that_mig_has_split_is_not_offered_whole(tmp_path):
    tree = two_nodes(tmp_path)
    tree.nvidia(CARD, uuid=UUID, minor=1).nvidia(OTHER_CARD, uuid=OTHER_UUID, minor=0)
    (tmp_path / "proc/driver/nvidia/capabilities/gpu0/mig").mkdir(parents=True)
    tree.write("proc/driver/nvidia/capabilities/gpu1/mig/gi2/access", "DeviceFileMinor: 21")

    assert totals(tree) == [{}, {"PGPU": 1}]
    assert [each.gpu_ids for each in gpus(tree)] == [(), (OTHER_UUID,)]


SMI = {
    "one is in MIG mode": (f"{UUID}, Enabled\n{OTHER_UUID}, Disabled", [{}, {"PGPU": 1}], 0),
    "neither can be": (f"{UUID}, [N/A]\n{OTHER_UUID}, [N/A]", [{"PGPU": 1}] * 2, 0),
    "it is of another host": ("GPU-cccccccc, Enabled", [{"PGPU": 1}] * 2, 0),
    "it fails": ("Driver/library version mismatch", [{"PGPU": 1}] * 2, 1),
    "it is not installed": (None, [{"PGPU": 1}] * 2, 0),
}


@pytest.mark.parametrize(("said", "offered", "warnings"), SMI.values(), ids=list(SMI))
def test_a_gpu_in_mig_mode_is_not_whole_even_without_instances(
    tmp_path, monkeypatch, said, offered, warnings
):
    tree = two_nodes(tmp_path).nvidia(CARD, uuid=UUID).nvidia(OTHER_CARD, uuid=OTHER_UUID, minor=1)
    tree.write("proc/driver/nvidia/capabilities/mig/config", "DeviceFileMinor: 1")
    if said:
        tree.write("bin/nvidia-smi", f"#!/bin/sh\necho '{said}'")
        (tmp_path / "bin/nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    assert (totals(tree), len(discover(tmp_path).warnings)) == (offered, warnings)


DRIVERS = {
    "vfio beside NVIDIA's driver": ("vfio-pci", OTHER_UUID, [True, False], [(), (OTHER_UUID,)]),
    "no driver beside it": (None, OTHER_UUID, [True, False], [(), (OTHER_UUID,)]),
    "vfio takes no index": ("vfio-pci", None, [True, False], [(), ("0",)]),
    "a variant of vfio": ("xe-vfio-pci", None, [True, False], [(), ("0",)]),
    "no driver is loaded yet": (None, None, [False, False], [("0",), ("1",)]),
}


@pytest.mark.parametrize(("driver", "uuid", "marked", "ids"), DRIVERS.values(), ids=list(DRIVERS))
def test_a_gpu_that_the_host_cannot_use_is_offered_with_a_trait(
    tmp_path, driver, uuid, marked, ids
):
    tree = two_nodes(tmp_path).nvidia(CARD).nvidia(OTHER_CARD, uuid=uuid)
    if driver:
        tree.bind(CARD, driver)

    assert [PASSTHROUGH_ONLY in each.traits for each in gpus(tree)] == marked
    assert ([each.gpu_ids for each in gpus(tree)], totals(tree)) == (ids, [{"PGPU": 1}] * 2)


def test_a_consumer_that_rebinds_its_gpu_changes_no_trait(site):
    machine, agent = site.machine().nvidia(CARD), site.agent()
    agent.report()
    site.claim(GPU, PGPU=1)
    machine.bind(CARD, "vfio-pci")

    agent.report()
    assert PASSTHROUGH_ONLY not in site.traits(GPU)
    site.release()
    agent.report()
    assert PASSTHROUGH_ONLY in site.traits(GPU)
