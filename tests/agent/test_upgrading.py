"""Hosts that an agent of the first release has stored, and the first report of each."""

from pathlib import PurePosixPath

import pytest
import sqlalchemy as sa

from placement.agent.reporter import Reporter, reporter_id
from placement.agent.storage.discovery import StorageDiscovery
from placement.db.tables import provider_states
from placement.model.descriptions.applying import uuid_of
from placement.model.descriptions.reports import export_aggregate
from placement.model.errors import HeartbeatConflict
from tests.support.processes.agents import ROOT_DISK, mount, nfs

pytestmark = pytest.mark.usefixtures("sizes")

NODE0 = "host0:numa0"
CARD = "0000:3b:00.0"
HOST = {
    "host0": (None, {}, ["HW_CPU_X86_TSX"]),
    NODE0: ("host0", {"VCPU": 4, "MEMORY_MB": 1024}, ["HW_NUMA_ROOT"]),
}


def older_agent(site, providers):
    """Store what that agent did. `providers` has (parent, totals, traits) by name."""
    client = site.client
    for name, (parent, totals, traits) in providers.items():
        uuid = uuid_of(name)
        client.create_provider(name, uuid=uuid, parent=parent and uuid_of(parent))
        if name == "host0":
            reporter = reporter_id(site.folder / name).replace("agent-", "machine-")
            client.heartbeat(uuid, 90, reporter=reporter)
        for each in (*totals, *traits):
            if each.startswith("CUSTOM_"):
                (client.ensure_class if each in totals else client.ensure_trait)(each)
        client.update_provider_traits(uuid, set(traits).union)
        wanted = {each: {"total": total} for each, total in totals.items()}
        client.update_inventories(uuid, lambda _, wanted=wanted: wanted)


def older_mount(site, export, host="host0"):
    older_agent(site, {export: (None, {"DISK_GB": 100}, ["MISC_SHARES_VIA_AGGREGATE"])})
    for name in (export, host):
        site.client.update_aggregates(uuid_of(name), {export_aggregate(export)}.union)


def test_an_accelerator_that_is_now_a_gpu_keeps_its_provider_and_waits_for_its_claim(site):
    site.machine().pci(CARD, "120000", "1002:74a1", 0)
    name, traits = (
        f"host0:accelerator:{CARD}",
        ["CUSTOM_PCI_VENDOR_1002", "CUSTOM_PCI_ID_1002_74A1"],
    )
    older_agent(site, HOST | {name: (NODE0, {"CUSTOM_ACCELERATOR": 1}, traits)})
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
    older_agent(site, HOST | wrong)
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
    older_agent(site, HOST)
    older_mount(site, "export:m:/")

    for _ in range(2):
        site.agent().report()
        assert site.offered("DISK_GB") == ["export:m.a:/", "export:m:/"]


def test_claims_on_an_export_that_stood_for_two_file_systems_count_on_both(site):
    mount(site.machine().root, *(("m:/", f"/{name}", "ceph", f"fs={name}") for name in "ba"))
    older_agent(site, HOST)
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
    older_agent(site, HOST | {"host0": (None, {"DISK_GB": 100}, [])})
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
    older_agent(site, HOST)
    older_mount(site, "export:10.0.0.9:/data")
    site.admin.rename_provider(uuid_of("export:10.0.0.9:/data"), "projects")

    for mounts, offered in (([nfs(9)], ["projects"]), ([], [])):
        mount(root, *mounts)
        site.agent().report()
        assert site.offered("DISK_GB") == offered


def test_a_host_whose_heartbeat_was_deleted_is_taken_over(site):
    site.machine()
    older_agent(site, HOST | {f"host0:gpu:{CARD}": (NODE0, {"PGPU": 1}, [])})
    site.admin.delete_heartbeat(uuid_of("host0"))

    site.agent().report()

    assert site.offered("PGPU") == []


def test_another_machine_cannot_take_over_a_host_that_is_up(site):
    site.machine()
    older_agent(site, HOST)

    with pytest.raises(HeartbeatConflict):
        site.agent(root=site.machine("other").root).report()

    assert site.offered("VCPU") == [NODE0]


def test_a_host_is_taken_over_once_and_no_heartbeat_undoes_that(site):
    site.machine()
    older_agent(site, HOST | {f"host0:gpu:{CARD}": (NODE0, {"PGPU": 1}, [])})
    site.agent().report()
    site.admin.delete_heartbeat(uuid_of("host0"))
    later = "host0:gpu:0000:af:00.0"
    older_agent(site, {later: (NODE0, {"PGPU": 1}, [])})

    site.client.heartbeat(uuid_of("host0"), 90, reporter="machine-1")
    assert site.offered("PGPU") == [later]
    site.database.write(sa.Connection.execute, sa.update(provider_states), {"last_seen": None})
    site.agent().report()

    assert site.offered("PGPU") == [later]
