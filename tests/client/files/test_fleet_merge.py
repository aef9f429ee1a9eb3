"""`placement apply` beside what others have set: it removes only what a fleet file set."""

import pytest
import sqlalchemy as sa

from placement.db import tables
from placement.model.descriptions.applying import uuid_of
from placement.service.provider_side.applying import transaction
from tests.client.files.test_fleet_files import EXAMPLE, NOTHING, fleet, providers, stored_rows
from tests.support.storage import databases

__all__ = ["fleet"]

DISABLED = "COMPUTE_STATUS_DISABLED"
RACK, ZONE = sorted([uuid_of("rack"), uuid_of("zone")])
LEFT = "Left as others have set it. --prune would change:"
H = uuid_of("h")


def host(keys):
    return f"trees: [{{name: h, {keys}}}]"


def add_traits(client, name, *traits):
    for trait in (each for each in traits if each.startswith("CUSTOM_")):
        client.ensure_trait(trait)
    client.update_provider_traits(uuid_of(name), lambda old: old.union(traits))


def change_inventory(client, name, resource_class, **fields):
    def change(old):
        return old | {resource_class: old.get(resource_class, {}) | fields}

    client.update_inventories(uuid_of(name), change)


def traits(client, name="h"):
    return providers(client)[name]["traits"]


def amounts(client, *fields):
    found = providers(client)["h"]["inventories"]
    return {name: tuple(each[field] for field in fields) for name, each in found.items()}


@pytest.mark.engine
def test_an_unchanged_file_leaves_and_names_what_others_set_and_prune_removes_it(
    fleet, client, database
):
    fleet.apply(EXAMPLE)
    exported = fleet.export()
    for name in "general-01", "general-02":
        add_traits(client, name, DISABLED)
        client.update_aggregates(uuid_of(name), lambda old: old | {ZONE})
    change_inventory(client, "general-03", "VCPU", max_unit=8)
    change_inventory(client, "general-03", "MEMORY_MB", reserved=9000)
    change_inventory(client, "general-03", "DISK_GB", total=5)
    change_inventory(client, "compute-1:numa1", "PCPU", reserved=1)
    client.set_cpus(uuid_of("compute-1:numa1"), [[4, 12], [5, 13], [6, 14], [7, 15]], [4])
    add_traits(client, "compute-1:fpga0", "CUSTOM_FUNCTION_ZIP")
    client.update_pool("pinned", {"full_cores_only": True}, add_hosts="compute-9")
    rows = stored_rows(database)

    assert fleet.apply(EXAMPLE).splitlines() == [
        LEFT,
        "  pool pinned",
        "    hosts: compute-[1-4,9] -> compute-[1-4]",
        "    full_cores_only: true -> false",
        "  provider compute-1:numa1",
        "    PCPU reserved: 1 -> 0",
        "    reserved CPUs: 4 -> (none)",
        "  provider compute-1:fpga0",
        "    traits: -CUSTOM_FUNCTION_ZIP",
        "  provider general-[01-02]",
        f"    traits: -{DISABLED}",
        f"    aggregates: -{ZONE}",
        "  provider general-03",
        "    DISK_GB: 5 -> (none)",
        "    MEMORY_MB reserved: 9000 -> 4096",
        "    VCPU max_unit: 8 -> 2147483647",
        "Nothing to change.",
    ]
    assert "Would create 0 and change 6." in fleet.apply(EXAMPLE, "--prune", "--dry-run")
    assert stored_rows(database) == rows
    assert LEFT not in fleet.apply(EXAMPLE, "--prune")
    assert (fleet.export(), fleet.apply(EXAMPLE)) == (exported, NOTHING)


def test_a_file_removes_what_it_set_once_and_puts_back_what_it_lists(fleet, client):
    fleet.apply(host(f"traits: [CUSTOM_A, CUSTOM_B], aggregates: [{RACK}]"))
    client.set_provider_traits(H, ["CUSTOM_A"], providers(client)["h"]["generation"])
    add_traits(client, "h", "CUSTOM_OTHER")
    client.update_aggregates(H, lambda old: old | {ZONE})
    shorter = host("traits: [CUSTOM_B], aggregates: []")

    fleet.apply(shorter)

    assert traits(client) == ["CUSTOM_B", "CUSTOM_OTHER"]
    assert providers(client)["h"]["aggregates"] == [ZONE]
    add_traits(client, "h", "CUSTOM_A")
    fleet.apply(shorter)
    assert traits(client) == ["CUSTOM_A", "CUSTOM_B", "CUSTOM_OTHER"]


@pytest.mark.engine
def test_without_a_record_a_file_owns_what_it_lists_from_its_next_apply(fleet, client, database):
    fleet.apply("pools: {p: {hosts: 'h,g'}}\n" + host("traits: [CUSTOM_A, CUSTOM_OLD]"))
    database.write(sa.Connection.execute, sa.delete(tables.fleet_records))
    database.write(sa.Connection.execute, sa.update(tables.pools).values(fleet_record=None))
    before, listing = providers(client), "pools: {p: {hosts: h}}\n" + host("traits: [CUSTOM_A]")
    emptier = "pools: {p: {hosts: f}}\n" + host("traits: []")

    assert fleet.apply(listing, "--dry-run").endswith(NOTHING)
    assert "Would create 0 and change 1." in fleet.apply(emptier, "--dry-run")  # f joins
    assert fleet.apply(listing).endswith(NOTHING)
    assert providers(client) == before
    fleet.apply(emptier)

    assert (traits(client), client.get_pool("p")["hosts"]) == (["CUSTOM_OLD"], "f,g")


def test_two_files_may_give_different_keys_of_one_host(fleet, client):
    first, second = host("traits: [CUSTOM_A]"), host("inventories: {VCPU: 4}")
    fleet.apply(first)
    fleet.apply(second)

    assert (fleet.apply(first), fleet.apply(second)) == (NOTHING, NOTHING)
    fleet.apply(host("traits: []"))
    assert (traits(client), amounts(client, "total")) == ([], {"VCPU": (4,)})


INVENTORIES = {
    "a field that the file drops goes back to its default": (
        "{total: 8, allocation_ratio: 4}", {}, "8", (8, 0, 1.0)),
    "unless someone has changed it since": (
        "{total: 8, allocation_ratio: 4}", {"allocation_ratio": 2}, "8", (8, 0, 2.0)),
    "a stated field is set, even to its default": (
        "8", {"allocation_ratio": 2, "total": 9}, "{total: 8, allocation_ratio: 1}", (8, 0, 1.0)),
    "a new total keeps the fields of others": (
        "8", {"allocation_ratio": 2, "reserved": 1}, "16", (16, 1, 2.0)),
    "a file lowers its own reserved": (
        "{total: 8, reserved: 4}", {}, "{total: 8, reserved: 2}", (8, 2, 1.0)),
    "but not what others have raised": (
        "{total: 8, reserved: 4}", {"reserved": 7}, "{total: 8, reserved: 5}", (8, 7, 1.0)),
    "which never exceeds the total": ("8", {"reserved": 8}, "4", (4, 4, 1.0)),
}  # fmt: skip


@pytest.mark.parametrize(
    ("first", "others", "second", "expected"), INVENTORIES.values(), ids=list(INVENTORIES)
)
def test_an_inventory_is_merged_field_by_field(fleet, client, first, others, second, expected):
    fleet.apply(host(f"inventories: {{VCPU: {first}, DISK_GB: 1}}"))
    change_inventory(client, "h", "VCPU", **others)

    fleet.apply(host(f"inventories: {{VCPU: {second}}}"))

    assert amounts(client, "total", "reserved", "allocation_ratio") == {"VCPU": expected}
    assert fleet.apply(host(f"inventories: {{VCPU: {second}}}")).endswith(NOTHING)


def test_cpu_ids_that_others_added_or_reserved_stay(fleet, client):
    fleet.apply(host("cpus: {cores: [0, 1, 2], reserved: [0]}"))
    client.set_cpus(H, [[0], [1, 5], [2], [3, 7]], [0, 1])

    fleet.apply(host("cpus: {cores: [0, 1]}"))

    cpus = client.get_cpus(H)
    assert (cpus["cores"], cpus["reserved"]) == ([[0], [1, 5], [3, 7]], [1])


@pytest.mark.engine
@pytest.mark.parametrize(("slot", "has_record"), [("FPGA_CONTEXT", False), ("FPGA", True)])
def test_a_slot_that_was_programmed_anew_does_not_get_its_old_function_back(
    fleet, client, api, database, slot, has_record
):
    text = host(f"traits: [CUSTOM_FUNCTION_SSL], inventories: {{{slot}: 1}}")
    fleet.apply(text)
    if not has_record:  # as after an upgrade
        database.write(sa.Connection.execute, sa.delete(tables.fleet_records))
    client.delete_provider_traits(H)
    add_traits(client, "h", "CUSTOM_FUNCTION_ZIP")
    api.claim("job", {H: {slot: 1}})

    for _ in range(2):
        assert "traits: +CUSTOM_FUNCTION_SSL -CUSTOM_FUNCTION_ZIP" in fleet.apply(text)
        assert traits(client) == ["CUSTOM_FUNCTION_ZIP"]


def test_an_export_neither_disables_nor_enables_a_host_of_nova(fleet, client):
    fleet.apply(host(f"traits: [{DISABLED}]"))
    exported = fleet.export()

    fleet.apply(exported)
    assert traits(client) == [DISABLED]
    client.delete_provider_traits(H)
    assert (fleet.apply(exported), traits(client)) == (NOTHING, [])


@pytest.mark.engine
def test_a_pool_keeps_the_hosts_and_the_settings_of_others(fleet, client):
    fleet.apply("pools: {p: {hosts: 'h[1-2]', cpu_manager_policy: static}, q: {hosts: h7}}")
    client.update_pool("p", {"topology_policy": "restricted"}, add_hosts="h[3-4]")
    text = "pools: {p: {hosts: h1}, q: {hosts: h4}}"

    fleet.apply(text)

    p, q = client.list_pools()
    assert (p["hosts"], q["hosts"], p["topology_policy"]) == ("h[1,3]", "h4", "restricted")
    assert (p["cpu_manager_policy"], p["kube_reserved_cpu"]) == ("none", None)
    assert fleet.apply(text).endswith(NOTHING)


def test_a_files_amount_of_cpu_takes_the_place_of_both_defaults(fleet, client):
    fleet.apply("pools: {p: {hosts: h1, cpu_manager_policy: static}}")
    assert fleet.apply(fleet.export()) == NOTHING

    fleet.apply("pools: {p: {hosts: h1, cpu_manager_policy: static, kube_reserved_cpu: 1}}")

    (pool,) = client.list_pools()
    assert (pool["kube_reserved_cpu"], pool["system_reserved_cpu"]) == ("1", "0")


def test_a_pools_memory_and_scope_survive_an_export(fleet, client):
    settings = "memory_manager_policy: Static, reserved_memory: [1Gi, 0], topology_scope: pod"
    fleet.apply("pools: {p: {hosts: h1}}")
    assert "(none) -> 1Gi, 0" in fleet.apply(f"pools: {{p: {{hosts: h1, {settings}}}}}")
    before, exported = client.list_pools(), fleet.export()
    client.delete_pool("p")

    fleet.apply(exported)

    assert client.list_pools() == before
    assert (before[0]["memory_manager_policy"], before[0]["topology_scope"]) == ("static", "pod")


@pytest.mark.engine
def test_a_record_goes_with_its_provider_or_pool(fleet, client):
    fleet.apply("pools: {p: {hosts: a}}")
    fleet.apply(host("traits: [CUSTOM_A], children: [{name: c, traits: [CUSTOM_A]}]"))
    client.delete_provider(uuid_of("c"))
    client.retire(H)
    client.delete_pool("p")
    client.create_provider("h", uuid=H)
    add_traits(client, "h", "CUSTOM_A")
    client.set_pool("p", {"hosts": "a"})

    fleet.apply("pools: {p: {hosts: b}}\n" + host("traits: []"))

    assert (traits(client), client.get_pool("p")["hosts"]) == (["CUSTOM_A"], "a,b")


@pytest.mark.engine
@pytest.mark.skipif(databases.ENGINE == "sqlite", reason="it has one writer at a time")
def test_a_trait_that_is_set_during_an_apply_is_not_lost(fleet, client, monkeypatch):
    fleet.apply(host("traits: [CUSTOM_A]"))
    make_plan, pending = transaction.make_plan, [DISABLED]

    def with_a_write_after_the_read(*arguments, **options):
        if pending:
            add_traits(client, "h", pending.pop())
        return make_plan(*arguments, **options)

    monkeypatch.setattr(transaction, "make_plan", with_a_write_after_the_read)

    fleet.apply(host("traits: [CUSTOM_B]"))

    assert traits(client) == [DISABLED, "CUSTOM_B"]


def status(client):
    found = client.get_status(H)
    return found["enabled"], found["disabled_for"]


@pytest.mark.engine
def test_a_file_takes_back_only_the_reasons_that_a_file_gave(fleet, client):
    fleet.apply(host("enabled: true"))
    client.set_status(H, enabled=False, reason="PSU")

    assert fleet.apply(host("enabled: true")).splitlines()[2:] == [
        *("    enabled: false -> true", "    reason: PSU -> (none)", "Nothing to change.")
    ]
    for reason in "fan", "cable":
        fleet.apply(host(f"enabled: false, reason: {reason}"))
        assert status(client) == (False, ["PSU", reason])
    assert fleet.apply(fleet.export()) == NOTHING
    fleet.apply(host("enabled: true"))
    assert status(client) == (False, ["PSU"])
    fleet.apply(host("enabled: true"), "--prune")
    assert status(client) == (True, [])


@pytest.mark.parametrize("reason", [None, "fan"])
def test_a_file_enables_a_host_of_an_older_release_once_it_has_listed_its_reason(
    fleet, client, reason
):
    client.create_provider("h", uuid=H)
    client.set_status(H, enabled=False, reason=reason)

    assert fleet.apply(host(f"enabled: false, reason: {reason or '~'}")) == NOTHING
    fleet.apply(host("enabled: true"))

    assert status(client) == (True, [])
    client.set_status(H, enabled=False, reason=reason)
    fleet.apply(host("enabled: true"))
    assert status(client) == (False, [reason or ""])


def test_an_export_has_every_reason(fleet, client, database):
    client.create_provider("h", uuid=H)
    for reason in "no: 2", None, "a; b":
        client.set_status(H, enabled=False, reason=reason)
    exported = fleet.export()
    database.write(databases.wipe)

    fleet.apply(exported)

    assert status(client) == (False, ["no: 2", "", "a; b"])
    assert fleet.apply(host("enabled: false, reason: ['', a; b, 'no: 2']"), "--prune") == NOTHING
    assert "line 1: " in fleet.apply(host("enabled: true, reason: [a, b]"), status=1)
