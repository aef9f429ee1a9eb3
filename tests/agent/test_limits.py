"""What is kept off offer: the system's memory, and all beyond the limits of a container."""

from pathlib import Path

import pytest
import yaml

from placement.agent.describe.tree import describe
from placement.agent.hardware import discover
from placement.cli.fleet_files.reading import FleetFile
from placement.client import Invalid
from placement.cmd.main import main
from placement.model.descriptions.applying import uuid_of
from placement.model.descriptions.pools import CpuPolicy
from tests.support.calls.api import uuid_of as consumer_uuid
from tests.support.processes.sysfs import GIB_IN_KB, Sysfs, two_nodes

NODE0, NODE1 = "host0:numa0", "host0:numa1"
GIB, NO_LIMIT = 2**30, 2**63 - 4096
DOCKER, UNIT = f"docker-{'3f' * 32}.scope", "system.slice/placement-agent.service"
V1 = "4:memory:{0}\n3:cpuset:{0}\n2:cpu,cpuacct:{0}\n1:name=systemd:{0}\n0::{0}"
V2_LIMITS = {"cpuset.cpus.effective": "2,4", "memory.max": GIB, "cpu.max": "max 100000"}
LIMITED, WHOLE = ([1, 1], [512, 512]), ([4, 4], [1024, 1024])


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def v1(folder="."):
    return {
        f"cpuset/{folder}/cpuset.cpus": "2,4",
        f"memory/{folder}/memory.limit_in_bytes": GIB,
        f"cpu,cpuacct/{folder}/cpu.cfs_quota_us": -1,
    }


def capacities(tree, name, policy=None, for_system=0):
    _, *nodes = describe(discover(tree.root), "h", policy or CpuPolicy(), for_system)
    return [each.inventories[name].capacity for each in nodes]


CGROUPS = {
    "a container": ("0::/", V2_LIMITS, LIMITED),
    "one without limits": ("0::/", {"cpuset.cpus.effective": "0-7", "memory.max": "max"}, WHOLE),
    "a unit in a container": (
        f"0::/{UNIT}", V2_LIMITS | under(UNIT, {"memory.max": 2**20}), LIMITED),
    "a unit on a host": (f"0::/{UNIT}", under(UNIT, V2_LIMITS), WHOLE),
    "a unit in a limited slice": (f"0::/{UNIT}", under("system.slice", V2_LIMITS), WHOLE),
    "a host with a partition": (f"0::/{UNIT}", {"cpuset.cpus.effective": "0-1"}, WHOLE),
    "a container in the host's namespace": (
        f"0::/system.slice/{DOCKER}", under(f"system.slice/{DOCKER}", V2_LIMITS), LIMITED),
    "a unit in such a container": (
        f"0::/lxc.payload.c1/{UNIT}",
        under("lxc.payload.c1", V2_LIMITS | under(UNIT, {"memory.max": 2**20})), LIMITED),
    "the slice above such a container": (
        f"0::/team.slice/{DOCKER}", under("team.slice", V2_LIMITS), LIMITED),
    "a container under v1": (V1.format(f"/system.slice/{DOCKER}"), v1(), LIMITED),
    "a unit on a host under v1": (
        V1.format(f"/{UNIT}"),
        v1(UNIT) | {"cpuset/cpuset.cpus": "0-7", "memory/memory.limit_in_bytes": NO_LIMIT}, WHOLE),
    "a limit above a container under v1": (
        V1.format("/"), {"memory/memory.stat": f"rss 5\nhierarchical_memory_limit {GIB}"},
        ([4, 4], [512, 512])),
    "a quota": ("0::/", {"cpu.max": "250000 100000"}, ([2, 0], [1024, 1024])),
    "a small quota under v1": (
        V1.format("/"),
        under("cpu,cpuacct", {"cpu.cfs_quota_us": 25_000, "cpu.cfs_period_us": 50_000}),
        ([1, 0], [1024, 1024])),
    "one node's memory": ("0::/", {"cpuset.mems.effective": 1}, ([4, 4], [0, 1024])),
}  # fmt: skip


@pytest.mark.parametrize(("membership", "files", "left"), CGROUPS.values(), ids=list(CGROUPS))
def test_only_a_containers_limits_count(tmp_path, membership, files, left):
    tree = two_nodes(tmp_path).cgroups(files, membership)

    assert (capacities(tree, "VCPU"), capacities(tree, "MEMORY_MB")) == left
    assert discover(tmp_path).warnings == ()


def test_a_unit_with_a_cgroup_namespace_of_its_own_is_no_container(tmp_path):
    tree = two_nodes(tmp_path).cgroups(V2_LIMITS)
    tree.write("proc/self/environ", "LANG=C\0INVOCATION_ID=0123\0")

    assert (capacities(tree, "VCPU"), capacities(tree, "MEMORY_MB")) == WHOLE


def test_an_odd_limit_costs_only_itself(tmp_path):
    tree = two_nodes(tmp_path).cgroups(V2_LIMITS | {"cpu.max": "lots"})

    assert (capacities(tree, "VCPU"), capacities(tree, "MEMORY_MB")) == LIMITED
    assert "cpu.max is malformed" in discover(tmp_path).warnings[0]


def test_a_quota_is_spent_on_cpus_that_are_not_the_systems(tmp_path):
    tree = two_nodes(tmp_path).cgroups({"cpu.max": "300000 100000"})

    assert capacities(tree, "PCPU", CpuPolicy.checked("static")) == [2, 1]


def test_huge_pages_have_limits_of_their_own(tmp_path):
    tree = two_nodes(tmp_path).cgroups({"hugetlb.2MB.max": 2**21 * 15, "memory.max": GIB})
    tree.node(0, [0], huge_pages={2048: 10}).node(1, [2], huge_pages={2048: 20})

    assert capacities(tree, "CUSTOM_HUGEPAGES_2M") == [5, 10]
    assert sum(capacities(tree, "MEMORY_MB")) == 1024


@pytest.mark.parametrize(
    ("sizes", "given", "kept"),
    [
        ([1], None, [256]),
        ([4, 12], None, [128, 384]),
        ([500, 500], None, [10240, 10240]),
        ([4, 12], 4096, [1024, 3072]),
        ([4, 12], 10**6, [4096, 12288]),
    ],
)
def test_the_systems_memory_comes_from_each_node_in_proportion(tmp_path, sizes, given, kept):
    tree = Sysfs(tmp_path).cpus([(0,)])
    for number, size in enumerate(sizes):
        tree.node(number, memory_kb=size * GIB_IN_KB)

    left = capacities(tree, "MEMORY_MB", for_system=given)

    assert [size * 1024 - each for size, each in zip(sizes, left, strict=True)] == kept


def daemon_set_options():
    manifest = yaml.safe_load((Path(__file__).parents[2] / "etc/kubernetes/agent.yaml").read_text())
    return manifest["spec"]["template"]["spec"]["containers"][0]["args"][1:]


@pytest.mark.parametrize(
    ("options", "cpus", "memory"),
    [
        ([], "4 (3 reserved)", "1024 (640 reserved)"),
        (["--system-reserved-memory=0.5G"], "4 (3 reserved)", "1024 (768 reserved)"),
        (["--whole-host", "--system-reserved-memory=0"], "4", "1024"),
        (["--kubelet-dir=/var/lib/kubelet"], "4", "1024 (256 reserved)"),
        (["--whole-host", "--reserved-memory=64Mi,64Mi"], "4", "1024 (64 reserved)"),
        (daemon_set_options(), "4", "1024 (256 reserved)"),
    ],
)
def test_the_options(tmp_path, capsys, options, cpus, memory):
    two_nodes(tmp_path).cgroups(V2_LIMITS)

    assert main(["agent", *options, f"--root={tmp_path}", "--hostname=h", "--dry-run"]) == 0
    assert capsys.readouterr().out.count(f"    VCPU: {cpus}\n    MEMORY_MB: {memory}\n") == 2


STATIC_MEMORY = {"memory_manager_policy": "static", "reserved_memory": ["100M", "0"]}


def test_static_memory_is_what_the_kubelet_can_give_and_stays_if_the_list_does_not_fit(site):
    site.machine().node(0, [0, 1, 4, 5], GIB_IN_KB + 400, huge_pages={2048: 100})
    site.pool(**STATIC_MEMORY)
    agent = site.agent(system_reserved_mb=300)
    # 1024.39 MiB, less 200 of huge pages and 95.37 reserved.
    exact = {"host0:numa0": {"MEMORY_MB": 729}, "host0:numa1": {"MEMORY_MB": 1024}}

    assert agent.report().policy_error is None
    assert site.capacities("MEMORY_MB") == exact
    misfits = {"It has 1, but this host has 2": ["1Mi"], "only 824Mi": ["900Mi", "0"]}
    for words, quantities in misfits.items():
        site.pool(**STATIC_MEMORY | {"reserved_memory": quantities})
        assert words in agent.report().policy_error
        assert site.capacities("MEMORY_MB") == exact


def held_cpus(site, consumer):
    return list(site.admin.get_consumer(consumer_uuid(consumer))["cpus"].values())


def test_cpus_that_a_busy_container_loses_go_off_offer_at_once(site):
    machine, agent = site.machine(), site.agent()
    site.pool(reserved_cpus="0")
    agent.report()
    site.claim(NODE1, PCPU=1)
    machine.cgroups({"cpuset.cpus.effective": "0-1,3,7"})

    agent.report()
    assert (held_cpus(site, "job"), site.inventories(NODE1)["PCPU"]["total"]) == (["2"], 4)
    site.release()
    site.claim(NODE1, "next", PCPU=2)
    assert held_cpus(site, "next") == ["3,7"]
    assert site.capacities("PCPU") == {NODE0: {"PCPU": 1}, NODE1: {"PCPU": 2}}

    site.release("next")
    agent.report()
    assert (site.admin.get_cpus(uuid_of(NODE1))["reserved"], site.waiting()) == ([2, 6], None)


def test_a_containers_limits_hold_while_a_change_of_policy_waits(site):
    machine = site.machine()
    site.agent().report()
    site.claim(NODE0, VCPU=1)
    site.pool()
    machine.cgroups({"cpuset.cpus.effective": "1-2"})

    site.agent().report()

    assert site.capacities("VCPU") == {NODE0: {"VCPU": 1}, NODE1: {"VCPU": 1}}


def test_older_claims_on_one_node_count_against_the_whole_containers_limits(site):
    machine, agent = site.machine(), site.agent(system_reserved_mb=0)
    agent.report()
    site.claim(NODE1, VCPU=2, MEMORY_MB=1000)
    machine.cgroups({"cpu.max": "300000 100000", "memory.max": GIB})

    agent.report()
    assert site.capacities("VCPU", "MEMORY_MB")[NODE0] == {"VCPU": 1, "MEMORY_MB": 24}
    site.release()
    agent.report()
    assert site.capacities("VCPU", "MEMORY_MB")[NODE0] == {"VCPU": 3, "MEMORY_MB": 512}
    assert site.waiting() is None


def test_a_report_must_reserve_its_unusable_cpus(site):
    host = {"name": "host0", "cpus": {"cores": [[0]], "unusable": [0]}}

    with pytest.raises(Invalid, match="unusable: a CPU is not also reserved"):
        site.client.report({"reporter": "r", "ttl": 90, "providers": [host]})


def test_memory_that_is_wholly_claimed_stays_claimed_and_is_then_kept_back(site):
    site.machine()
    site.agent(system_reserved_mb=0).report()
    site.claim(NODE0, MEMORY_MB=1000)
    site.claim(NODE0, "small", MEMORY_MB=24)

    site.agent().report()
    site.release("small")
    assert site.offered("MEMORY_MB") == [NODE1]
    site.release()
    assert site.capacities("MEMORY_MB")[NODE0] == {"MEMORY_MB": 768}


def test_the_systems_memory_puts_no_earlier_booking_at_risk(site):
    site.machine()
    site.agent(system_reserved_mb=0).report()
    wanted = {"groups": {"app": {"resources": {"MEMORY_MB": 2000}}}, "duration": 600}
    uuid = site.admin.create_reservation(wanted | {"project_id": "p", "user_id": "u"})["uuid"]
    agent = site.agent()

    agent.report()
    assert site.admin.get_reservation(uuid)["at_risk"] is None
    assert site.waiting() == f"256 MEMORY_MB of {NODE0} are reserved once its bookings allow."
    site.admin.cancel_reservation(uuid)
    agent.report()
    assert (site.inventories(NODE0)["MEMORY_MB"]["reserved"], site.waiting()) == (256, None)


@pytest.mark.parametrize(("in_file", "stored"), [(0, 256), (100, 256), (300, 300)])
def test_a_files_reserved_memory_includes_the_systems(site, in_file, stored):
    node = f"{{name: numa0, inventories: {{MEMORY_MB: {{total: 1024, reserved: {in_file}}}}}}}"
    fleet = FleetFile(f"trees: [{{hosts: host0, children: [{node}]}}]".encode()).body
    site.machine()
    site.agent(system_reserved_mb=0).report()
    site.admin.apply(fleet)

    for _ in range(2):
        site.agent().report()
        assert site.inventories(NODE0)["MEMORY_MB"]["reserved"] == stored
        assert site.admin.apply(fleet) == {"changes": [], "overruled": [], "left": []}
        assert site.admin.apply(fleet, prune=True)["changes"] == []
    site.agent(system_reserved_mb=0).report()
    assert site.inventories(NODE0)["MEMORY_MB"]["reserved"] == in_file
