"""`placement maintenance`, and the other commands that name a window."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.calls.api import uuid_of
from tests.support.calls.reservations import Diary
from tests.support.processes.zones import in_berlin  # noqa: F401

pytestmark = pytest.mark.usefixtures("hosts", "in_berlin")

WINDOW = "--start '2100-01-05 09:00' --for 8h"
SPAN = "from 2100-01-05 09:00+01:00 until 2100-01-05 17:00+01:00"


@pytest.fixture
def hosts(api):
    for name in ("node1", "node2", "node3"):
        api.provider(name, VCPU=32)
    api.provider("node1:numa0", "node1")


def test_a_window_from_its_creation_to_its_deletion(run, data):
    made = run(f"maintenance create bios --hosts 'node[1-2]' --hosts node3 {WINDOW} --reason 1.2")

    assert made.splitlines() == [
        f"Maintenance bios (pending) {SPAN}",
        "Reason: 1.2",
        "Hosts: node[1-2],node3 (3)",
        "Consumers on these hosts: none",
        "Reservations at risk: none",
    ]
    assert run("maintenance show bios") == made
    assert "| 2100-01-05 17:00+01:00 | pending |" in run("maintenance list")
    assert [each["end"] for each in data("maintenance list")] == ["2100-01-05T16:00:00Z"]
    run("maintenance delete bios")
    assert data("maintenance list") == []


def test_a_window_starts_now_and_has_no_end_unless_it_is_given_one(data):
    endless = data("maintenance create fan --hosts node1")
    before = datetime.now(UTC).replace(microsecond=0)
    short = data("maintenance create fuse --hosts node2 --for 2h")

    assert (endless["state"], endless["end"], short["state"]) == ("active", None, "active")
    assert before <= datetime.fromisoformat(short["end"]) - timedelta(hours=2) <= datetime.now(UTC)


def test_create_says_who_is_there_and_which_reservations_are_at_risk(api, database, run):
    diary = Diary(api, database)
    api.claim("guest", {"node1": {"VCPU": 1}}, project="web\x1b[2J")
    diary.book("soon", {"VCPU": 1}, 0, 2, hosts=["node2"])
    diary.claim("soon", "job")
    diary.book("later", {"VCPU": 1}, 3, 4, hosts=["node1"], copies=2)

    lines = run("maintenance create fans --hosts 'node[1-2]' --start", diary.at(2)).splitlines()

    _, _, consumers, guest, job, reservations, later = lines
    assert consumers == "Consumers on these hosts: 2, of which 1 will have ended by its start"
    assert guest == rf"  {uuid_of('guest')} of web\x1b[2J/user on node1, no firm end"
    assert job.startswith(f"  {uuid_of('job')} of project/user on node2, ends 20")
    assert job.endswith(", in time")
    assert reservations == "Reservations at risk: 1"
    assert later.startswith(f"  {uuid_of('later')} of project/user, 2 copies from 20")


def test_a_long_list_is_cut_with_a_count(run, data):
    run("schedule --resources VCPU=1 --host node1 --claim 23")

    lines = run("maintenance create fan --hosts node1").splitlines()

    assert (lines[2], lines[23]) == ("Consumers on these hosts: 23", "  and 3 more")
    assert len(data("maintenance show fan")["consumers"]) == 23


def test_a_dry_run_stores_nothing(attempt, data):
    result = attempt(f"maintenance create bios --hosts node1 {WINDOW} --dry-run")

    assert (result.status, SPAN in result.out, "dry run" in result.err) == (0, True, True)
    assert data("maintenance list") == []


def test_create_replaces_a_window_only_if_it_is_told_to(attempt, run, data):
    run(f"maintenance create bios --hosts node1 {WINDOW}")

    refused = attempt(f"maintenance create bios --hosts node2 {WINDOW}")

    assert (refused.status, "--replace" in refused.err) == (1, True)
    assert data("maintenance show bios")["hosts"] == "node1"
    assert data(f"maintenance create bios --hosts node2 {WINDOW} --replace")["hosts"] == "node2"


def test_create_survives_the_loss_of_its_answer(gateway, data):
    gateway.losses.append("PUT")

    assert data("maintenance create fan --hosts node1 --for 1h")["state"] == "active"
    assert gateway.losses == []


REFUSALS = {
    "create a --hosts node1,nod2": (1, "No host is named nod2. Did you mean node2?"),
    "create a --hosts node1:numa0": (1, "No host is named node1:numa0"),
    "create a --hosts 'node[1-'": (1, "is not a host list"),
    "create a --hosts node1 --start 2100-01-05 --end '2100-01-04 9:00'": (1, "not after the start"),
    "create a --hosts node1 --end '2h ago'": (1, "is in the past"),
    "create a --hosts node1 --start soon": (1, "--start: 'soon' is neither"),
    "create a --hosts node1 --for 999999999w": (1, "far too long"),
    "create a --hosts node1 --for 8": (2, "not a duration"),
    "create a --hosts node1 --for 8h --end +9h": (2, "not allowed with"),
    "create 'a b' --hosts node1": (1, "name: Must be"),
    "create a": (2, "--hosts"),
    "show firmwar": (1, "Did you mean firmware?"),
    "delete firmwar": (1, "Did you mean firmware?"),
    "del firmware": (2, "needs its full name"),
}


@pytest.mark.parametrize("line", REFUSALS)
def test_a_mistake_is_named_and_changes_nothing(client, attempt, line):
    client.set_maintenance("firmware", {"hosts": "node3"})

    result = attempt(f"maintenance {line}")

    status, words = REFUSALS[line]
    assert (result.status, result.out) == (status, "")
    assert words in result.err
    assert [each["name"] for each in client.list_maintenance()] == ["firmware"]


def test_tree_and_host_list_name_the_window(run):
    start = "--start '2020-01-05 09:00'"
    run(f"maintenance create fan --hosts node1,node3 {start} --reason", "hot\x1b")
    run(f"maintenance create bios --hosts node2 {WINDOW}")
    run("host disable node3 --reason PSU")

    fan = r"maintenance fan from 2020-01-05 09:00+01:00 until it is deleted: hot\x1b"
    assert [line for line in run("tree").splitlines() if "node" in line] == [
        f"node1  ({fan})",
        "└─ node1:numa0  (withheld)",
        f"node2  (unmonitored, maintenance bios {SPAN})",
        f"node3  (disabled: PSU, {fan})",
    ]
    assert run("host list -f value -c effective_state -c maintenance").splitlines() == [
        *("maintenance fan", "unmonitored bios", "disabled fan")
    ]
    assert run("host list --state maintenance -f value -c name").split() == ["node1", "node3"]
