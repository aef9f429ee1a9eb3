"""Hardware that goes and comes back."""

import pytest

from placement.client import Conflict, NoFit
from placement.model.descriptions.applying import uuid_of
from tests.support.calls.api import uuid_of as consumer_uuid
from tests.support.calls.scheduling import schedule_body
from tests.support.processes.agents import ROOT_DISK, mount
from tests.support.processes.sysfs import CPUS, NODES, PCI

NODE0, NODE1 = "host0:numa0", "host0:numa1"
CARD = "0000:3b:00.0"
GPU, NIC = f"host0:gpu:{CARD}", f"host0:nic:{CARD}"


def test_a_booked_gpu_is_at_risk_while_it_is_missing(site):
    machine, agent = site.machine().nvidia(CARD, 0), site.agent()
    agent.report()
    booking = schedule_body({"PGPU": 1}, project_id="p", user_id="u", duration=600)
    uuid = site.admin.create_reservation(booking)["uuid"]
    machine.unplug(CARD)

    outcome = agent.report()

    assert "The 1 allocated or booked stay" in outcome.warnings[-1]
    assert site.admin.get_reservation(uuid)["at_risk"] == f"{GPU} is missing."
    machine.nvidia(CARD, 0)
    agent.report()
    assert site.admin.get_reservation(uuid)["at_risk"] is None


def test_a_gpu_that_vanishes_under_a_claim_goes_to_nobody_else(site):
    machine = site.machine().nvidia(CARD, 0)
    agent = site.agent()
    agent.report()
    site.claim(GPU, PGPU=1)
    machine.unplug(CARD)

    outcome = agent.report()

    assert outcome.changes == [f"{GPU}: missing, and no longer offered."]
    assert outcome.warnings[-1] == f"{GPU} has 0 PGPU now. The 1 allocated stay until released."
    assert site.admin.get_provider_usages(uuid_of(GPU))["usages"] == {"PGPU": 1}
    site.release()
    site.adjust(GPU, "PGPU", total=2)
    assert (site.status(GPU)["state"], site.offered("PGPU")) == ("missing", [])
    with pytest.raises(NoFit):
        site.admin.schedule(schedule_body({"PGPU": 1}, ["next"]))
    with pytest.raises(Conflict, match="No room"):
        site.claim(GPU, PGPU=1)


def test_a_disabled_gpu_comes_back_disabled(site):
    machine = site.machine().nvidia(CARD, 0)
    site.agent().report()
    site.admin.set_status(uuid_of(GPU), enabled=False, reason="ECC errors")
    machine.unplug(CARD)
    site.agent().report()
    machine.nvidia(CARD, 0)

    assert site.agent().report().changes == [f"{GPU}: back."]

    status = site.status(GPU)
    assert (status["enabled"], status["reason"], status["state"]) == (False, "ECC errors", "up")


def test_a_nic_whose_functions_are_reset_keeps_what_was_set_on_it(site):
    machine = site.machine().pci(CARD, "020000", "8086:1572", 1, virtual_functions=8)
    site.agent().report()
    site.admin.ensure_trait("CUSTOM_PHYSNET_A")
    site.admin.update_provider_traits(uuid_of(NIC), lambda old: old | {"CUSTOM_PHYSNET_A"})
    site.adjust(NIC, "SRIOV_NET_VF", reserved=3, max_unit=2)
    before = site.inventories(NIC), site.traits(NIC)

    for count, offered in ((0, []), (2, []), (8, [NIC])):
        machine.write(f"{PCI}/{CARD}/sriov_numvfs", count)
        site.agent().report()
        assert site.offered("SRIOV_NET_VF") == offered

    assert (site.inventories(NIC), site.traits(NIC)) == before


def claim_cpus(site, consumer, count):
    (placement,) = site.admin.schedule(schedule_body({"PCPU": count}, [consumer]))["placements"]
    return next(iter(placement["cpus"].values()))


def test_an_offline_cpu_stays_with_its_holder_and_goes_to_no_other(site):
    machine = site.machine()
    site.pool()
    agent = site.agent()
    agent.report()
    site.claim(NODE1, PCPU=2)
    machine.write(f"{CPUS}/online", "0-1,3-7")

    assert agent.report().changes == [f"{NODE1}: PCPU total: 4 -> 3; offline CPUs: (none) -> 2."]

    found = site.admin.get_cpus(uuid_of(NODE1))
    assert (found["offline"], found["assigned"]) == ([2], {consumer_uuid("job"): "2,6"})
    site.release()
    found = site.admin.get_cpus(uuid_of(NODE1))
    assert (found["cores"], found["offline"], found["missing"]) == ([[3, 7], [6]], [], [2])
    assert claim_cpus(site, "all", 5) == "1,3,5-7"


def test_cpus_go_and_come_back_while_the_pools_policy_does_not_fit(site):
    machine = site.machine().nvidia(CARD)
    site.pool(reserved_cpus="0,4")
    site.agent().report()
    site.claim(NODE0, PCPU=1)

    machine.write(f"{CPUS}/online", "0-3").unplug(CARD)
    assert site.agent().report().policy_error
    assert (claim_cpus(site, "rest", 2), site.offered("PCPU")) == ("2-3", [])
    assert site.offered("PGPU") == []

    machine.write(f"{CPUS}/online", "0-7")
    site.agent().report()
    assert (claim_cpus(site, "back", 3), site.waiting()) == ("5-7", None)


@pytest.mark.parametrize("held", ["VCPU", "MEMORY_MB"])
def test_what_is_held_on_a_node_that_was_merged_away_is_not_offered_again(site, held):
    machine, agent = site.machine(), site.agent(system_reserved_mb=0)
    agent.report()
    before = site.capacities(held)[NODE0]
    site.claim(NODE1, **{held: 1})
    (machine.root / NODES / "node1").rename(machine.root / "gone")
    machine.node(0, range(8), memory_kb=2 * 2**20)

    agent.report()
    assert site.capacities(held) == {NODE0: before}
    assert site.waiting().endswith(f"than is left of {held} on {NODE1}.")
    site.release()
    agent.report()
    assert site.capacities(held) == {NODE0: {held: 2 * before[held]}}


def test_huge_pages_that_are_gone_but_held_are_not_ordinary_memory_yet(site):
    machine = site.machine().node(0, [0, 1, 4, 5], huge_pages={2048: 100})
    site.agent().report()
    site.claim(NODE0, CUSTOM_HUGEPAGES_2M=10)
    machine.node(0, [0, 1, 4, 5], huge_pages={2048: 0})

    site.agent().report()

    assert site.capacities("MEMORY_MB", "CUSTOM_HUGEPAGES_2M")[NODE0] == {"MEMORY_MB": 768 - 20}


def test_a_card_whose_slot_is_held_is_not_offered_whole_when_its_driver_goes(site):
    machine = site.machine().fpga(CARD, ["a" * 32])
    site.agent().report()
    site.claim(f"host0:fpga:{CARD}:0", FPGA_CONTEXT=1)
    (machine.root / "sys/class/fpga_region").rename(machine.root / "gone")

    site.agent().report()
    assert site.offered("CUSTOM_ACCELERATOR") == []
    site.release()
    site.agent().report()
    assert site.offered("CUSTOM_ACCELERATOR") == [f"host0:accelerator:{CARD}"]


@pytest.mark.usefixtures("sizes")
def test_a_disk_that_turns_read_only_is_withdrawn_under_its_claim(site):
    root = site.machine().root
    mount(root, ROOT_DISK)
    site.agent().report()
    site.claim("host0", DISK_GB=1)
    mount(root, (*ROOT_DISK, "ro"))

    assert site.agent().report().changes == ["host0: DISK_GB is withdrawn."]
    assert site.offered("DISK_GB") == []


@pytest.mark.parametrize(
    ("before", "held"), [({}, {"MEMORY_MB": 700}), ({2048: 400}, {"CUSTOM_HUGEPAGES_2M": 400})]
)
def test_memory_that_is_held_is_not_offered_again_as_huge_pages(site, before, held):
    machine = site.machine().node(0, [0, 1, 4, 5], huge_pages=before)
    site.agent().report()
    site.claim(NODE0, **held)
    machine.node(0, [0, 1, 4, 5], huge_pages={2048: 0, 32768: 25})

    site.agent().report()
    assert site.offered("CUSTOM_HUGEPAGES_32M") == []
    site.release()
    site.agent().report()
    assert site.offered("CUSTOM_HUGEPAGES_32M") == [NODE0]


def test_a_gpu_that_returns_at_another_address_waits_while_it_is_held_or_disabled(site):
    uuid = "GPU-aaaaaaaa-1111"
    machine = site.machine().nvidia(CARD, uuid=uuid)
    site.agent().report()
    site.claim(GPU, PGPU=1)
    site.admin.set_status(uuid_of(GPU), enabled=False)
    machine.unplug(CARD).nvidia("0000:3c:00.0", uuid=uuid)

    for step in (site.release, lambda: site.admin.delete_provider(uuid_of(GPU))):
        site.agent().report()
        assert site.offered("PGPU") == []
        step()

    site.agent().report()
    assert site.offered("PGPU") == ["host0:gpu:0000:3c:00.0"]
