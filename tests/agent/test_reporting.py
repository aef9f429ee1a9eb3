"""An agent against a real server, with an agent's token."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from placement.agent.reporter import Reporter, reporter_id
from placement.client import Conflict, Forbidden
from placement.model.descriptions.applying import uuid_of
from placement.model.errors import HeartbeatConflict
from tests.support.processes.agents import ROOT_DISK, mount, nfs
from tests.support.processes.sysfs import CPUS, PCI, Sysfs

NODE0, NODE1 = "host0:numa0", "host0:numa1"
SHARED = {NODE0: {"VCPU": 4}, NODE1: {"VCPU": 4}}
PINNED = {NODE0: {"PCPU": 2}, NODE1: {"PCPU": 4}}
CARD = "0000:3b:00.0"
GPU, SLOT = f"host0:gpu:{CARD}", f"host0:fpga:{CARD}:0"


def cpus(site):
    return site.capacities("VCPU", "PCPU")


@pytest.mark.usefixtures("sizes")
def test_an_unchanged_host_costs_a_heartbeat(site):
    machine = site.machine().node(0, [0, 1, 4, 5], huge_pages={2048: 8}).fpga(CARD, ["a" * 32], 1)
    mount(machine.root, ROOT_DISK, nfs(9))
    site.pool()
    agent = site.agent()

    assert len(agent.report().changes) == 6
    assert site.names() == ["export:10.0.0.9:/data", "host0", SLOT, NODE0, NODE1]
    assert cpus(site) == PINNED
    assert site.admin.get_cpus(uuid_of(NODE0))["reserved"] == [0, 4]
    assert site.writes_of(agent.report) == ["heartbeat"]
    assert len(site.requests) == 2
    assert site.agent().report().changes == []


def test_fifty_agents_with_one_read_only_home(site, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir(mode=0o555)
    monkeypatch.setattr(os, "environ", {"HOME": str(home)})
    monkeypatch.chdir(home)
    for n in range(50):
        Sysfs(tmp_path / f"host{n}").cpus([(0,)]).node(0, [0], memory_kb=(n + 1) * 4096)
    files = set(tmp_path.rglob("*"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: site.agent(f"host{n}").report(), range(50)))

    summaries = site.admin.candidates("resources=VCPU:1")["provider_summaries"]
    assert {
        each["root_provider_uuid"]: each["resources"]["MEMORY_MB"]["capacity"]
        for each in summaries.values()
        if each["resources"]
    } == {uuid_of(f"host{n}"): 3 * (n + 1) for n in range(50)}
    assert len(summaries) == 100
    assert set(tmp_path.rglob("*")) == files


def test_a_second_machine_with_the_name_writes_nothing(site):
    site.machine()
    site.agent().report()
    twin = site.agent(root=site.machine("twin").node(2).root)

    before = site.providers()

    with pytest.raises(HeartbeatConflict, match="Another machine reports as host0"):
        twin.report()
    assert site.providers() == before


def test_the_reporter_tells_clones_apart_and_hides_the_machine_id(tmp_path):
    def reporter(folder, boot, card=None):
        machine = Sysfs(tmp_path / folder).write("etc/machine-id", "5" * 32)
        machine.write("proc/sys/kernel/random/boot_id", boot)
        machine.write_all("sys/class/net/veth0", address=boot, addr_assign_type=0)
        if card:
            machine.write_all("sys/class/net/eth0", address=card, addr_assign_type=0, device="")
        return reporter_id(machine.root)

    assert reporter("a", 1, "aa") == reporter("rebooted", 2, "aa") != reporter("clone", 1, "bb")
    assert reporter("no card", 1) != reporter("its clone", 2)
    assert "5" * 8 not in reporter("a", 1, "aa")


def test_a_name_that_is_taken_or_outside_the_token_is_refused(site):
    root = site.machine().root
    site.admin.create_provider("host0")

    with pytest.raises(Conflict, match="host0 exists, and no agent made it"):
        site.agent().report()
    with pytest.raises(Forbidden):
        site.agent("login", root).report()
    assert site.names() == ["host0"]


def test_a_deleted_host_is_reported_again(site):
    site.machine()
    agent = site.agent()
    agent.report()
    for name in (NODE0, NODE1, "host0"):
        site.admin.delete_provider(uuid_of(name))

    agent.report()

    assert cpus(site) == SHARED


def test_what_others_set_stays(site):
    machine = site.machine().node(0, [0, 1, 4, 5], huge_pages={2048: 50})
    machine.pci(CARD, "030200", "10de:20b0", node=0)
    site.agent().report()
    site.admin.ensure_trait("CUSTOM_GOLD")
    site.admin.update_provider_traits(uuid_of(NODE0), lambda old: old | {"CUSTOM_GOLD"})
    site.admin.create_provider("licence", uuid=uuid_of("other"), parent=uuid_of(GPU))
    site.adjust(NODE0, "IPV4_ADDRESS", total=3)
    site.adjust(NODE0, "VCPU", allocation_ratio=4.0, max_unit=2)
    site.adjust(NODE0, "MEMORY_MB", reserved=100 + 300)
    assert site.agent().report().changes == []

    machine.write(f"{CPUS}/online", "0-4,6-7").node(0, [0, 1, 4], huge_pages={2048: 10})
    (machine.root / PCI / CARD).unlink()
    site.agent().report()

    found = site.inventories(NODE0)
    assert [found["VCPU"][key] for key in ("total", "allocation_ratio", "max_unit")] == [3, 4, 2]
    assert (found["MEMORY_MB"]["reserved"], found["IPV4_ADDRESS"]["total"]) == (20 + 300, 3)
    assert "CUSTOM_GOLD" in site.traits(NODE0)
    assert "licence" in site.names()


def test_a_device_held_whole_is_not_offered_in_parts(site):
    machine = site.machine().pci(CARD, "030200", "10de:20b0")
    site.agent().report()
    site.claim(GPU, PGPU=1)
    machine.write(f"{PCI}/{CARD}/sriov_numvfs", 4).write(f"{PCI}/{CARD}/numa_node", 1)

    site.agent().report()
    assert site.capacities("PGPU", "VGPU") == {}
    site.release()
    site.agent().report()
    assert site.capacities("PGPU", "VGPU") == {GPU: {"VGPU": 4}}
    assert site.admin.get_provider(uuid_of(GPU))["parent_provider_uuid"] == uuid_of(NODE1)


def test_a_slot_shows_a_new_function_only_once_it_is_idle(site):
    machine = site.machine().fpga(CARD, ["a" * 32])
    agent = site.agent()
    agent.report()
    site.claim(SLOT, FPGA_CONTEXT=1)
    machine.write("sys/class/fpga_region/region0/dfl-port.0/afu_id", "b" * 32)

    def functions():
        return [name[-1] for name in site.traits(SLOT) if "FUNCTION" in name]

    assert "while its FPGA_CONTEXT is allocated" in agent.report().warnings[-1]
    assert functions() == ["A"]
    site.release()
    agent.report()
    assert functions() == ["B"]


CHANGES = {
    "to static": ({"policy": "none"}, SHARED, {}, PINNED),
    "to none": ({}, PINNED, {"policy": "none"}, SHARED),
    "other reserved ids": (
        {}, PINNED, {"reserved_cpus": "7"}, {NODE0: {"PCPU": 4}, NODE1: {"PCPU": 3}}),
}  # fmt: skip


@pytest.mark.parametrize(("old", "before", "new", "after"), CHANGES.values(), ids=list(CHANGES))
def test_a_new_policy_waits_until_the_host_is_drained(site, old, before, new, after):
    site.machine()
    site.pool(**old)
    agent = site.agent()
    agent.report()
    (held,) = before[NODE1]
    site.claim(NODE1, **{held: 1})
    site.claim(NODE0, "no CPUs", MEMORY_MB=1)
    site.pool(**new)

    assert agent.report().changes == []
    assert cpus(site) == before
    assert site.waiting().endswith(f"waits until the host is drained: 1 {held} in use.")
    assert site.admin.get_pool("pinned")["waiting"] == {"host0": site.waiting()}

    site.release()
    agent.report()

    assert (cpus(site), site.waiting()) == (after, None)


def test_a_new_policy_waits_for_a_booking(site):
    site.machine()
    agent = site.agent()
    agent.report()
    wanted = {"groups": {"app": {"resources": {"VCPU": 1}}}, "project_id": "p", "user_id": "u"}
    uuid = site.admin.create_reservation(wanted | {"duration": 600})["uuid"]
    site.pool()

    agent.report()

    assert cpus(site) == SHARED
    assert site.waiting().endswith("drained: 1 VCPU in use or booked.")
    site.admin.cancel_reservation(uuid)
    agent.report()
    assert cpus(site) == PINNED


def test_a_change_of_policy_keeps_the_settings_of_the_old_class_for_its_return(site):
    site.machine()
    agent = site.agent()
    agent.report()
    site.adjust(NODE0, "VCPU", allocation_ratio=4.0, reserved=1)
    site.pool()
    agent.report()
    assert "VCPU" not in site.inventories(NODE0)

    site.pool("none")
    agent.report()

    assert site.providers()[NODE0]["inventories"]["VCPU"]["capacity"] == 12


def test_claims_that_race_a_change_of_policy_never_hold_both_forms(site):
    site.machine()
    agent = site.agent()

    def claim(_):
        with contextlib.suppress(Conflict):
            site.claim(NODE1, VCPU=1)

    for _ in range(5):
        site.pool("none")
        agent.report()
        site.pool()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda work: work(None), [claim, lambda _: agent.report()]))
        is_claimed = bool(list(site.admin.consumers()))
        assert cpus(site) == (SHARED if is_claimed else PINNED)
        if is_claimed:
            site.release()


def test_a_policy_that_does_not_fit_the_host_is_shown_and_changes_nothing(site):
    site.machine()
    site.agent().report()
    site.pool(reserved_cpus="0,64")

    assert "pool pinned cannot be applied" in site.agent().report().policy_error
    assert cpus(site) == SHARED
    assert "names CPU 64" in site.waiting()


@pytest.mark.parametrize(
    ("listed", "hostname"),
    [("host0", "HOST0"), ("host0", "host0.example.org"), ("Host0.example.org.", "host0")],
)
def test_a_host_that_nearly_matches_a_pool_is_told_why_it_is_not_in(site, listed, hostname):
    site.admin.set_pool("pinned", {"hosts": f"{listed},other", "cpu_manager_policy": "static"})
    agent = Reporter(site.admin, site.machine().root, hostname, 90)

    (warning,) = (each for each in agent.report().warnings if "pool" in each)

    assert f"{hostname} is in no pool. The pool pinned lists {listed}," in warning
    assert site.admin.get_pool("pinned")["similar_hosts"] == {hostname: listed}
    assert hostname in site.names()


def test_a_provider_that_cannot_be_made_costs_only_itself(site):
    site.admin.create_provider(GPU)
    site.machine().nvidia(CARD).nvidia("0000:af:00.0")

    warnings = site.agent().report().warnings

    assert any(each.startswith(f"{GPU} cannot be put under host0") for each in warnings)
    assert site.offered("PGPU") == ["host0:gpu:0000:af:00.0"]
