"""Disks and exports: what a host finds, and how a cluster's are counted."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pytest

from placement.agent.storage.discovery import StorageDiscovery
from placement.agent.storage.probes import Probes
from placement.model.applying import uuid_of
from placement.model.errors import Invalid
from tests.support.agents import ROOT_DISK, mount, nfs
from tests.support.sysfs import Sysfs

pytestmark = pytest.mark.usefixtures("sizes")

EXPORT = "export:10.0.0.9:/data"
UNION = ("0/data:1/data", "/all", "fuse.mergerfs")
NAMES = {
    "a name and an address are one server": (
        [nfs(9), ("10.0.0.9:/data/", "/again", "nfs", "addr=10.0.0.9", "0:0")], [EXPORT]),
    "no address": ([("Filer:/a b", "/mnt/a b", "nfs")], ["export:filer:/a b"]),
    "IPv6": ([("[fd00::1]:/a", "/a", "nfs4", "addr=fd00::1")], ["export:[fd00::1]:/a"]),
    "Lustre's servers in any order": (
        [("10.0.0.2@o2ib:10.0.0.1@o2ib:/fs", "/fs", "lustre")],
        ["export:10.0.0.1@o2ib:10.0.0.2@o2ib:/fs"]),
    "a Lustre server's own target": ([("/dev/sdb", "/ost0", "lustre")], []),
    "Ceph's monitors": ([("b:6789,a:6789:/", "/c", "ceph")], ["export:a:6789,b:6789:/"]),
    "Ceph without the user": ([("me@f00.fs=/a", "/c", "ceph")], ["export:f00.fs:/a"]),
    "SMB": ([("//nas/share", "/s", "cifs", "addr=10.0.0.5")], ["export:10.0.0.5:/share"]),
    "Gluster": ([("g1:volume", "/g", "fuse.glusterfs")], ["export:g1:/volume"]),
    "a union and an automount point": ([UNION, ("/etc/auto.net", "/net", "autofs")], []),
    "a mount hidden by another": ([nfs(1, point="/m"), nfs(9, point="/m")], [EXPORT]),
    "folders of one file system": (
        [(*nfs(9, "/data/a"), "0:50"), (*nfs(9), "0:50"), (*nfs(9, "/data/own"), "0:51")],
        [EXPORT, f"{EXPORT}/own"]),
    "loopback": ([("localhost:/data", "/m", "nfs", "addr=127.0.0.1")], []),
}  # fmt: skip


@pytest.mark.parametrize(("mounts", "names"), NAMES.values(), ids=list(NAMES))
def test_exports_are_named_alike_by_all(tmp_path, mounts, names):
    mount(tmp_path, *mounts)

    assert StorageDiscovery(tmp_path, "host0").discover().exports == dict.fromkeys(names, 100)


def test_a_mount_point_with_two_leading_slashes_is_measured(tmp_path):
    mount(tmp_path, nfs(9, point="//m"))

    assert list(StorageDiscovery(tmp_path, "host0").discover().exports) == [EXPORT]


def test_a_mount_point_with_a_nul_is_refused_by_its_line(tmp_path):
    mount(tmp_path, nfs(9, point="/aXb"))
    table = tmp_path / "proc/self/mountinfo"
    table.write_text(table.read_text().replace("X", "\0"))

    with pytest.raises(Invalid, match=r"mountinfo, line \d+: .* does not describe a mount"):
        StorageDiscovery(tmp_path, "host0").discover()


def test_long_names_are_cut_and_stay_apart(tmp_path):
    mount(tmp_path, *(nfs(9, f"/{'x' * 200}/{end}") for end in "ab"))

    assert [len(name) for name in StorageDiscovery(tmp_path, "host0").discover().exports] == [
        200,
        200,
    ]


def test_without_devices_a_folder_of_the_same_size_is_part_of_its_export(tmp_path, sizes):
    mount(tmp_path, nfs(9), nfs(9, "/data/a"), nfs(9, "/data/own"))
    (tmp_path / "proc/self/mountinfo").unlink()
    paths = ("/data/a", "/data", "/data/own")
    lines = [f"filer:{path} /net/9{path} nfs rw,addr=10.0.0.9 0 0" for path in paths]
    Sysfs(tmp_path).write("proc/mounts", "\n".join(["/dev/sda1 / xfs rw 0 0", *lines]))
    sizes["own"] = 7

    found = StorageDiscovery(tmp_path, "host0").discover()

    assert (found.disk, found.exports) == (100, {EXPORT: 100, f"{EXPORT}/own": 7})


OTHER_DISK = ("/dev/sdb1", "/my data", "xfs")
DISKS = {
    "nothing is exported": ([], "etc/exports", "# /srv *(rw)\n", 100),
    "a folder on it is": ([], "etc/exports", "/srv *(rw)", 0),
    "in exports.d": ([], "etc/exports.d/a.exports", "/srv\t*(rw)", 0),
    "a file that exportfs ignores": ([], "etc/exports.d/a.exports.bak", "/srv *(rw)", 100),
    "by exportfs alone": ([], "var/lib/nfs/etab", "/srv\t*(rw,sync)", 0),
    "another disk, quoted": ([OTHER_DISK], "etc/exports", '"/my data" \\\r\n a(rw) # b\r', 100),
    "another disk, in octal": ([OTHER_DISK], "var/lib/nfs/etab", r"/my\040data/x *()", 100),
    "a bind mount of it": ([("/dev/sda1", "/export", "ext4")], "etc/exports", "/export *", 0),
    "a union that may hold it": ([UNION], "etc/exports", "/all *(fsid=1)", 0),
    "the host mounts itself": ([nfs(0)], "etc/exports", "", 0),
    "a diskless host": ([nfs(9, point="/")], "etc/exports", "", 0),
    "a root in memory": ([("tmpfs", "/", "tmpfs")], "etc/exports", "", 0),
}


@pytest.mark.parametrize(("mounts", "table", "text", "disk"), DISKS.values(), ids=list(DISKS))
def test_the_local_disk_counts_unless_it_is_exported(tmp_path, mounts, table, text, disk):
    mount(tmp_path, ROOT_DISK, *mounts)
    Sysfs(tmp_path).write(table, text)

    assert StorageDiscovery(tmp_path, "host0").discover().disk == disk


def test_another_disk_can_be_chosen_and_its_drift_is_ignored(tmp_path, sizes):
    mount(tmp_path, ROOT_DISK, OTHER_DISK)
    storage_discovery = StorageDiscovery(tmp_path, "host0", PurePosixPath("/my data"))
    sizes["my data"] = iter([1000, 996, 1004, 1200]).__next__

    assert [storage_discovery.discover().disk for _ in range(4)] == [1000, 1000, 1000, 1200]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("proc/self/mountinfo", "20 1 8:1 / / rw", "mountinfo, line 1"),
        ("proc/self/mountinfo", "20 1 0:1 / /m rw - nfs filer rw", "'/m' has the source 'filer'"),
        ("etc/exports", "\nsrv *(rw)", "exports, line 2"),
    ],
)
def test_a_malformed_table_is_named_and_nothing_is_reported(site, name, text, cause):
    machine = site.machine()
    mount(machine.root, ROOT_DISK)
    machine.write(name, text)

    with pytest.raises(Invalid, match=cause):
        site.agent().report()
    assert site.names() == []


def test_n_hosts_that_export_a_disk_and_mount_all_give_n_disks(site):
    hosts = [f"host{n}" for n in range(4)]
    for name in hosts:
        root = site.machine(name).write("etc/exports", "/data *(rw)").root
        mount(root, ROOT_DISK, *map(nfs, range(4)), UNION)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: site.agent(name).report(), hosts))

    exports = [f"export:10.0.0.{n}:/data" for n in range(4)]
    assert site.capacities("DISK_GB") == {name: {"DISK_GB": 100} for name in exports}
    assert len(site.admin.candidates("resources=VCPU:1,DISK_GB:100")["allocation_requests"]) == 32
    assert {site.admin.get_status(uuid_of(name))["state"] for name in exports} == {"unmonitored"}
    assert site.writes_of(site.agent().report) == ["heartbeat"]


def test_a_host_leaves_only_the_aggregate_of_what_it_unmounts(site):
    root, rack = site.machine().root, uuid_of("rack")
    mount(root, nfs(8), nfs(9))
    site.agent().report()
    site.admin.update_aggregates(uuid_of("host0"), lambda old: old | {rack})

    mount(root, nfs(9))
    site.agent().report()

    assert site.aggregates("host0") == {rack} | site.aggregates(EXPORT)


def test_hosts_that_see_different_sizes_do_not_take_turns(site, sizes, monkeypatch):
    monkeypatch.setattr("placement.agent.reconcile.reconciler.RESYNC_SECONDS", 0)
    for name in ("host0", "host1"):
        mount(site.machine(name).root, nfs(9))
    sizes["host1/net/9/data"] = 200
    agents = [site.agent("host0"), site.agent("host1")]

    def all_report():
        return [agent.report() for agent in agents]

    all_report()
    assert site.writes_of(all_report) == ["heartbeat"] * 2
    sizes["/data"] = sizes["host1/net/9/data"] = 300
    assert site.writes_of(all_report) == ["heartbeat", "inventories", "heartbeat"]


def test_an_export_shrinks_no_further_than_what_is_allocated(site, sizes):
    mount(site.machine().root, nfs(9))
    agent = site.agent()
    agent.report()
    site.adjust(EXPORT, "DISK_GB", reserved=5)
    site.claim(EXPORT, DISK_GB=60)
    sizes["/data"] = 40

    assert "the 60 allocated stay" in agent.report().warnings[0]
    assert site.capacities("DISK_GB") == {EXPORT: {"DISK_GB": 60}}
    site.release()
    agent.report()
    assert site.capacities("DISK_GB") == {EXPORT: {"DISK_GB": 35}}


def test_hung_and_absent_mounts_keep_their_inventory_and_get_one_probe(site, sizes):
    root = site.machine().root
    mount(root, ROOT_DISK, nfs(8), nfs(9))
    agent = site.agent()
    agent.report()
    before = site.capacities("DISK_GB"), site.aggregates("host0")
    answer, probes = threading.Event(), []
    sizes["9/data"] = sizes["host0"] = lambda: probes.append(1) or (answer.wait(30) and 100)
    (root / "net/8/data").rmdir()

    try:
        outcomes = [agent.report() for _ in range(3)]
    finally:
        answer.set()

    assert len(probes) == 2
    assert outcomes[-1].warnings == [
        "'/' cannot be measured, and keeps its last inventory: it does not answer.",
        "'/net/8/data' cannot be measured, and keeps its last inventory: "
        "No such file or directory.",
        "'/net/9/data' cannot be measured, and keeps its last inventory: it does not answer.",
    ]
    assert (site.capacities("DISK_GB"), site.aggregates("host0")) == before


def test_a_mount_that_answers_again_is_measured_again(tmp_path, sizes):
    answer, probes = threading.Event(), Probes(0.05)
    sizes[tmp_path.name] = lambda: answer.wait(30) and 7
    assert probes.measure([tmp_path]) == {tmp_path: "it does not answer"}
    (hung,) = (each for each in threading.enumerate() if each.name == f"probe {tmp_path}")

    answer.set()
    hung.join()
    probes.timeout = 30

    assert probes.measure([tmp_path]) == {tmp_path: 7}


def test_a_hung_probe_does_not_hold_up_the_exit():
    program = (
        "import os, time; from placement.agent.storage.probes import Probes;"
        "os.statvfs = lambda path: time.sleep(600); print(Probes(0.01).measure(['/']))"
    )

    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)

    assert b"does not answer" in done.stdout
