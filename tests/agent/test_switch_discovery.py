"""Which PCIe switches the agent reports, and the devices beneath each."""

import pytest

from placement.agent import hardware
from placement.agent.describe.tree import describe
from placement.model.descriptions.pools import NO_POOL
from tests.support.processes import sysfs

PLX, BROADCOM = "10b5:8747:10b5", "1000:c010:1000"
TWO_LEVELS = "00:01/10:00/11:00/12:00/13:00/20:00 00:01/10:00/11:00/12:00/13:01/21:00"
# Each case has the GPUs' paths, with `@` before a node other than 0, and the whole answer.
CASES = {
    "a virtual machine shows no bridges": ("00:1c 00:1d", {"numa0": "00:1c 00:1d"}),
    "a root port is no switch": (
        "00:01/20:00.0 00:01/20:00.1 00:02/21:00",
        {"numa0": "20:00 20:00.1 21:00"},
    ),
    "nor is a bridge to a plain PCI bus": (
        "00:01/10:00/20:01 00:01/10:00/20:02",
        {"numa0": "20:01 20:02"},
    ),
    "two devices behind two ports": (
        "00:01/10:00/11:00/20:00 00:01/10:00/11:01/21:00",
        {"numa0": "10:00", "10:00": "20:00 21:00"},
    ),
    "the ports may be functions of one device": (
        "00:01/10:00/11:00.0/20:00 00:01/10:00/11:00.1/21:00",
        {"numa0": "10:00", "10:00": "20:00 21:00"},
    ),
    "a single device": ("00:01/10:00/11:00/20:00", {"numa0": "20:00"}),
    "the functions of a single card": (
        "00:01/10:00/11:00/20:00.0 00:01/10:00/11:00/20:00.1",
        {"numa0": "20:00 20:00.1"},
    ),
    "cards with a switch of their own": (
        "00:01/10:00/11:00/12:00/13:00/20:00 00:01/10:00/11:01/14:00/15:00/21:00",
        {"numa0": "10:00", "10:00": "20:00 21:00"},
    ),
    "an outer switch that adds nothing": (TWO_LEVELS, {"numa0": "12:00", "12:00": "20:00 21:00"}),
    "an outer switch with a further device": (
        f"{TWO_LEVELS} 00:01/10:00/11:01/22:00",
        {"numa0": "10:00", "10:00": "12:00 22:00", "12:00": "20:00 21:00"},
    ),
    "a domain behind a device starts with a root port": (
        "00:0e/pci10000:e0/e0:06/10:00/11:00/20:00 00:0e/pci10000:e0/e0:06/10:00/11:01/21:00",
        {"numa0": "10:00", "10:00": "20:00 21:00"},
    ),
    "devices in no known node": (
        "00:01/10:00/11:00/20:00@-1 00:01/10:00/11:01/21:00@7",
        {"host": "10:00", "10:00": "20:00 21:00"},
    ),
    "a device in another node stays there": (
        "00:01/10:00/11:00/20:00@1 00:01/10:00/11:01/21:00 00:01/10:00/11:02/22:00",
        {"numa0": "10:00", "10:00": "21:00 22:00", "numa1": "20:00"},
    ),
    "a switch with several devices in each node": (
        " ".join(f"00:01/10:00/11:0{n}/2{n}:00@{n % 2}" for n in range(4)),
        {"numa0": "20:00 22:00", "numa1": "21:00 23:00"},
    ),
}


def address(short):
    return short if short.startswith("pci") else f"0000:{short}" + ".0" * ("." not in short)


def path(shorts):
    return "/".join(map(address, shorts))


def with_gpus(root, paths):
    machine = sysfs.two_nodes(root)
    for each in paths.split():
        steps, _, node = each.partition("@")
        *bridges, own = steps.split("/")
        if bridges:
            machine.behind(path(bridges), address(own))
        machine.nvidia(address(own), node or 0)
    return machine


def children(machine):
    """Return the short addresses of the switches and devices under each provider."""

    def short(name):
        return name.removeprefix("host:").rpartition("0000:")[2].removesuffix(".0")

    found = {}
    for each in describe(hardware.discover(machine.root), "host", NO_POOL.cpu):
        if ":0000:" in each.name:
            found.setdefault(short(each.parent), []).append(short(each.name))
    return {parent: " ".join(names) for parent, names in found.items()}


@pytest.mark.parametrize(("paths", "expected"), CASES.values(), ids=list(CASES))
def test_switches(tmp_path, paths, expected):
    assert children(with_gpus(tmp_path, paths)) == expected


@pytest.mark.parametrize(
    ("outer", "inner", "is_one"),
    [
        (BROADCOM, BROADCOM, True),
        (BROADCOM, "1000:c010:10de", False),
        (PLX, BROADCOM, False),
        (PLX, PLX, False),
    ],
)
def test_a_chip_that_shows_two_levels_is_one_switch(tmp_path, outer, inner, is_one):
    machine = with_gpus(tmp_path, f"{TWO_LEVELS} 00:01/10:00/11:01/22:00")
    for steps, ids in (("00:01/10:00", outer), ("00:01/10:00/11:00/12:00", inner)):
        vendor, device, maker = (f"0x{each}" for each in ids.split(":"))
        folder = f"sys/devices/pci0000:00/{path(steps.split('/'))}"
        machine.write_all(folder, vendor=vendor, device=device, subsystem_vendor=maker)

    assert children(machine)["10:00"] == ("20:00 21:00 22:00" if is_one else "12:00 22:00")


def test_an_unreadable_file_of_a_switch_is_only_a_warning(tmp_path):
    machine = with_gpus(tmp_path, CASES["two devices behind two ports"][0])
    (tmp_path / "sys/devices/pci0000:00/0000:00:01.0/0000:10:00.0/vendor").mkdir()

    (warning,) = hardware.discover(tmp_path).warnings

    assert "0000:10:00.0/vendor" in warning
    assert children(machine) == {"numa0": "10:00", "10:00": "20:00 21:00"}


def test_only_offered_devices_count_and_a_cards_slots_count_once(tmp_path):
    card, nic, disk, gpu = (address(f"2{n}:00") for n in range(4))
    machine = sysfs.two_nodes(tmp_path).switch("0000:00:01.0", "0000:10:00.0", card, nic, disk, gpu)
    machine.fpga(card, ["a" * 32, "b" * 32], 0).pci(disk, "010802", "144d:a808", 0)
    machine.pci(nic, "020000", "8086:1572", 0, virtual_functions=0)
    assert children(machine) == {"numa0": "20:00.0:0 20:00.0:1"}

    machine.pci(gpu, "030200", "10de:20b0", 0, virtual_functions=4)

    assert children(machine) == {"numa0": "10:00", "10:00": "23:00 20:00.0:0 20:00.0:1"}
