"""`placement topology`, the map in fleet files, and the commands that take a domain."""

import io
from pathlib import Path

import pytest

from placement.client import Client, shapes
from tests.support.calls.api import uuid_of
from tests.support.reference.shaped import shaped

SHEET = "host,block,rack\nn[1-2],b1,r1\nn3,b1,r2\nn4,b2,r1\nn9,b2,r2\n"
MAP = {
    "levels": ["block", "rack"],
    "domains": [
        {"path": ["b1", "r1"], "hosts": "n[1-2]"},
        {"path": ["b1", "r2"], "hosts": "n3"},
        {"path": ["b2", "r1"], "hosts": "n4"},
        {"path": ["b2", "r2"], "hosts": "n9"},
    ],
}
NO_MAP = {"levels": [], "domains": []}


@pytest.fixture(autouse=True)
def _in_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hosts(api):
    for number in range(1, 6):
        api.provider(f"n{number}", VCPU=4)
    api.provider("n1:numa0", "n1")


@pytest.fixture
def racks(hosts, client):
    client.set_topology(MAP)


@pytest.fixture
def column(run):
    return lambda line, name: run(line, "-f", "value", "-c", name).split()


def test_a_map_from_its_dry_run_to_its_deletion(hosts, attempt, run, client, monkeypatch):
    Path("racks.csv").write_text(SHEET)

    tried = attempt("topology set racks.csv --dry-run")
    assert tried.out.endswith("Would store 5 hosts in block (2) > rack (4). Nothing was written.\n")
    assert client.get_topology() == NO_MAP

    stored = attempt("topology set racks.csv")
    assert stored.out == "+ topology\nStored 5 hosts in block (2) > rack (4).\n"
    assert stored.err.splitlines() == [
        "placement: No host has these names yet: n9.",
        "placement: These hosts are in no domain: n5.",
    ]
    assert client.get_topology() == MAP
    assert attempt("topology set racks.csv").out.startswith("Nothing to change.")

    moved = SHEET.replace("n3,b1,r2", "n3,b1,r1").encode()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(moved)))
    assert "    hosts moved: n3 (b1/r2 -> b1/r1)\n" in attempt("topology set -").out

    run("topology delete")
    assert client.get_topology() == NO_MAP
    assert "The fleet has no topology" in attempt("topology show").err


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("topology set", SHEET + "n1,b2,r2", "line 6: n1 is in b2/r2 here"),
        ("topology set", SHEET + "n7,b2,a/b", "line 6: path: 'a/b' has a /"),
        ("topology set --levels a,a", "BlockName=b Nodes=n\nBlockSizes=1,2", "levels: a is given"),
        ("topology set", "levels: [a]\ndomains:\n- {path: [x, y], hosts: n}", "line 3: path: x/y"),
        ("apply", "pools: {}\ntopology:\n", "line 2: levels: "),
        (
            "apply",
            "topology:\n levels: [a]\n domains:\n - {path: [x], hosts: n}\n"
            " - path: [y]\n   hosts: n",
            "line 6: hosts: n is in both x and y",
        ),
    ],
)
def test_a_refusal_names_the_file_and_keeps_the_map(racks, attempt, client, command, text, message):
    Path("file").write_text(text)

    result = attempt(command, "file")

    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("placement: file: ")
    assert message in result.err
    assert client.get_topology() == MAP


def test_show_draws_the_room_of_each_domain(racks, api, run, data, client):
    api.claim("job", {"n1": {"VCPU": 4}})
    api.set_enabled("n3", False)

    assert run("topology show").splitlines() == [
        "b1  (block, 3 hosts)",
        "│  VCPU ███░░░░░░░ 8 free of 12, 4 available",
        "├─ b1/r1  (rack, 2 hosts: n[1-2])",
        "│     VCPU █████░░░░░ 4 free of 8",
        "└─ b1/r2  (rack, 1 host: n3)",
        "      VCPU ░░░░░░░░░░ 4 free of 4, 0 available",
        "b2  (block, 1 host, 1 unknown)",
        "│  VCPU ░░░░░░░░░░ 4 free of 4",
        "├─ b2/r1  (rack, 1 host: n4)",
        "│     VCPU ░░░░░░░░░░ 4 free of 4",
        "└─ b2/r2  (rack, 0 hosts, 1 unknown: n9)",
        "In no domain: 1 host",
    ]
    assert run("topology show b2/r1 --class disk_gb") == "b2/r1  (rack, 1 host: n4)\n"
    assert run("topology show b1 -f value -c domain -c free -c hosts").splitlines() == [
        "b1 8 n[1-2],n3",
        "b1/r1 4 n[1-2]",
        "b1/r2 4 n3",
    ]
    assert data("topology show")[-1]["resource_class"] is None
    first, *_ = shaped(client.topology_usage(), shapes.TopologyUsage)["domains"]
    shaped(shaped(first, shapes.DomainUsage)["resources"]["VCPU"], shapes.Room)


def test_an_export_carries_the_map_whatever_its_names(hosts, run, client):
    Path("without.yaml").write_text(run("export"))
    paths = [["a, b]", "010"], ["no", "=1+1"], ["Süd #1", "~"]]
    domains = [{"path": path, "hosts": f"n[{n},1{n}]"} for n, path in enumerate(paths)]
    odd = client.set_topology({"levels": ["x: y", "null"], "domains": domains})
    Path("with.yaml").write_text(run("export"))

    assert run("apply with.yaml") == run("apply without.yaml --prune") == "Nothing to change.\n"
    client.delete_topology()
    assert run("apply with.yaml") == "+ topology\nCreated 1 and changed 0.\n"
    assert client.get_topology() == odd


@pytest.mark.parametrize(
    "line",
    [
        "host list",
        "tree",
        "provider list",
        "provider show n1",
        "schedule --resources VCPU=1 --host n1",
        "reservation create --resources VCPU=1 --host n1 --for 1h --dry-run",
    ],
)
def test_rows_end_in_a_domain_only_if_there_is_one(hosts, run, client, line):
    before = run(line, "-f", "csv").splitlines()[0]
    assert "domain" not in before
    assert run(line, "-f", "csv", "-c", "domain").startswith('"domain"\n')

    client.set_topology(MAP)

    header, first, *_ = run(line, "-f", "csv").splitlines()
    assert header == f'{before},"domain"'
    assert first.endswith(',"b1/r1"')


def test_listings_keep_to_a_domain(racks, api, run, data, column):
    for host in ("n1", "n3", "n4"):
        api.claim(f"on {host}", {host: {"VCPU": 1}})

    assert column("host list --domain b1", "name") == ["n1", "n2", "n3"]
    assert column("tree 'n[2-4]' --domain b1", "name") == ["n2", "n3"]
    assert run("tree --domain b2").startswith("n4  (unmonitored, domain b2/r1)\n")
    assert column("provider list --domain b1/r1", "name") == ["n1", "n1:numa0", "n2"]
    assert column("inventory list --domain b2", "provider") == ["n4"]
    assert sorted(column("consumer list --domain b1", "hosts")) == ["n1", "n3"]
    assert [(e["capacity"], e["used"]) for e in data("usage --domain b1")] == [(12, 2)]

    run("consumer release", uuid_of("on n1"), uuid_of("on n4"))
    assert column("history --domain b2", "host") == ["n4"]
    assert column("usage --since 1h --domain b1", "resource_class") == ["VCPU"]
    assert data("usage --since 1h --domain b2/r2") == []


def test_changes_reach_the_hosts_of_a_domain(racks, attempt, run, data, column):
    aggregate = uuid_of("aggregate")
    run("host disable n4 --reason fan")
    run("host disable --domain b1 --reason power")
    run("host enable --domain b1/r1")
    run("trait set CUSTOM_COLD --domain b1")
    run("trait delete CUSTOM_COLD --domain b1/r2")
    run(f"aggregate set {aggregate} --domain b1")
    run(f"aggregate delete {aggregate} --domain b1/r1")
    run("inventory set disk_gb --domain b1 --total 9")
    run("inventory delete --domain b1/r1 DISK_GB")
    run("pool set cold --domain b2")

    assert data("pool show cold")["hosts"] == "n4,n9"
    assert column("inventory list --class DISK_GB", "provider") == ["n3"]
    assert column("trait list --domain b1/r1", "name") == ["CUSTOM_COLD"]
    assert column("aggregate list --domain b1", "uuid") == [aggregate]
    assert column("trait list --domain b2", "name") == []
    assert column("host list --state disabled", "name") == ["n3", "n4"]
    assert data("trait show CUSTOM_COLD")["providers"] == ["n1", "n2"]
    assert data(f"aggregate show {aggregate}")["providers"] == ["n3"]
    assert column("host retire --domain b1/r1", "host") == ["n1", "n2"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("host disable", 2, "give either names or --domain"),
        ("host disable n1 --domain b1", 2, "give either names or --domain"),
        ("inventory set n1 --total 1", 2, "required: CLASS"),
        ("inventory delete n1 VCPU --domain b1", 2, "give either names or --domain"),
        ("pool set p --domain r1", 1, "Write its path from the top"),
        ("pool set p --domain b1 --add-hosts n5", 2, "--domain cannot go with --add-hosts"),
        ("host disable --domain ''", 1, "domain"),
        ("host enable --domain b2/r2", 1, "No host of domain b2/r2 exists yet."),
        ("host list --domain b1/rr1", 1, "Did you mean b1/r1?"),
        ("maintenance create m --hosts n1 --domain b1", 2, "not allowed with"),
        ("schedule --resources VCPU=1 --slice rack:8", 2, "such as 8:rack"),
        ("explain resources=VCPU:1 --within rack", 1, "Give either a QUERY"),
    ],
)
def test_a_bad_domain_changes_nothing(racks, attempt, column, line, status, message):
    result = attempt(line)

    assert (result.status, message in result.err) == (status, True), result.err
    assert column("host list --state disabled", "name") == []


def test_a_window_of_a_domain(racks, run, data):
    assert "\nDomain: b1\nHosts: " in run("maintenance create power --domain b1")
    assert [(e["domain"], e["host_count"]) for e in data("maintenance list")] == [("b1", 3)]


@pytest.mark.parametrize(
    "command",
    ["schedule --claim 2", "schedule --count", "explain", "reservation create --for 1h --copies 2"],
)
def test_the_options_for_domains_reach_the_request(racks, attempt, monkeypatch, command):
    bodies, send = [], Client.request

    def recording(self, method, path, body=None, **options):
        bodies.append(body)
        return send(self, method, path, body, **options)

    monkeypatch.setattr(Client, "request", recording)

    attempt(
        f"{command} --resources VCPU=1,DISK_GB=1 --same-parent vcpu, disk_gb "
        "--domain b1 --within block --apart rack --slice 1:rack"
    )

    [body] = filter(None, bodies)
    assert body["groups"]["app"]["same_parent"] == ["VCPU", "DISK_GB"]
    assert (body["domain"], body["within"], body["apart"]) == ("b1", "block", "rack")
    assert body["slice"] == {"size": 1, "within": "rack"}


def test_explain_judges_a_gang_as_a_claim_would(racks, attempt):
    explain = "explain --resources VCPU=4 --claim 3"

    assert "the roomiest rack, b1/r1, holds 2 of the 3" in attempt(f"{explain} --within rack").out
    assert "The best host is n1." in attempt(f"{explain} --within block").out
    assert "fit, each in another block" in attempt(f"{explain} --apart block").out
    assert "does not divide the 3" in attempt(f"{explain} --slice 2:rack").err


def test_explain_does_not_promise_part_of_a_slice_to_a_gang(racks, run):
    run("schedule --resources VCPU=1 --claim 2 --slice 2:rack --name a --name b")

    assert "only to complete its slices" in run("explain --resources VCPU=1 --claim 3 --gang a")


def test_reservations_are_listed_by_domain(racks, run, column):
    for domain in "b1", "b2":
        run(f"reservation create --resources VCPU=1 --for 1h --domain {domain} --project {domain}")

    assert column("reservation list --domain b2/r1", "project_id") == ["b2"]
