"""An agent against a real server, with an agent's token."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from placement.agent.reconcile.reconciler import reporter_id
from placement.client import Forbidden, Unavailable
from placement.model.applying import uuid_of
from placement.model.errors import HeartbeatConflict, Invalid, SetupError
from tests.support.agents import ROOT_DISK, mount, nfs
from tests.support.sysfs import CPUS, PCI, Sysfs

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

    assert agent.report().changed == ["host0", SLOT, NODE0, NODE1]
    assert cpus(site) == PINNED
    assert site.admin.get_cpus(uuid_of(NODE0))["reserved"] == [0, 4]
    assert site.writes_of(agent.report) == ["heartbeat"]
    assert len(site.requests) == 2
    assert site.writes_of(site.agent().report) == ["heartbeat"]


def test_fifty_agents_with_one_read_only_home(site, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir(mode=0o555)
    monkeypatch.setattr(os, "environ", {"HOME": str(home)})
    monkeypatch.chdir(home)
    for n in range(50):
        Sysfs(tmp_path / f"host{n}").cpus([(0,)]).node(0, [0], memory_kb=(n + 1) * 1024)
    files = set(tmp_path.rglob("*"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: site.agent(f"host{n}").report(), range(50)))

    summaries = site.admin.candidates("resources=VCPU:1")["provider_summaries"]
    assert {
        each["root_provider_uuid"]: each["resources"]["MEMORY_MB"]["capacity"]
        for each in summaries.values()
        if each["resources"]
    } == {uuid_of(f"host{n}"): n + 1 for n in range(50)}
    assert len(summaries) == 100
    assert set(tmp_path.rglob("*")) == files


def test_a_second_machine_with_the_name_writes_nothing(site):
    site.machine()
    site.agent().report()
    twin = site.agent(root=site.machine("twin").node(2).root)

    def refused():
        with pytest.raises(HeartbeatConflict, match="Another machine reports as host0"):
            twin.report()

    assert site.writes_of(refused) == ["heartbeat"]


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

    with pytest.raises(SetupError, match="host0 exists, and no agent made it"):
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
    site.adjust(NODE0, "MEMORY_MB", reserved=100 + 64)
    assert site.writes_of(site.agent().report) == ["heartbeat"]

    machine.write(f"{CPUS}/online", "0-4,6-7").node(0, [0, 1, 4], huge_pages={2048: 10})
    (machine.root / PCI / CARD).unlink()
    site.agent().report()

    found = site.inventories(NODE0)
    assert [found["VCPU"][key] for key in ("total", "allocation_ratio", "max_unit")] == [3, 4, 2]
    assert (found["MEMORY_MB"]["reserved"], found["IPV4_ADDRESS"]["total"]) == (20 + 64, 3)
    assert "CUSTOM_GOLD" in site.traits(NODE0)
    assert "licence" in site.names()
    assert site.inventories(GPU) == {}


def test_a_device_that_is_gone_stays_while_allocated(site):
    machine = site.machine().pci(CARD, "030200", "10de:20b0", node=0)
    agent = site.agent()
    agent.report()
    site.claim(GPU, PGPU=1)
    (machine.root / PCI / CARD).unlink()

    assert f"PGPU of {GPU} has shrunk to 0, but the 1 allocated" in agent.report().warnings[-1]
    assert site.capacities("PGPU") == {GPU: {"PGPU": 1}}
    site.release()
    agent.report()
    assert GPU not in site.names()


def test_a_device_held_whole_is_not_offered_in_parts(site):
    machine = site.machine().pci(CARD, "030200", "10de:20b0")
    site.agent().report()
    site.claim(GPU, PGPU=1)
    machine.write(f"{PCI}/{CARD}/sriov_numvfs", 4).write(f"{PCI}/{CARD}/numa_node", 1)

    site.agent().report()
    assert site.capacities("PGPU", "VGPU") == {GPU: {"PGPU": 1}}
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

    assert "while the slot is allocated" in agent.report().warnings[-1]
    assert functions() == ["A"]
    site.release()
    agent.report()
    assert functions() == ["B"]


def test_cpus_go_offline_and_come_back_under_a_claim(site):
    machine = site.machine()
    site.pool()
    agent = site.agent()
    agent.report()
    site.claim(NODE1, PCPU=2)

    machine.write(f"{CPUS}/online", "0-1,3-6")
    assert f"CPUs 2 of {NODE1} are gone, but still assigned." in agent.report().warnings
    assert sorted(site.admin.get_cpus(uuid_of(NODE1))["cores"]) == [[2], [3], [6]]
    assert cpus(site)[NODE1] == {"PCPU": 3}
    machine.write(f"{CPUS}/online", "0-7")
    agent.report()
    assert cpus(site) == PINNED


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

    assert site.writes_of(agent.report) == ["heartbeat"]
    assert cpus(site) == before
    assert site.waiting().endswith(f"waits until the host is drained: 1 {held} in use.")
    assert site.admin.get_pool("pinned")["waiting"] == {"host0": site.waiting()}

    site.release()
    offered = []
    site.before = lambda method, _: method == "PUT" and offered.append(cpus(site))
    agent.report()

    assert (cpus(site), site.waiting()) == (after, None)
    for step in offered:
        assert step.items() <= before.items() or step.items() <= after.items()


def test_a_claim_that_lands_amid_the_change_undoes_it(site):
    site.machine()
    agent = site.agent()
    agent.report()
    for node in SHARED:
        site.adjust(node, "VCPU", allocation_ratio=2.0)
    site.pool()

    def claim_what_is_left(method, _):
        if method == "PUT" and len(left := cpus(site)) == 1:
            site.before = None
            site.claim(*left, VCPU=1)

    site.before = claim_what_is_left
    agent.report()

    assert cpus(site) == SHARED
    assert [site.inventories(node)["VCPU"]["allocation_ratio"] for node in SHARED] == [2, 2]
    assert "waits" in site.waiting()


@pytest.mark.parametrize("writes", range(1, 5))
def test_a_change_that_is_broken_off_is_finished_by_the_next_agent(site, writes):
    site.machine()
    site.agent().report()
    site.pool()

    def fail_after_the_last(*_):
        site.is_down = [method for method, _ in site.requests].count("PUT") == writes

    site.requests.clear()
    site.before = fail_after_the_last
    with pytest.raises(Unavailable):
        site.agent().report()
    assert len({name for amounts in cpus(site).values() for name in amounts}) <= 1
    site.before, site.is_down = None, False
    site.agent().report()

    assert cpus(site) == PINNED


def test_a_policy_that_does_not_fit_the_host_is_shown_and_changes_nothing(site):
    site.machine()
    site.agent().report()
    site.pool(reserved_cpus="0,64")

    with pytest.raises(Invalid, match=r"pool pinned cannot be applied.*64"):
        site.agent().report()
    assert cpus(site) == SHARED
    assert "cannot be applied" in site.waiting()
