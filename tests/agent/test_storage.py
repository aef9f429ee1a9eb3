"""Disks and exports: what a host finds, and how a cluster's are counted."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from placement.agent.storage.discovery import StorageDiscovery
from placement.agent.storage.probes import Probes
from placement.cmd.main import main
from placement.model.descriptions.applying import uuid_of
from placement.service import tokens
from tests.support.processes.agents import ROOT_DISK, mount, nfs
from tests.support.processes.sysfs import Sysfs

pytestmark = pytest.mark.usefixtures("sizes")

EXPORT = "export:10.0.0.9:/data"
UNION = ("0/data:1/data", "/all", "fuse.mergerfs")
TUNNEL = ("127.0.0.1:/", "/efs", "nfs4", "port=20052,clientaddr=127.0.0.1,addr=127.0.0.1")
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
    "a tunnel": ([TUNNEL], []),
    "SMB with backslashes": (
        [(r"\134\134nas\134share", "/s", "cifs", "addr=10.0.0.5")], ["export:10.0.0.5:/share"]),
    "SMB in either case": (
        [("//nas/Share", "/a", "cifs", "addr=10.0.0.5"),
         ("//NAS/share", "/b", "smb3", "addr=10.0.0.5")], ["export:10.0.0.5:/Share"]),
    "a carriage return in a mount point": ([nfs(9, point="/a\rb")], [EXPORT]),
    "one file system by two addresses": (
        [(*nfs(9), "0:50"), ("b:/x", "/x", "nfs", "addr=10.1.0.9", "0:50")], [EXPORT]),
    "Ceph's file systems": (
        [("m:6789:/", "/a", "ceph", "mds_namespace=a"), ("m:6789:/", "/b", "ceph", "fs=b")],
        ["export:m:6789.a:/", "export:m:6789.b:/"]),
    "Ceph in both forms, and a folder of it": (
        [("m:6789:/", "/a", "ceph", "mds_namespace=a"), ("m:3300:/x", "/x", "ceph", "fs=a"),
         ("me@f00.a=/", "/b", "ceph", "mon_addr=n:3300/m:3300")], ["export:f00.a:/"]),
    "a folder that has a device of its own for its options' sake": (
        [nfs(9), ("host9:/data/db", "/db", "nfs4", "noac,addr=10.0.0.9")], [EXPORT]),
    "snapshots": (
        [nfs(9), *(nfs(9, f"/data/{each}/1") for each in (".snapshot", "~snapshot", ".zfs/x")),
         ("//nas/s", "/s", "cifs", "snapshot=133")], [EXPORT]),
    "a folder that is only named like one": ([nfs(9, "/data/snapshots")], [f"{EXPORT}/snapshots"]),
    "read-only": ([("f:/sw", "/sw", "nfs", "ro,addr=10.0.0.5")], []),
    "read-only, with a folder that is not": (
        [("host9:/data", "/r", "nfs", "ro,addr=10.0.0.9", "0:50"), (*nfs(9, "/data/a"), "0:50")],
        [EXPORT]),
}  # fmt: skip


def exports_of(root):
    return {each.name: each.size for each in StorageDiscovery(root, "host0").discover().exports}


@pytest.mark.parametrize(("mounts", "names"), NAMES.values(), ids=list(NAMES))
def test_exports_are_named_alike_by_all(tmp_path, mounts, names):
    mount(tmp_path, *mounts)

    assert exports_of(tmp_path) == dict.fromkeys(names, 100)


def test_a_mount_point_with_two_leading_slashes_is_measured(tmp_path):
    mount(tmp_path, nfs(9, point="//m"))

    assert list(exports_of(tmp_path)) == [EXPORT]


def test_a_read_only_view_of_a_writable_file_system_is_no_room(tmp_path):
    mount(tmp_path, ROOT_DISK, nfs(9, point="/m"), flags={"/": "ro,relatime", "/m": "ro"})

    found = StorageDiscovery(tmp_path, "host0").discover()

    assert (found.disk, found.exports) == (0, [])


@pytest.mark.parametrize(("options", "disk"), [("rw", 100), ("ro", 0)])
def test_for_the_whole_host_a_read_only_view_counts_if_the_disk_is_writable(
    tmp_path, options, disk
):
    folder = "/var/lib/kubelet"
    mounts = ("overlay", "/", "overlay"), ("/dev/sda1", folder, "ext4", options)
    mount(tmp_path, *mounts, flags={"/": "ro", folder: "ro,relatime"})

    found = StorageDiscovery(tmp_path, "host0", PurePosixPath(folder), whole_host=True).discover()

    assert found.disk == disk


def test_the_volumes_of_pods_are_no_exports(tmp_path):
    points = [
        f"/var/lib/kubelet/pods/{uuid_of('pod')}/volumes/kubernetes.io~nfs/data",
        f"/data/k8s/pods/{uuid_of('pod')}/volume-subpaths/data/app/0",
        "/data/k8s/plugins/kubernetes.io/csi/nfs.csi.k8s.io/3f/globalmount",
    ]
    mounts = (nfs(number, point=point) for number, point in enumerate(points))
    mount(tmp_path, ROOT_DISK, nfs(9, point="/srv/pods/a/volumes/b"), *mounts)

    assert exports_of(tmp_path) == {EXPORT: 100}


@pytest.mark.engine
def test_an_export_that_was_a_pods_volume_is_deleted_once_nothing_uses_it(site):
    kinds = ("idle", "claimed", "disabled", "mounted")
    volumes = {kind: nfs(n, f"/pvc-{uuid_of(kind)}") for n, kind in enumerate(kinds, 1)}
    names = {kind: f"export:10.0.0.{n}:/pvc-{uuid_of(kind)}" for n, kind in enumerate(kinds, 1)}
    root = site.machine().root
    mount(root, nfs(9), *volumes.values())
    site.agent().report()
    site.claim(names["claimed"], DISK_GB=1)
    site.admin.set_status(uuid_of(names["disabled"]), enabled=False)

    def left():
        site.agent().report()
        return {name for name in site.names() if name.startswith("export:")}

    mount(root, volumes["mounted"])
    assert left() == {EXPORT, names["claimed"], names["disabled"], names["mounted"]}
    site.release()
    assert left() == {EXPORT, names["disabled"], names["mounted"]}


def test_long_names_are_cut_and_stay_apart(tmp_path):
    mount(tmp_path, *(nfs(9, f"/{'x' * 200}/{end}") for end in "ab"))

    assert [len(name) for name in exports_of(tmp_path)] == [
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

    assert (found.disk, exports_of(tmp_path)) == (100, {EXPORT: 100, f"{EXPORT}/own": 7})


OTHER_DISK = ("/dev/sdb1", "/my data", "xfs")
SMB_CONF = "etc/samba/smb.conf"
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
    "or its own SMB share": ([("//HOST0/share", "/s", "cifs")], "etc/exports", "", 0),
    "a diskless host": ([nfs(9, point="/")], "etc/exports", "", 0),
    "a root in memory": ([("tmpfs", "/", "tmpfs")], "etc/exports", "", 0),
    "a tunnel is no export of its own": ([TUNNEL], "etc/exports", "", 100),
    "its own folder over loopback": ([("localhost:/etc", "/m", "nfs")], "etc/exports", "", 0),
    "a Samba share": ([], SMB_CONF, "[global]\n[team]\n\tPath = /srv/%U\n", 0),
    "one on another disk": ([OTHER_DISK], SMB_CONF, '[a]\r\n path="/my data"\r\n; path = /b', 100),
    "Samba's printers": (
        [], SMB_CONF, "[print$]\n path = /var/lib\n[hp]\n path = /tmp\n printable = yes", 100),
    "an odd line beside an export": ([], "etc/exports", "srv *(rw)\n/srv *(rw)", 0),
}  # fmt: skip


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


def overlay(upper):
    return "overlay", "/d", "overlay", f"rw,lowerdir=/base,upperdir={upper}"


EVIDENCE = {
    "XFS": ([("/dev/mapper/a", "/d", "xfs")], 100),
    "ZFS": ([("tank/d", "/d", "zfs")], 100),
    "GPFS, on a device": ([("/dev/gpfs0", "/d", "gpfs")], 0),
    "GFS2": ([("/dev/sdb", "/d", "gfs2", "rw", "8:16")], 0),
    "a type that nobody has heard of": ([("x", "/d", "fuse.novel")], 0),
    "a block device in memory": ([("/dev/zram0", "/d", "ext4")], 0),
    "one in Ceph": ([("/dev/rbd0", "/d", "ext4")], 0),
    "remounted after an error": ([("/dev/sdb", "/d", "ext4", "ro,errors=remount-ro")], 0),
    "an overlay on a disk": ([overlay("/var/up")], 100),
    "an overlay on memory": ([("tmpfs", "/run", "tmpfs"), overlay("/run/up")], 0),
    "an overlay whose layers are out of sight": ([overlay("/d/up")], 0),
}


@pytest.mark.parametrize(("mounts", "disk"), EVIDENCE.values(), ids=list(EVIDENCE))
def test_a_disk_is_local_only_on_evidence(tmp_path, mounts, disk):
    mount(tmp_path, ROOT_DISK, *mounts)

    found = StorageDiscovery(tmp_path, "host0", PurePosixPath("/d")).discover()

    assert found.disk == disk
    assert len(found.warnings) == (0 if disk else 1)


@pytest.mark.parametrize(
    ("target", "disk"),
    [("net/9/data", 0), ("/net/9/data/x", 0), ("/my data/../net/9/data", 0), ("/my data", 7)],
)
def test_a_link_counts_as_what_it_leads_to(tmp_path, sizes, target, disk):
    mount(tmp_path, ROOT_DISK, OTHER_DISK, nfs(9))
    (tmp_path / "work").symlink_to("hop")
    (tmp_path / "hop").symlink_to(target)
    sizes["my data"] = 7

    assert StorageDiscovery(tmp_path, "host0", PurePosixPath("/work")).discover().disk == disk


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nonsense", "mountinfo, line 3"),
        ("20 1 0:9 / /a\0b rw - nfs f:/a rw", "mountinfo, line 3"),
        ("20 1 8:9 / /m rw", "mountinfo, line 3"),
        ("20 1 0:9 / /m rw - nfs filer rw", "'/m' is ignored: its source 'filer'"),
    ],
)
def test_one_odd_mount_costs_only_itself(tmp_path, line, cause):
    mount(tmp_path, ROOT_DISK, nfs(9))
    with (tmp_path / "proc/self/mountinfo").open("a") as table:
        print(line, file=table)

    found = StorageDiscovery(tmp_path, "host0").discover()

    assert (found.disk, exports_of(tmp_path)) == (100, {EXPORT: 100})
    assert [cause in each for each in found.warnings] == [True]


def test_an_unreadable_table_of_exports_leaves_the_disk_as_it_was(site):
    machine = site.machine()
    mount(machine.root, ROOT_DISK)
    site.agent().report()
    (machine.root / "etc/exports").mkdir()
    mount(machine.root, ROOT_DISK, nfs(9))

    assert "Cannot read" in site.agent().report().warnings[0]
    assert site.offered("DISK_GB") == [EXPORT, "host0"]
    assert StorageDiscovery(machine.root, "host0").discover().disk is None
    machine.write("var/lib/nfs/etab", "")
    assert StorageDiscovery(machine.root, "host0").discover().disk == 100


def ceph(source, options="rw"):
    return source, "/c", "ceph", options


def named_nfs(name, address):
    return f"{name}:/a", "/a", "nfs4", f"addr={address}"


SEEN_BY_TWO_HOSTS = {
    "some of the monitors": (ceph("a:6789,b:6789:/"), ceph("b:3300,c:3300:/"), 1),
    "Ceph's two forms": (ceph("a:/", "fsid=f00,mds_namespace=x"), ceph("me@f00.x=/"), 1),
    "two file systems of one cluster": (ceph("a:/", "fs=x"), ceph("a:/", "fs=y"), 2),
    "a default that may be either": (ceph("a:/", "fs=x"), ceph("a:/"), 1),
    "a full name with two addresses": (
        named_nfs("nas.example.org", "10.0.0.1"), named_nfs("NAS.example.org", "10.0.0.2"), 1),
    "a folder without its parent": (nfs(9), nfs(9, "/data/a"), 1),
    "two folders of one Ceph": (ceph("a:/x"), ceph("a:/y"), 1),
    "two Ceph clusters": (ceph("me@f00.x=/"), ceph("me@f01.x=/"), 2),
    "two servers with other paths": (nfs(8, "/a"), nfs(9, "/b"), 2),
    "two protocols": (nfs(9), ceph("a:/"), 2),
    "two file systems of one Lustre": (
        ("a@tcp:/f", "/f", "lustre"), ("a@tcp:/g", "/f", "lustre"), 2),
    "one of Lustre's servers": (
        ("a@tcp:b@tcp:/f", "/f", "lustre"), ("b@tcp:/f", "/f", "lustre"), 1),
}  # fmt: skip


@pytest.mark.parametrize(
    ("first", "second", "count"), SEEN_BY_TWO_HOSTS.values(), ids=list(SEEN_BY_TWO_HOSTS)
)
def test_an_export_is_one_file_system_whatever_hosts_call_it(site, first, second, count):
    for name, mounted in (("host0", first), ("host1", second)):
        mount(site.machine(name).root, mounted)
        site.agent(name).report()

    assert len(site.offered("DISK_GB")) == count
    assert len(site.admin.candidates("resources=VCPU:4,DISK_GB:1")["allocation_requests"]) == 4


def test_two_providers_of_one_file_system_become_one_when_a_host_knows_both_names(site):
    for name, monitors in (("host0", "a"), ("host1", "b"), ("host2", "a,b")):
        mount(site.machine(name).root, ceph(f"{monitors}:/"))
    site.agent("host0").report(), site.agent("host1").report()
    site.admin.decide_export(uuid_of("export:b:/"), separate=True)
    site.claim("export:b:/", DISK_GB=30)

    assert site.agent("host2").report().warnings[-1].endswith("no allocations: export:b:/.")
    site.agent("host0").report()

    assert site.capacities("DISK_GB") == {"export:a:/": {"DISK_GB": 70}}
    assert len(site.admin.candidates("resources=VCPU:4,DISK_GB:1")["allocation_requests"]) == 6
    site.release()
    site.agent("host1").report()
    assert site.capacities("DISK_GB") == {"export:a:/": {"DISK_GB": 100}}


def test_an_export_that_no_host_mounts_is_missing_until_one_does(site):
    root = site.machine().root
    mount(root, nfs(9))
    site.agent().report()
    site.adjust(EXPORT, "DISK_GB", reserved=5)

    mount(root)
    assert site.agent().report().changes == [f"host0: no longer mounts {EXPORT}."]
    assert (site.status(EXPORT)["state"], site.offered("DISK_GB")) == ("missing", [])
    mount(root, nfs(9))
    site.agent().report()
    assert site.capacities("DISK_GB") == {EXPORT: {"DISK_GB": 95}}
    site.admin.retire(uuid_of("host0"))
    assert site.offered("DISK_GB") == []


def test_claims_count_on_the_oldest_provider_however_long_the_chain_of_names(site):
    for number, monitors in enumerate(["a", "b", "c", "a,b", "b,c"]):
        mount(site.machine(f"host{number}").root, ceph(f"{monitors}:/"))
        site.agent(f"host{number}").report()
        if monitors in ("b", "c"):
            site.admin.decide_export(uuid_of(f"export:{monitors}:/"), separate=True)
        if monitors == "c":
            site.claim("export:c:/", DISK_GB=10)

    site.agent("host0").report()

    assert site.capacities("DISK_GB") == {"export:a:/": {"DISK_GB": 90}}


@pytest.mark.parametrize("trouble", ["silent", "read-only parent"])
def test_a_folder_with_a_quota_never_stands_for_its_whole_file_system(site, sizes, trouble):
    root, mounts = site.machine().root, [("m:/", "/c", "ceph"), ("m:/team", "/team", "ceph")]
    mount(root, *mounts)
    sizes["team"] = 7
    site.agent().report()
    before = site.capacities("DISK_GB")
    assert sorted(each["DISK_GB"] for each in before.values()) == [7, 93]

    other = site.machine("host1").root
    mount(other, *mounts, flags={} if trouble == "silent" else {"/c": "ro"})
    if trouble == "silent":
        (other / "team").rmdir()
    site.agent("host1").report()

    assert site.capacities("DISK_GB") == before


def volumes(root, *fsids, version=4):
    """Write the kernel's list of NFS volumes, for the first mounts of `mount`."""
    lines = [
        f"v{version} 0a000009  801 {f'0:{at}':12} {each:33} no" for at, each in enumerate(fsids)
    ]
    Sysfs(root).write("proc/fs/nfsfs/volumes", "\n".join(["NV SERVER   PORT DEV FSID", *lines]))


def hosts_with_room(site):
    found = site.admin.candidates("resources=VCPU:1,DISK_GB:1")["provider_summaries"]
    return {name for name in ("host0", "host1") if uuid_of(name) in found}


DISK, OTHER = "8c2d6f1ea0b34c57:9d41e7a2b6f05c38", "17f0b9c2d4e64a81:a35c70e9d2b14f66"
BOTH, FIRST = {"host0", "host1"}, {"host0"}
WITH_IDS = {
    "one id under two addresses": ([nfs(8), nfs(9, "/other")], [DISK, DISK], 1, BOTH),
    "two ids under one path": ([nfs(8), nfs(9)], [DISK, OTHER], 2, BOTH),
    "two folders with one id": ([nfs(9, "/a"), nfs(9, "/b")], [DISK, DISK], 1, BOTH),
    "a disk in a folder of another": ([nfs(9), nfs(9, "/data/a")], [DISK, OTHER], 2, BOTH),
    "an id by hand, which any server may have": ([nfs(8), nfs(9)], ["1:0", "1:0"], 1, FIRST),
    "or with other paths": ([nfs(8), nfs(9, "/other")], ["1:0", "1:0"], 2, BOTH),
    "ids by hand on one server": ([nfs(9, "/a"), nfs(9, "/b")], ["1:0", "2:0"], 1, FIRST),
    "no ids": ([nfs(8), nfs(9)], [], 1, FIRST),
    "clones that each serve their own disk": ([nfs(0), nfs(1)], [DISK, DISK], 2, BOTH),
    "Gluster by two servers": (
        [("a:v", "/a", "fuse.glusterfs"), ("b:v", "/b", "fuse.glusterfs")], [], 1, FIRST),
    "Lustre on two networks": (
        [("a@tcp:/f", "/a", "lustre"), ("b@o2ib:/f", "/b", "lustre")], [], 1, FIRST),
    "two shares of one server": ([("//n/a", "/a", "cifs"), ("//n/b", "/b", "cifs")], [], 1, FIRST),
    "Ceph without a name": (
        [("m:/", "/a", "ceph", "mds_namespace=a"), ("m:/", "/b", "ceph")], [], 1, BOTH),
}  # fmt: skip


@pytest.mark.parametrize(("mounts", "ids", "count", "hosts"), WITH_IDS.values(), ids=list(WITH_IDS))
def test_one_space_is_offered_once_to_two_hosts(site, mounts, ids, count, hosts):
    for at, mounted in enumerate(mounts):
        root = site.machine(f"host{at}").root
        mount(root, mounted, ("/dev/sda1", "/", "ext4"))
        Sysfs(root).write("etc/exports", "/srv *")
        volumes(root, *ids[at : at + 1])
        site.agent(f"host{at}").report()

    assert (len(site.offered("DISK_GB")), hosts_with_room(site)) == (count, hosts)
    assert [site.agent(name).report().changes for name in BOTH] == [[], []]


ON_ONE_HOST = {
    "two addresses": ([nfs(8), nfs(9)], [], 1),
    "two addresses and one id": ([nfs(8), nfs(9)], [DISK, DISK], 1),
    "its own disk by two addresses": (
        [nfs(0, "/srv"), ("host0:/srv", "/b", "nfs", "addr=10.1.0.0"), ROOT_DISK], [], 1),
    "two devices of one server": ([nfs(9, "/data/a"), nfs(9, "/data/b")], [], 2),
    "branches of a union": (
        [nfs(8), nfs(9), ("8/data:9/data", "/all", "fuse.mergerfs")], ["1:0", "1:0"], 2),
    "beside a union of others": ([nfs(8), nfs(9), UNION], ["1:0", "1:0"], 1),
    "the path that it exports itself": ([nfs(8, "/srv"), nfs(9, "/srv")], ["1:0", "1:0"], 2),
    "Ceph with and without a name": ([("m:/", "/a", "ceph", "fs=a"), ("m:/", "/b", "ceph")], [], 1),
}  # fmt: skip


@pytest.mark.parametrize(("mounts", "ids", "count"), ON_ONE_HOST.values(), ids=list(ON_ONE_HOST))
def test_one_space_is_offered_once_to_one_host(site, mounts, ids, count):
    root = site.machine().write("etc/exports", "/srv *").root
    mount(root, *mounts)
    volumes(root, *ids)

    site.agent().report()

    assert len(site.offered("DISK_GB")) == count


def test_the_ids_of_nfs_are_kept_apart_by_version(tmp_path):
    mount(tmp_path, nfs(9))
    volumes(tmp_path, "6bb2b101:0", version=3)

    (found,) = StorageDiscovery(tmp_path, "host0").discover().exports

    assert found.fsids == {"nfs3": "6bb2b101:0"}


CLUSTER = "01000000-0200-0000-0400-000000000080"
F_FSIDS = {
    "Ceph without a name": (ceph("m:/"), 0xFFFFFFFF_80000007, {"ceph": "80000007"}),
    "Ceph with one": (ceph("m:/", "fs=a"), 0x2_80000007, {"ceph": "80000007"}),
    "Ceph on an older kernel": (ceph("m:/"), 0x80000002_00000005, {"ceph": "80000007"}),
    "Ceph by its source": (ceph(f"me@{CLUSTER}.a=/"), 0, {"ceph": "80000007"}),
    "SMB": (("//nas/s", "/c", "cifs", "rw"), 0x1234ABCD, {"smb": "1234abcd"}),
    "Lustre": (("a@tcp:/f", "/c", "lustre", "rw"), 0x1234ABCD, {}),
}


@pytest.mark.parametrize(("mounted", "f_fsid", "ids"), F_FSIDS.values(), ids=list(F_FSIDS))
def test_statvfs_gives_an_id_only_of_a_real_mount(tmp_path, monkeypatch, mounted, f_fsid, ids):
    found = SimpleNamespace(f_blocks=1, f_frsize=2**30, f_fsid=f_fsid)
    monkeypatch.setattr(os, "statvfs", lambda path: found)
    real = tmp_path.stat().st_dev

    def ids_on(device):
        mount(tmp_path, (*mounted, device))
        return StorageDiscovery(tmp_path, "host0").discover().exports[0].fsids

    assert ids_on(f"{os.major(real)}:{os.minor(real)}") == ids
    assert ids_on("999:1") == ({} if f_fsid else ids)


def test_hosts_that_report_one_space_at_once_get_one_provider_on_offer(site):
    hosts = [f"host{n}" for n in range(4)]
    for number, name in enumerate(hosts):
        mount(site.machine(name).root, nfs(50 + number))

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda name: site.agent(name).report(), hosts))

    assert len(site.offered("DISK_GB")) == 1
    assert sum("is not offered" in line for each in outcomes for line in each.warnings) == 3


def test_an_operator_decides_by_command(site):
    other = "export:10.0.0.8:/data"
    for name, number in (("host0", 9), ("host1", 8)):
        mount(site.machine(name).root, nfs(number))
        site.agent(name).report()
    (site.folder / "token").write_text(site.database.write(tokens.create, ["admin"]))
    service = "--url", site.url, "--token-file", str(site.folder / "token")

    def state_after(*options):
        assert main(["storage", "set", other, *options, *service]) == 0
        site.agent("host1").report()
        return len(site.offered("DISK_GB")), hosts_with_room(site)

    assert state_after("--separate") == (2, BOTH)
    assert state_after("--forget") == (1, FIRST)
    assert state_after("--same-as", EXPORT) == (1, BOTH)


def test_a_disk_under_a_later_mount_is_hidden(tmp_path):
    lines = [
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw",
        "21 20 8:16 / /data/scratch rw - xfs /dev/sdb rw",
        "22 20 0:50 / /data rw - gpfs fs0 rw",
    ]
    Sysfs(tmp_path).write("proc/self/mountinfo", "\n".join(lines)).write("data/scratch/x", "")

    assert StorageDiscovery(tmp_path, "host0", PurePosixPath("/data/scratch")).discover().disk == 0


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
    assert site.agent().report().changes == []


def test_a_host_leaves_only_the_aggregate_of_what_it_unmounts(site):
    root, rack = site.machine().root, uuid_of("rack")
    mount(root, nfs(8), nfs(9))
    site.agent().report()
    site.admin.update_aggregates(uuid_of("host0"), lambda old: old | {rack})

    mount(root, nfs(9))
    site.agent().report()

    assert site.aggregates("host0") == {rack} | site.aggregates(EXPORT)


def test_hosts_that_see_different_sizes_do_not_take_turns(site, sizes, monkeypatch):
    monkeypatch.setattr("placement.agent.reporter.RESYNC_SECONDS", 0)
    for name in ("host0", "host1"):
        mount(site.machine(name).root, nfs(9))
    sizes["host1/net/9/data"] = 200
    agents = [site.agent("host0"), site.agent("host1")]

    def all_report():
        return [line for agent in agents for line in agent.report().changes]

    all_report()
    assert all_report() == []
    sizes["/data"] = sizes["host1/net/9/data"] = 300
    assert all_report() == [f"{EXPORT}: DISK_GB total: 200 -> 300."]


def test_an_export_shrinks_at_once_and_keeps_what_is_allocated(site, sizes):
    mount(site.machine().root, nfs(9))
    agent = site.agent()
    agent.report()
    site.adjust(EXPORT, "DISK_GB", reserved=5)
    site.claim(EXPORT, DISK_GB=60)
    sizes["/data"] = 40

    agent.report()
    assert site.admin.get_provider_usages(uuid_of(EXPORT))["usages"] == {"DISK_GB": 60}
    site.release()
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
