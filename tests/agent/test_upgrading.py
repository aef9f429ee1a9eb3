"""Hosts that an agent of the first release has reported, or goes on reporting."""

from pathlib import PurePosixPath

import pytest

from placement.agent.reporter import Reporter
from placement.agent.storage.discovery import StorageDiscovery
from placement.model.applying import uuid_of
from placement.model.reports import export_aggregate
from tests.support.agents import ROOT_DISK, mount, nfs

pytestmark = pytest.mark.usefixtures("sizes")

NODE0 = "host0:numa0"
CARD = "0000:3b:00.0"
HOST = {
    "host0": (None, {}, ["HW_CPU_X86_TSX"]),
    NODE0: ("host0", {"VCPU": 4, "MEMORY_MB": 1024}, ["HW_NUMA_ROOT"]),
}


def older_mount(site, export, host="host0"):
    site.older_agent({export: (None, {"DISK_GB": 100}, ["MISC_SHARES_VIA_AGGREGATE"])})
    for name in (export, host):
        site.client.update_aggregates(uuid_of(name), {export_aggregate(export)}.union)


def test_an_accelerator_that_is_now_a_gpu_keeps_its_provider_and_waits_for_its_claim(site):
    site.machine().pci(CARD, "120000", "1002:74a1", 0)
    name, traits = (
        f"host0:accelerator:{CARD}",
        ["CUSTOM_PCI_VENDOR_1002", "CUSTOM_PCI_ID_1002_74A1"],
    )
    site.older_agent(HOST | {name: (NODE0, {"CUSTOM_ACCELERATOR": 1}, traits)})
    site.claim(name, CUSTOM_ACCELERATOR=1)
    agent = site.agent()

    agent.report()
    site.release()
    assert (site.offered("PGPU"), site.offered("CUSTOM_ACCELERATOR")) == ([], [])
    agent.report()

    assert (site.offered("PGPU"), list(site.inventories(name))) == ([name], ["PGPU"])


def test_what_the_older_agent_reported_wrongly_is_withdrawn_and_the_rest_stays(site):
    mount(site.machine().pci("0000:00:02.0", "030000", "8086:a780").root, ("fs0", "/", "gpfs"))
    display = "host0:gpu:0000:00:02.0"
    wrong = {"host0": (None, {"DISK_GB": 9}, ["HW_CPU_X86_TSX"]), display: (NODE0, {"PGPU": 1}, [])}
    site.older_agent(HOST | wrong)
    older_mount(site, "export:10.0.0.9:/data/.snapshot/1")
    site.adjust(NODE0, "MEMORY_MB", reserved=300)
    site.admin.create_provider("host0:slices", uuid=uuid_of("host0:slices"), parent=uuid_of(NODE0))

    site.agent().report()

    assert (site.offered("PGPU"), site.offered("DISK_GB")) == ([], [])
    assert "HW_CPU_X86_TSX" not in site.traits("host0")
    assert site.inventories(NODE0)["MEMORY_MB"]["reserved"] == 300
    assert [site.status(each)["state"] for each in (display, "host0:slices")] == ["missing", "up"]


def test_an_export_keeps_the_name_that_the_older_agent_gave_it(site):
    first, second = (("m:/", f"/{name}", "ceph", f"mds_namespace={name}") for name in "ba")
    mount(site.machine().root, first, second)
    site.older_agent(HOST)
    older_mount(site, "export:m:/")

    for _ in range(2):
        site.agent().report()
        assert site.offered("DISK_GB") == ["export:m.a:/", "export:m:/"]


def test_claims_on_an_export_that_stood_for_two_file_systems_count_on_both(site):
    mount(site.machine().root, *(("m:/", f"/{name}", "ceph", f"fs={name}") for name in "ba"))
    site.older_agent(HOST)
    older_mount(site, "export:m:/")
    site.claim("export:m:/", DISK_GB=60)
    agent = site.agent()

    agent.report()
    assert site.capacities("DISK_GB")["export:m.a:/"] == {"DISK_GB": 40}
    site.admin.decide_export(uuid_of("export:m.a:/"), separate=True)
    site.claim("export:m:/", "later", DISK_GB=5)
    agent.report()
    assert site.capacities("DISK_GB")["export:m.a:/"] == {"DISK_GB": 40}
    site.release(), site.release("later")
    agent.report()
    assert site.capacities("DISK_GB")["export:m.a:/"] == {"DISK_GB": 100}


def test_claims_on_a_disk_that_was_really_an_export_count_on_the_export(site):
    root = site.machine().root
    mount(root, ROOT_DISK, nfs(9))
    (root / "work").symlink_to("net/9/data")
    site.older_agent(HOST | {"host0": (None, {"DISK_GB": 100}, [])})
    site.claim("host0", DISK_GB=60)
    storage = StorageDiscovery(root, "host0", PurePosixPath("/work"))
    agent = Reporter(site.client, root, "host0", 90, storage)

    agent.report()
    assert site.capacities("DISK_GB") == {"export:10.0.0.9:/data": {"DISK_GB": 40}}
    site.release()
    agent.report()
    assert site.capacities("DISK_GB") == {"export:10.0.0.9:/data": {"DISK_GB": 100}}


def test_a_renamed_export_is_still_the_one_that_hosts_mount(site):
    root = site.machine().root
    site.older_agent(HOST)
    older_mount(site, "export:10.0.0.9:/data")
    site.admin.rename_provider(uuid_of("export:10.0.0.9:/data"), "projects")

    for mounts, offered in (([nfs(9)], ["projects"]), ([], [])):
        mount(root, *mounts)
        site.agent().report()
        assert site.offered("DISK_GB") == offered


def test_the_older_agents_hardware_is_taken_over_even_without_its_heartbeat(site):
    site.machine()
    site.older_agent(HOST | {f"host0:gpu:{CARD}": (NODE0, {"PGPU": 1}, [])})
    site.admin.delete_heartbeat(uuid_of("host0"))

    site.agent().report()

    assert site.offered("PGPU") == []


def test_a_running_agent_notices_that_an_older_one_has_written(site):
    site.machine().pci(CARD, "120000", "1002:74a1", 0)
    agent = site.agent()
    agent.report()

    site.older_agent(HOST | {f"host0:accelerator:{CARD}": (NODE0, {"CUSTOM_ACCELERATOR": 1}, [])})
    agent.report()

    assert (site.offered("CUSTOM_ACCELERATOR"), len(site.offered("PGPU"))) == ([], 1)


def test_an_older_agent_cannot_offer_an_export_again_under_its_own_name(site):
    mount(site.machine("host1").root, ("m:/", "/c", "ceph", "mds_namespace=a"))
    site.agent("host1").report()
    site.older_agent(HOST)

    older_mount(site, "export:m:/")

    assert site.offered("DISK_GB") == ["export:m.a:/"]


def test_an_older_agent_brings_back_an_export_that_was_missing(site):
    for mounts in ([nfs(9)], []):
        mount(site.machine("host1").root, *mounts)
        site.agent("host1").report()
    site.older_agent(HOST)

    older_mount(site, "export:10.0.0.9:/data")

    assert site.offered("DISK_GB") == ["export:10.0.0.9:/data"]


def test_after_a_rollback_nothing_stays_withdrawn(site):
    site.machine()
    site.pool()
    site.agent().report()

    site.older_agent(HOST)

    assert site.offered("VCPU") == [NODE0]
