"""`placement apply` and `placement export` against the real application."""

import codecs
import io
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given, seed
from hypothesis import strategies as st

from placement.cli.fleet_files import names, nodes
from placement.cli.fleet_files.reading import FleetFile
from placement.cmd.main import Placement
from placement.model.descriptions import applying, hostlists
from placement.model.errors import Invalid
from tests.support.calls.api import uuid_of
from tests.support.processes import commands
from tests.support.storage import databases

ROOT = Path(__file__).parents[3]
EXAMPLE = (ROOT / "etc/fleet.yaml").read_text()
NOTHING = "Nothing to change.\n"


@pytest.fixture
def fleet(gateway, monkeypatch, tmp_path):
    monkeypatch.setenv("PLACEMENT_URL", gateway.url)
    monkeypatch.setenv("PLACEMENT_TOKEN", "admin")
    monkeypatch.chdir(tmp_path)
    app = Placement()
    app.configure_logging = lambda: None

    def run(*arguments, status=0):
        app.stdout, app.stderr = io.StringIO(), io.StringIO()
        actual = app.run(list(arguments))
        out, err = app.stdout.getvalue(), app.stderr.getvalue()
        assert (actual, bool(err)) == (status, bool(status)), err
        return err or out

    def apply(text, *options, status=0):
        Path("f.yaml").write_text(text)
        return run("apply", "f.yaml", *options, status=status)

    return SimpleNamespace(apply=apply, export=lambda *options: run("export", *options))


def stored_rows(database):
    rows = database.read(databases.contents)
    return {name: each for name, each in rows.items() if name != "named_locks"}


def providers(client):
    return {each["name"]: each for tree in client.trees() for each in tree["providers"]}


@pytest.mark.engine
def test_an_export_changes_nothing_and_rebuilds_the_fleet(fleet, client, database):
    assert "+ provider compute-[1-4]:fpga0\n" in fleet.apply(EXAMPLE)
    before, rows, exported = providers(client), stored_rows(database), fleet.export()

    roots = [tree.get("hosts") or tree["name"] for tree in yaml.safe_load(exported)["trees"]]
    assert roots == ["compute-[1-4]", "general-[01-02]", "general-03", "shared-disk"]
    assert (fleet.apply(exported), fleet.apply(EXAMPLE)) == (NOTHING, NOTHING)
    assert stored_rows(database) == rows
    database.write(databases.wipe)
    fleet.apply(exported)
    assert providers(client) == before
    assert before["compute-2:numa0"]["uuid"] == applying.uuid_of("compute-2:numa0")


@pytest.mark.engine
def test_hosts_made_in_bulk_are_like_those_made_singly(fleet, client):
    fleet.apply(EXAMPLE)
    found = providers(client)

    def portrait(name):
        uuid = found[name]["uuid"]
        history = client.request("GET", f"/resource_providers/{uuid}/traits/history")["history"]
        own = {k: v for k, v in found[name].items() if not k.endswith(("uuid", "name"))}
        return own, [(each["added"], each["removed"]) for each in history]

    for child in ("", ":numa0", ":numa1", ":fpga0"):
        first, *others = (portrait(f"compute-{n}{child}") for n in range(1, 5))
        assert others == [first] * 3
    assert found["compute-1:numa0"]["cpus"]["reserved"] == [0, 8]
    assert client.get_pool("pinned")["member_count"] == 4
    offers = client.request("GET", "/allocation_candidates", query="resources=PCPU:8,DISK_GB:1")
    assert len(offers["allocation_requests"]) == 4


@pytest.mark.engine
def test_each_new_host_gets_its_own_amounts(fleet, client):
    trees = [f"{{name: h{n}, inventories: {{VCPU: 4, MEMORY_MB: {n}}}}}" for n in range(1, 5)]

    fleet.apply(f"trees: [{', '.join(trees)}]")

    memory = [each["inventories"]["MEMORY_MB"] for each in providers(client).values()]
    assert [(each["total"], each["capacity"]) for each in memory] == [(n, n) for n in range(1, 5)]


def test_under_a_host_list_a_bare_name_is_on_each_host(fleet, client):
    fleet.apply("""trees:
      - {hosts: 'a[1-2]', children: [{name: numa0}]}
      - {hosts: b, children: [{name: numa0}, {name: bus}, {name: gpu_b}, {name: fpga@$host}]}
      - {name: c, children: [{name: numa0}]}""")

    children = {name for name, each in providers(client).items() if each["parent_provider_uuid"]}
    assert children == {"a1:numa0", "a2:numa0", "b:numa0", "b:bus", "gpu_b", "fpga@b", "numa0"}
    assert fleet.apply(fleet.export()) == NOTHING


@pytest.mark.parametrize("written", ["Static", "\N{FULLWIDTH LATIN SMALL LETTER S}tatic"])
def test_a_policy_may_be_in_any_case_or_width(fleet, client, written):
    fleet.apply(f"pools: {{p: {{hosts: a, cpu_manager_policy: {written}}}}}")

    assert client.get_pool("p")["cpu_manager_policy"] == "static"


@seed(1)
@given(st.sets(st.text("0019a-", min_size=1, max_size=4) | st.text("09", min_size=1), min_size=1))
def test_a_folded_list_names_the_same_hosts(hosts):
    listable = sorted({"a", *filter(names.is_listable, hosts)})

    assert sorted(hostlists.expand(names.folded(listable))) == listable


def test_statements_do_not_grow_with_new_hosts(fleet, database, statements):
    def count(hosts):
        database.write(databases.wipe)
        statements.clear()
        fleet.apply(EXAMPLE.replace("[1-4]", f"[1-{hosts}]"))
        return len(statements)

    assert count(40) <= count(10)


@pytest.mark.engine
def test_a_dry_run_shows_the_difference_and_writes_nothing(fleet, database, client):
    fleet.apply(EXAMPLE)
    rows = stored_rows(database)
    change = """trees:
      - hosts: general-[01-02]
        traits: [CUSTOM_FAST]
        inventories: {VCPU: 16}
        enabled: no
      - {name: compute-1, children: [{name: "$host:fpga0"}]}"""

    assert fleet.apply(change, "--dry-run").splitlines() == [
        "+ trait CUSTOM_FAST",
        "~ provider general-[01-02]",
        "    traits: +CUSTOM_FAST -COMPUTE_NODE",
        "    MEMORY_MB: 131072 -> (none)",
        "    VCPU total: 32 -> 16",
        "    VCPU allocation_ratio: 4.0 -> 1.0",
        "    enabled: true -> false",
        "~ provider compute-1:fpga0",
        "    parent: compute-1:numa1 -> compute-1",
        "Would create 1 and change 3. Nothing was written.",
    ]
    assert stored_rows(database) == rows
    kept = providers(client).keys()
    fleet.apply(change)
    assert fleet.apply(change) == NOTHING
    assert providers(client).keys() == kept
    assert providers(client)["compute-1:fpga0"]["traits"] == ["CUSTOM_FUNCTION_SSL"]


def test_pools_trade_hosts_and_cpus_grow_and_shrink(fleet, client):
    def described(first, second, count):
        return f"""{{pools: {{p: {{hosts: {first}}}, q: {{hosts: {second}}}}},
          trees: [{{hosts: [a, b], inventories: {{PCPU: {count}}},
                    cpus: {{cores: {list(range(count))}}}}}]}}"""

    for step in [("a", "b", 2), ("b", "a", 4), ("[a, b]", "c", 1), ("a", "b", 1)]:
        fleet.apply(described(*step))
        assert fleet.apply(described(*step)) == NOTHING
    assert [tree["pool"] for tree in client.trees()] == ["p", "q"]


def test_odd_names_and_foreign_uuids_survive(fleet, client, database):
    odd = ["no", "010", "10", "1e3", "null", "a b", "[red]", "$host", "é\x1b[2J\n", "x-[1-2]", "<<"]
    for name in odd:
        parent = client.create_provider(name, uuid=uuid_of(name))["uuid"]
        client.create_provider(f"{name}_$", uuid=uuid_of(f"{name}_$"), parent=parent)
    before, exported, with_uuids = providers(client), fleet.export("--no-uuids"), fleet.export()

    assert (fleet.apply(exported), "uuid" in exported) == (NOTHING, False)
    database.write(databases.wipe)
    assert "\x1b" not in exported + fleet.apply(exported, "--dry-run")
    fleet.apply(with_uuids)
    assert providers(client) == before


TOO_DEEP = "name: d0" + "".join(f", children: [{{name: d{n}" for n in range(1, 33)) + "}]" * 32
REFUSALS = {
    "name: a, inventories: {VCPU: 0}": "total: Must be greater",
    "name: a, inventories: {VCPU: {total: 1, reserved: 2}}": "reserved must not be greater",
    "name: a, inventories: {VPCU: 1}": "No such resource class: VPCU",
    "name: a, traits: [CUSTOM_IS_BUSY_IN_USE]": "names a state",
    "name: a, cpus: {cores: [0, 0]}": "listed twice",
    "name: a, cpus: {cores: [0]}, inventories: {PCPU: 2}": "only 1 CPU ids",
    "name: a, cpus: {cores: [0]}, children: [{name: b, cpus: {cores: [0]}}]": "two providers",
    "hosts: 'a[1-2]', children: [{name: a1_0}]": "a1_0 is described twice",
    "hosts: 'a[1-999999]'": "max_hosts",
    "name: a, children: [{name: $hots}]": r"write \$host",
    "hosts: 'a[1-3]', traits: [HW_NOPE]": "No such trait: HW_NOPE",
    f"name: a, uuid: {uuid_of('host')}": "already exists",
    f"name: host, uuid: {uuid_of('other')}": "cannot change",
    "name: host, inventories: {}": "in use",
    "name: host, traits: [HW_NUMA_ROOT]": "frozen_while_allocated",
    "name: a, trait: []": "Did you mean traits",
    TOO_DEEP: "max_tree_depth",
}


def test_a_refusal_gives_the_line_and_writes_nothing(fleet, api, database):
    api.provider("host", FPGA_CONTEXT=1)
    api.claim("guest", {"host": {"FPGA_CONTEXT": 1}})
    rows = stored_rows(database)
    sound = "pools: {p: {hosts: new}}\ntrees:\n- {name: new, children: [{name: n1}, {name: n2}]}\n"

    for tree, why in REFUSALS.items():
        message = fleet.apply(f"{sound}- {{{tree}}}\n", "--prune", status=1)
        assert re.fullmatch(f"placement: f.yaml: line 4: .*({why}).*\n", message)
    assert stored_rows(database) == rows


def test_a_name_that_reads_like_an_error_is_left_as_it_is(fleet):
    name = "a. trees.7: No such pool: b"

    message = fleet.apply(f"trees:\n- {{name: '{name}', inventories: {{DISK_BG: 1}}}}\n", status=1)

    assert message.startswith(f"placement: f.yaml: line 2: inventories: {name}: No such resource")
    assert message.endswith("Nothing was written. Did you mean DISK_GB?\n")


def test_only_operators_may_apply(api):
    for role in ("agent", "scheduler"):
        api.post("/fleet/apply", {}, token="guest", roles=role, expect=403)


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + EXAMPLE.encode(),
        EXAMPLE.replace("\n", "\r\n").encode(),
        EXAMPLE.encode("utf-16"),
        f"---\nx-note: &unused [1]\n{EXAMPLE}...\n".encode(),
        EXAMPLE.replace("PCPU: 8", "PCPU: 008").replace("false", "No").encode(),
        EXAMPLE.replace("32768", "'32_768'").encode(),
    ],
    ids=["bom", "crlf", "utf-16", "markers", "spellings", "quoted"],
)
def test_files_as_people_save_them_read_alike(content):
    assert FleetFile(content).body == FleetFile(EXAMPLE.encode()).body


def test_a_name_is_text_whatever_it_looks_like():
    trees = FleetFile(b"trees: [{name: no}, {hosts: 010}, {name: 1.10}, {name: null}]").body[
        "trees"
    ]

    assert [each.get("name") or each["hosts"] for each in trees] == ["no", "010", "1.10", "null"]


BOMB = "x-0: &a0 [x]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1}, ' * 10}]\n" for n in range(1, 30))
UNREADABLE = {
    "line 3: duplicate key name, first given on line 2": "trees:\n- name: a\n  name: b",
    "indent with spaces": "trees:\n\t- name: a",
    "no-break space": "pools:\n  p:\n    hosts:\N{NO-BREAK SPACE}a\n    reserved_cpus: 0",
    "line 3: traits has no value": "trees:\n- name: a\n  traits:",
    "line 2: VCPU must be a plain number, not '8G'": "trees:\n- inventories: {VCPU: 8G}",
    "line 1: the tag !include": "trees: !include other.yaml",
    "line 1: no complete anchor &a": "trees: &a [*a]",
    "line 8: with its aliases written out": BOMB,
    "nested more than": "[" * 300,
    "it is empty": "# nothing\n",
}


@pytest.mark.parametrize(("why", "text"), UNREADABLE.items(), ids=list(UNREADABLE))
def test_an_unreadable_file_is_refused_with_its_cause(why, text):
    with pytest.raises(Invalid, match=re.escape(why)):
        FleetFile(text.encode())


def test_a_name_survives_an_ascii_locale(fleet, gateway, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    Path("f.yaml").write_text("trees: [{name: hôte}]")

    applied = commands.run(tmp_path, commands.BIN / "placement", "apply", "f.yaml")
    exported = commands.run(tmp_path, commands.BIN / "placement", "export")

    assert (applied.returncode, applied.stdout.splitlines()[0]) == (0, r"+ provider h\xf4te")
    assert "name: hôte" in exported.stdout


def test_a_huge_file_is_refused_unread():
    with pytest.raises(Invalid, match="limit of 32 MiB"):
        FleetFile(b"[" * (nodes.MAX_BYTES + 1))


def test_the_example_in_the_docs_applies(fleet):
    page = (ROOT / "docs/fleet-files.md").read_text()

    output = fleet.apply(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])

    assert output.endswith("Created 17 and changed 0.\n")
