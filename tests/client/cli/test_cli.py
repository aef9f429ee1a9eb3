"""The operators' commands, in this process, against a real server."""

import configparser
import csv
import io
import json
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from placement.service.reads import history
from tests.support.calls import outages
from tests.support.processes import commands

AGGREGATE = "5f0c1e52-8d0b-4c57-9d39-0e6f3a1b7c44"
CLAIM = "0b1f6c0e-52a4-4b7e-8f0d-3c9a7d2e6f15"
ODD_NAMES = ["<script>", "=1+1", "[red]", "a\x1b[31m\nb", "x,y"]


@pytest.fixture
def hosts(client):
    """c1 and c2, each with nodes of 4 and 2 PCPU."""
    for name in ("c1", "c2"):
        root = client.create_provider(name)["uuid"]
        for index, total in enumerate((4, 2)):
            node = client.create_provider(f"{name}:numa{index}", parent=root)["uuid"]
            client.set_inventories(node, {"PCPU": {"total": total}}, 0)
            client.set_provider_traits(node, ["HW_NUMA_ROOT"], 1)


@pytest.fixture
def claim(hosts, run):
    run(
        "schedule --resources PCPU=3 --topology-policy single-numa-node --host c1 "
        f"--consumer {CLAIM} --project lab"
    )


def test_the_tree_is_drawn(claim, run):
    run("pool set pinned --hosts c1")
    run("host disable c1:numa1 --reason 'bad DIMM'")

    assert run("tree c1").splitlines() == [
        "c1  (unmonitored, pool pinned)",
        "├─ c1:numa0",
        "│     PCPU ███████░░░ 1 free of 4",
        "│     traits: HW_NUMA_ROOT",
        "└─ c1:numa1  (disabled: bad DIMM)",
        "      PCPU ░░░░░░░░░░ 2 free of 2",
        "      traits: HW_NUMA_ROOT",
    ]
    assert run("tree --pool pinned -f value -c name -c free") == "c1 \nc1:numa0 1\nc1:numa1 2\n"


def test_usage_gives_the_largest_request_for_one_node(claim, data):
    (row,) = data("usage --class PCPU")

    assert (row["capacity"], row["used"], row["largest_on_one_node"]) == (12, 3, 4)
    assert data("class show PCPU -c free -c hosts") == {"hosts": 2, "free": 9}


def test_queries_take_and_give_names(claim, run, data):
    run("pool set second --hosts c2")
    on_c2 = [{"hosts": ["c2"], "allocations": {"c2:numa0": {"PCPU": 4}}}]

    assert data("candidates 'resources1=PCPU:4&in_tree1=c2' -c hosts -c allocations") == on_c2
    assert (
        data("candidates '?resources=PCPU:4&member_of=in:second' -c hosts -c allocations") == on_c2
    )
    assert run("explain 'resources1=PCPU:4&in_tree1=c1'").startswith("Nothing fits.\n")
    assert run("explain resources1=PCPU:5 -f csv -c fits -c ever_fits").split() == [
        '"fits","ever_fits"',
        "False,False",
    ]


def test_explain_takes_the_options_of_schedule_and_claims_nothing(hosts, run, data):
    one_node = "--topology-policy single-numa-node"

    assert run("explain --resources PCPU=5 --hosts c2") == "It fits.\nThe best host is c2.\n"
    assert "at most 4 on one NUMA node" in run(f"explain --resources PCPU=5 {one_node}")
    assert data("explain --resources PCPU=3 --claim 4 --ttl 60")["fits"]
    assert run(f"explain --resources PCPU=3 --claim 4 {one_node}").splitlines() == [
        "It does not all fit.",
        "Only 2 of the 4 consumers fit",
    ]
    assert "POST /schedule would place it on c1" in run("explain resources=PCPU:5")
    assert data("consumer list") == []


def test_schedule_counts_and_keeps_to_hosts_and_aggregates(hosts, run):
    run("pool set one --hosts c1")
    run("pool set other --hosts c2 --full-cores-only")
    run("pool set other --hosts c2")

    def count(options):
        return int(run(f"schedule --resources PCPU=3 --count -f value {options}"))

    assert count("--hosts c[1-2] --strategy tight") == 4
    assert count("--hosts c1 --unsplit PCPU") == 1
    assert count("--same-aggregate 'one, other'") == 2
    assert run("pool show other -f value -c full_cores_only") == "True\n"


def test_quotas_are_set_shown_and_deleted_by_class(claim, run, attempt):
    assert "holds 3 PCPU, which is over" in attempt("quota set lab PCPU=2 VCPU=0").err
    run("quota set lab PGPU=1,VCPU=8 PCPU=5")
    run("quota delete lab PGPU")

    assert run("quota show lab -f value") == "lab PCPU 5 3 2\nlab VCPU 8 0 8\n"
    assert "within the quota of project lab" in run("explain --resources PCPU=3 --project lab")
    assert "and 6 more are wanted" in run("explain --resources PCPU=1 --project lab --claim 6")
    run("quota delete lab")
    assert run("quota list -f value") == ""


@pytest.fixture
def borrower(claim, client):
    """A preemptible claim of 2 PCPU, beside the project's ordinary one of 3."""
    consumer = {"uuid": "00000000-0000-4000-8000-0000000000b0", "project_id": "lab", "user_id": "u"}
    request = {"groups": {"job": {"resources": {"PCPU": 2}}}, "consumers": [consumer]}
    client.schedule(request | {"preemptible": True, "ttl": 600})
    return consumer["uuid"]


def test_borrows_are_set_shown_and_deleted_by_class(borrower, client, run, attempt, data):
    assert "has borrowed 2 PCPU, which is over" in attempt("quota set lab --borrow PCPU=1").err
    assert data("quota show lab -c limit -c borrowed") == [{"limit": None, "borrowed": 2}]
    run("quota set lab PCPU=4 --borrow PCPU=6,VCPU=1 --borrow PGPU=0")
    assert run("quota list -f value").splitlines()[0] == "lab PCPU 4 3 1 6 2"

    run("quota delete lab --borrow PCPU,VCPU")

    rows = data("quota show lab")
    assert [(each["used"], each["borrow"]) for each in rows] == [(5, None), (None, 0)]
    assert "has no borrow on PCPU" in attempt("quota delete lab --borrow PCPU").err
    assert "has no limit on PGPU" in attempt("quota delete lab PGPU").err
    assert "Give a limit" in attempt("quota set lab").err
    assert client.set_quota("lab", {}, borrow={"PCPU": 3})["limits"] == {}


def test_history_and_usage_tell_preemptible_claims_once_there_are_any(borrower, run, data):
    run(f"consumer release {CLAIM}")
    assert "preemptible" not in run("history")
    run(f"consumer release {borrower}")

    assert [each["preemptible"] for each in data("history")] == [False, True]
    (row,) = data("usage --since 1d")
    assert 0 < row["preemptible_hours"] < row["unit_hours"]


def test_history_and_usage_say_who_used_what(claim, run, data):
    run(f"consumer release {CLAIM}")

    assert data("history --since 1h --host c1 -c project_id -c resources -c ended_by") == [
        {"project_id": "lab", "resources": {"PCPU": 3}, "ended_by": "release"}
    ]
    assert data("history --until 2020-01-01") == data("usage --since 1d --project other") == []
    (row,) = csv.DictReader(run("usage --since 30d --by project -f csv").splitlines())
    assert (row["project_id"], row["resource_class"]) == ("lab", "PCPU")
    assert 0 < float(row["unit_hours"]) < 1


@pytest.mark.parametrize(
    ("command", "words"), [("usage", "sums are lower bounds"), ("history", "list is incomplete")]
)
def test_a_period_that_the_history_no_longer_covers_is_named(
    attempt, run, monkeypatch, command, words
):
    monkeypatch.setattr(history, "_MOST_DAYS", 0)  # so that all before now is forgotten

    past = attempt(f"{command} --since 7d")

    assert past.status == 0
    assert f"{words}: claims that ended before 20" in past.err
    run(f"{command} --since +1h")


def test_a_tenants_commands_take_the_project_from_the_token(hosts, run, data, gateway, monkeypatch):
    run("quota set lab PCPU=9")
    gateway.roles = "tenant"
    monkeypatch.setenv("PLACEMENT_TOKEN", "ann:lab")

    (placed,) = data("schedule --resources PCPU=2 --host c2 --claim")

    assert data(f"consumer show {placed['consumer']} -c project_id") == {"project_id": "lab"}
    assert run("quota show -f value -c used") == "2\n"


@pytest.mark.parametrize(
    ("options", "first_words", "last_words"),
    [
        ("PCPU=7 --wait", "Waiting cannot help", "Nothing fits"),
        ("PCPU=9 --project lab --wait", "Waiting cannot help", "The quota of"),
        ("PCPU=7 --project lab --wait", "Waiting cannot help", "The quota of"),
        ("PCPU=6 --project lab --wait 0.2s", "Waiting. The quota of", "time to wait is over"),
        ("PCPU=6 --host c1 --wait 0.2", "Waiting. Nothing fits", "time to wait is over"),
    ],
)
def test_waiting_ends_with_its_time_or_at_once(
    claim, run, attempt, options, first_words, last_words
):
    run("quota set lab PCPU=8")

    result = attempt(f"schedule --claim --resources {options}")

    assert result.status == 1
    assert result.err.startswith(f"placement: {first_words}") and last_words in result.err


def test_only_a_claim_fails_when_nothing_fits(hosts, attempt, data):
    dry, real = (attempt(f"schedule --resources PCPU=7 {more}") for more in ("", "--claim"))

    assert (dry.status, real.status) == (0, 1)
    assert "Hosts left" in dry.err and "Hosts left" in real.err
    assert data("consumer list") == []


def test_groups_are_claimed_shown_and_released(hosts, run, data):
    groups = "--group a --resources PCPU=4 --group b --resources PCPU=2"
    placed = data(f"schedule {groups} --topology-policy single-numa-node --claim 2 --ttl 60")
    first, second = sorted(placed, key=lambda each: each["host"])

    assert first["numa_nodes"] == {"a": ["c1:numa0"], "b": ["c1:numa1"]}
    assert data(f"consumer show {first['consumer']} -c allocations -c ttl") == {
        "ttl": 60,
        "allocations": {"c1:numa0": {"PCPU": 4}, "c1:numa1": {"PCPU": 2}},
    }
    run(f"consumer release {first['consumer']}")
    assert data("consumer list --host c[1-2] -c uuid -c resources") == [
        {"uuid": second["consumer"], "resources": {"PCPU": 6}}
    ]


def test_providers_are_created_moved_and_deleted(run, data):
    run("provider set n[1-3]")
    run("provider set n[2-3] --parent n1")
    run("provider set n3 --root --name alone")
    uuid = data("provider show n2")["uuid"]

    assert data(f"provider show {uuid.upper()} -c parent") == {"parent": "n1"}
    run(f"provider delete n1 {uuid}")
    assert data("provider list -c name -c parent") == [{"name": "alone", "parent": None}]


def test_an_inventory_keeps_the_fields_that_are_not_given(hosts, run, data):
    run("class set CUSTOM_SEAT")
    run("inventory set c[1-2] CUSTOM_SEAT --total 10 --reserved 2")
    run("inventory set c1 CUSTOM_SEAT --allocation-ratio 1.5")

    assert data("inventory show c1 CUSTOM_SEAT -c capacity") == {"capacity": 12}
    run("inventory delete c1 CUSTOM_SEAT")
    assert run("inventory list --class CUSTOM_SEAT -f value -c provider -c free") == "c2 8\n"
    run("inventory delete c2 CUSTOM_SEAT")
    run("class delete CUSTOM_SEAT")
    assert "CUSTOM_SEAT" not in run("class list -f value")


def test_traits_come_and_go_with_a_history(hosts, run, data):
    run("trait set CUSTOM_GOLD --provider c[1-2]:numa0")
    run("trait delete CUSTOM_GOLD --provider c1:numa0")

    assert data("trait show CUSTOM_GOLD")["providers"] == ["c2:numa0"]
    assert run("trait list --provider c2:numa0 -f value") == "CUSTOM_GOLD\nHW_NUMA_ROOT\n"
    assert {"added": [], "removed": ["CUSTOM_GOLD"]} in data(
        "trait history c1:numa0 -c added -c removed"
    )


def test_aggregates_are_joined_and_left(hosts, run, data):
    run(f"aggregate set {AGGREGATE} c[1-2] c1:numa0")
    run(f"aggregate delete {AGGREGATE} c2")

    assert data(f"aggregate show {AGGREGATE}")["providers"] == ["c1", "c1:numa0"]
    assert data("aggregate list") == [{"uuid": AGGREGATE, "pool": None, "members": 2}]
    run(f"aggregate delete {AGGREGATE}")
    assert data("aggregate list") == []


def test_a_pool_keeps_the_settings_that_are_not_given(attempt, run, data):
    run("pool set p --hosts c[1-2] --cpu-manager-policy static --reserved-cpus 0")
    run("pool set p --memory-manager-policy Static --reserved-memory 1Gi, 0 --topology-scope pod")
    run("pool set p --topology-policy restricted --reserved-cpus ''")

    pool = data("pool show p")
    assert (pool["reserved_memory"], pool["topology_scope"]) == (["1Gi", "0"], "pod")
    assert (pool["hosts"], pool["cpu_manager_policy"]) == ("c[1-2]", "static")
    assert (pool["topology_policy"], pool["reserved_cpus"]) == ("restricted", None)
    assert "pool set p --hosts" in attempt("aggregate delete p").err
    run("pool delete p")
    assert data("pool list") == []


def test_hosts_are_disabled_and_enabled(hosts, run):
    run("host disable c[1-2]")
    run("host enable c2")

    assert run("provider list -f value -c state").split() == [
        *("disabled", "withheld", "withheld"),
        *["unmonitored"] * 3,
    ]


def test_a_live_claim_stops_every_retirement_unless_forced(claim, attempt, data):
    refused = attempt("host retire c2 c1")

    assert refused.status == 1
    assert f"{CLAIM}: JOB of project lab, on c1" in refused.err
    assert data("host retire c[1-2] --force") == [
        {"host": "c1", "providers": 3, "released": [CLAIM]},
        {"host": "c2", "providers": 3, "released": []},
    ]
    assert data("tree") == []


def test_claims_on_a_sharing_provider_count_as_its_own(hosts, attempt, run):
    run("provider set disk")
    run("inventory set disk DISK_GB --total 9")
    run("trait set MISC_SHARES_VIA_AGGREGATE --provider disk")
    run(f"aggregate set {AGGREGATE} c1 disk")
    run(f"schedule --resources PCPU=1,DISK_GB=1 --consumer {CLAIM}")

    assert run("consumer list --host disk -f value -c uuid") == f"{CLAIM}\n"
    assert "Nothing was retired" in attempt("host retire c2 disk").err


MISTAKES = {
    "tree nobody": (1, "No provider has the name or uuid nobody."),
    "tree --pool nobody": (1, "nobody"),
    "host disable c[1-3]": (1, "name or uuid c3."),
    "host disable c[2-1]": (1, "not a host list"),
    "host retire c1:numa0": (1, "Only a whole host"),
    "provider delete c1": (1, "HTTP 409"),
    "inventory set c1 VCPU --reserved 1": (1, "Give --total"),
    "inventory set c1 VCPU --total many": (2, "'many' is not an amount"),
    "trait set GOLD --provider c1": (1, "starts with CUSTOM_"),
    "schedule --resources PCPU=1 --wait": (1, "--wait goes with --claim"),
    "schedule --resources PCPU=1 --claim --wait soon": (2, "not a duration"),
    "quota set lab PCPU=-1": (2, "0 or more"),
    "quota set lab PCPU=1 PCPU=2": (1, "names PCPU twice"),
    "quota set lab CUSTOM_NONE=1": (1, "No such resource class"),
    "usage --since 30": (1, "neither a duration"),
    "usage --since 1d --class PCPUS": (1, "PCPUS"),
    "usage --by project": (1, "go with --since"),
    "usage --since 1d --until 2d": (1, "before since"),
    "explain": (1, "Give either a QUERY"),
    "explain resources=PCPU:1 --pool pinned": (1, "Give either a QUERY"),
    "schedule --resources PCPU=1 --count --claim": (2, "not allowed with"),
    "explain resources=PCPU": (1, "HTTP 400"),
    "schedule --resources PCPU=1 --claim -c nothing": (1, "There is no column nothing"),
    "schedule --resources PCPU=1,PCPU=2": (1, "PCPU twice"),
    "pool set p": (1, "needs --hosts"),
}


def test_a_mistake_gets_one_line_and_changes_nothing(hosts, attempt, client):
    before = list(client.trees())

    for line, (status, words) in MISTAKES.items():
        result = attempt(line)
        assert (result.status, result.out, result.err.count("\n")) == (status, "", 1), line
        assert words in result.err, line
    assert list(client.trees()) == before


def test_odd_names_stay_text_for_people_and_exact_for_programs(client, run, data):
    for name in ODD_NAMES:
        client.create_provider(name)
    shown = {"<script>", "=1+1", "[red]", r"a\x1b[31m\nb", "x,y"}

    assert {line.partition("  ")[0] for line in run("tree").splitlines()} == shown
    assert {row.strip("| ") for row in run("provider list -c name").splitlines()[3:-1]} == shown
    sheet = csv.reader(io.StringIO(run("provider list -c name -f csv")))
    assert {name for (name,) in sheet} == shown - {"=1+1"} | {"name", "'=1+1"}
    assert {row["name"] for row in yaml.safe_load(run("tree -f yaml"))} == set(ODD_NAMES)
    assert [row["name"] for row in data("tree", *ODD_NAMES)] == ODD_NAMES


def test_reads_make_no_call_for_each_provider(client, gateway, run):
    run("provider set n[1-30]")
    run("inventory set n[1-30] VCPU --total 1")

    for line, most in {
        "tree": 1,
        "tree n[1-30]": 2,
        "inventory list": 1,
        "aggregate list": 2,
        "candidates resources=VCPU:1": 10,
    }.items():
        gateway.requests.clear()
        run(line)
        assert len(gateway.requests) <= most, line


def test_a_terminal_gets_a_progress_bar(attempt, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")

    result = attempt("provider set n[1-2]", terminal=True)

    assert (result.status, result.out) == (0, "")
    assert "Writing" in result.err


def test_each_example_parses_and_each_command_completes(app, run):
    completion = run("complete")

    for name, entry_point in app.command_manager:
        if entry_point.load().__module__.startswith(
            ("placement.cli.commands.", "placement.cli.moves.")
        ):
            parser = entry_point.load()(app, None).get_parser(name)
            example = parser.format_help().split(f"\nExample: placement {name}")[1]
            assert parser.parse_args(shlex.split(example.partition("\n")[0]))
            assert f"cmds_{name.replace(' ', '_')}=" in completion


def test_openstack_has_the_same_commands():
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[3] / "setup.cfg")
    own, plugin = (
        set(setup["options.entry_points"][group].strip().splitlines())
        for group in ("placement.commands", "openstack.placement_fleet.v1")
    )

    # openstack would take the --log of `compare` for its own --log-file.
    local = ("run ", "agent ", "kube-extender ", "serve ", "compare ")
    assert plugin == {f"placement_{line}" for line in own if not line.startswith(local)}


def test_openstack_uses_its_credentials_or_else_ours(hosts, gateway, tmp_path):
    # One process for all, since importing OpenStackClient takes over a second.
    script = """if True:
        import os, sys
        from openstackclient.shell import main
        cloud = ["--os-auth-type=admin_token", "--os-token=admin", f"--os-endpoint={sys.argv[1]}"]
        names = ["-f", "value", "-c", "name"]
        assert main([*cloud, "placement", "tree", "c1", *names]) == 0
        assert main([*cloud, "resource", "provider", "list", "--name", "c2", *names]) == 0
        os.environ.update(PLACEMENT_URL=sys.argv[1], PLACEMENT_TOKEN="admin")
        assert main(["placement", "provider", "show", "c2:numa1", *names]) == 0
        try:
            main(["placement", "host", "r", "c2"])
        except SystemExit as stop:
            print(stop.code)
        assert main(["placement", "host", "retire", "c2", "-f", "value", "-c", "host"]) == 0
    """

    result = commands.run(tmp_path, sys.executable, "-c", script, gateway.url)

    assert result.stdout.split() == [
        *("c1", "c1:numa0", "c1:numa1", "c2", "c2:numa1"),
        *("2", "c2"),
    ], result.stderr


def report_gpus(client, *buses):
    gpus = [
        {"name": f"h:gpu:0000:{bus}:00.0", "parent": "h", "inventories": {"PGPU": {"total": 1}}}
        for bus in buses
    ]
    client.report({"reporter": "r", "ttl": 600, "providers": [{"name": "h"}, *gpus]})
    return [each["name"] for each in gpus]


def test_the_holder_of_one_device_is_named(client, attempt, data):
    gpu, _ = report_gpus(client, "01", "02")
    claims = data("schedule --resources PGPU=1 --claim 2")
    (holder,) = (each["consumer"] for each in claims if gpu in each["allocations"])

    assert [each["uuid"] for each in data("consumer list --provider", gpu)] == [holder]
    assert len(data("consumer list --provider 'h:gpu:0000:[01-02]:00.0'")) == 2
    assert data("provider show", gpu)["consumers"] == {holder: {"PGPU": 1}}
    assert data("consumer show", holder)["pci_addresses"] == {"app": ["0000:01:00.0"]}
    assert "give --provider instead of --host" in attempt("consumer list --host", gpu).err


def test_a_missing_device_is_marked_beside_its_own_status(client, run, data):
    (gpu,) = report_gpus(client, "01")
    run("host disable --reason ECC", gpu)
    report_gpus(client)

    assert f"{gpu}  (missing, disabled: ECC)" in run("tree")
    assert data("provider show", gpu)["state"] == "disabled"


def test_commands_show_the_states_and_the_free_room_of_the_service(api, database, run, data):
    outages.troubled_fleet(api, database)
    outages.whole_cores_host(api)
    states = outages.effective_states() | {"cores": "unmonitored"}

    for command in ("tree", "provider list"):
        assert {each["name"]: each["state"] for each in data(command)} == states
    hosts = {each["name"]: each["effective_state"] for each in data("host list")}
    assert hosts == {name: state for name, state in states.items() if ":" not in name}
    assert [each["name"] for each in data("host list --state disabled")] == ["marked", "off-silent"]
    for command in ("tree cores", "inventory list cores", "usage --pool whole"):
        assert [each["free"] for each in data(command)] == [6]
    assert "6 free of 7" in run("tree cores")


def test_a_pool_names_the_hosts_that_it_nearly_has(client, attempt):
    client.create_provider("h1.example.org")

    result = attempt("pool set p --hosts 'h[1-2]'")

    assert (result.status, "h1.example.org (listed as h1)" in result.err) == (0, True)


def test_apply_says_what_an_agent_overrules(client, attempt, tmp_path):
    (gpu,) = report_gpus(client, "01")
    child = {"name": gpu, "inventories": {"PGPU": 2}}
    (tmp_path / "f").write_text(yaml.dump({"trees": [{"name": "h", "children": [child]}]}))

    result = attempt("apply", str(tmp_path / "f"))

    assert result.out == "Nothing to change.\n"
    assert f"{gpu} is reported by an agent. PGPU total: stays 1, and is not 2." in result.err


def test_hosts_are_listed_by_state_and_pool(hosts, api, client, run):
    api.provider("disk", traits=["MISC_SHARES_VIA_AGGREGATE"], DISK_GB=9)
    client.heartbeat(client.find_provider("c1")["uuid"], 600)
    run("pool set p --hosts c2")
    run("host disable c1")

    assert (
        run("host list -f value") == "c1  up False disabled \nc2 p unmonitored True unmonitored \n"
    )
    for options, names in {
        "--state up": "c1\n",
        "--state disabled": "c1\n",
        "--state down": "",
        "--pool p": "c2\n",
    }.items():
        assert run(f"host list {options} -f value -c name") == names


def test_what_is_out_of_service_is_free_but_not_available(hosts, run):
    run("host disable c1")

    for line in ("usage --class PCPU", "class show PCPU"):
        assert run(f"{line} -f value -c free -c available").split() == ["12", "6"]


def test_a_lease_is_renewed(hosts, run, data):
    run(f"schedule --resources PCPU=1 --consumer {CLAIM} --ttl 60")

    assert data(f"consumer renew {CLAIM} -c ttl") == [{"ttl": 60}]
    assert data(f"consumer renew {CLAIM} --ttl 2h -c ttl") == [{"ttl": 7200}]


def test_a_pool_is_changed_without_sending_back_what_was_read(run, attempt, data, gateway):
    run("pool set p --hosts c[1-3] --cpu-manager-policy static")
    gateway.requests.clear()

    run("pool set p --add-hosts c4, c5 --remove-hosts c1")
    run("pool set p --no-full-cores-only")

    assert {each.method for each in gateway.requests} == {"GET", "PATCH"}
    assert data("pool show p -c hosts -c cpu_manager_policy") == {
        "hosts": "c[2-5]",
        "cpu_manager_policy": "static",
    }
    assert attempt("pool set p --hosts c1 --add-hosts c2").status == 2


def test_consumers_and_their_gang_are_found_by_name(hosts, run, data, attempt):
    founding = "schedule --resources PCPU=1 --claim 2 --affinity different-hosts --ttl 1h"
    first, second = data(founding, "--name", "web, 1", "--name", "web-2")

    assert data("consumer show", "web, 1")["request"]["affinity"] == "different-hosts"
    run("consumer release web-2")
    (third,) = data("schedule --resources PCPU=1 --claim --name web-3 --gang", "web, 1")
    assert (third["host"], third["gang"]) == (second["host"], first["gang"])
    assert data("consumer list --name web-3 -c uuid") == [{"uuid": third["consumer"]}]
    assert data("consumer list --search B-3 -c uuid") == [{"uuid": third["consumer"]}]
    assert len(data("consumer list --gang", first["consumer"])) == 2
    assert "No consumer is named web-2" in attempt("consumer release web-3 web-2").err
    run(f"consumer release web-3 --gang {first['gang']}")
    assert data("consumer list") == []


def test_a_name_that_does_not_tell_one_consumer_is_refused(hosts, run, data, attempt):
    for _ in range(2):
        run("schedule --resources PCPU=1 --claim --name a")

    assert "2 consumers are named a" in attempt("consumer release a").err
    assert "No consumer is named a,." in attempt("consumer release a,").err
    assert "is in no gang" in attempt("schedule --resources PCPU=1 --claim --gang a").err
    assert "once for each" in attempt("schedule --resources PCPU=1 --claim 3 --name a --name b").err
    assert "--name goes with --claim" in attempt("schedule --resources PCPU=1 --name a").err
    assert len(data("consumer list")) == 2


def test_a_uuid_is_never_taken_for_a_name_nor_a_gangs_for_a_consumers(hosts, run, data, attempt):
    gang = data("schedule --resources PCPU=1 --claim 2")[0]["gang"]
    others = f"--consumer {gang},{AGGREGATE} --name {gang} --name {CLAIM}"
    run(f"schedule --resources PCPU=1 {others}")

    assert "has no allocations" in attempt(f"consumer release {CLAIM}").err
    run(f"consumer release --gang {gang}")
    assert {each["uuid"] for each in data("consumer list")} == {gang, AGGREGATE}


def test_schedule_names_the_pods_that_would_have_to_leave(hosts, run):
    pod = "schedule --host c1 --type POD --container app --resources PCPU=2 -f value -c consumer"
    first, second, _ = (run(f"{pod} --claim").strip() for _ in range(3))
    asked = "schedule --victims --hosts c[1-2] --sidecar log --resources PCPU=1 --container app"

    found = json.loads(run(f"{asked} --resources PCPU=3 -f json"))

    assert [(each["host"], each["count"]) for each in found] == [("c2", 0), ("c1", 2)]
    assert {first, second} == {*found[1]["victims"]}
