"""Maintenance windows: their routes, whom they affect, and the status of their hosts."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import sqlalchemy as sa

from placement.db import locks, tables
from placement.model.maintenance import DAYS_KEPT
from placement.service import old_maintenance
from tests.server.test_monitoring import samples
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.reservations import HOUR, Diary
from tests.support.calls.scheduling import SHARES, schedule
from tests.support.processes.commands import wait_until
from tests.support.processes.hosts import APPLICATION, GUNICORN, hosted, write_config
from tests.support.storage import databases
from tests.support.storage.racing import holding_tree, needs_row_locks, race

pytestmark = pytest.mark.usefixtures("verified")

GPU = {"PGPU": 1}
NOBODY = {
    "consumers": [],
    "consumer_count": 0,
    "ending_first_count": 0,
    "reservations": [],
    "reservation_count": 0,
}


@pytest.fixture
def diary(api, database):
    """Three hosts, each with eight GPUs on a provider beneath it."""
    for name in ("n1", "n2", "n3"):
        api.provider(name)
        api.provider(f"{name}:gpu", name, PGPU=8)
    return Diary(api, database)


@pytest.fixture
def plan(api, diary):
    """Put a window, with its times in the diary's hours."""

    def plan(name, hosts, start=None, end=None, expect=200, **fields):
        times = {"start": start, "end": end}
        body = {key: diary.at(hour) for key, hour in times.items() if hour is not None}
        return api.put(f"/maintenance/{name}", body | {"hosts": hosts} | fields, expect=expect).json

    return plan


def age(database, hours):
    """Make every maintenance window that much older."""
    own, passed = tables.maintenance.c, sa.literal(hours * HOUR * 1000, sa.BigInteger)
    earlier = {each: each - passed for each in (own.starts_at, own.ends_at)}
    database.write(sa.Connection.execute, sa.update(tables.maintenance).values(earlier))


def status(api, name):
    return api.get(f"/resource_providers/{uuid_of(name)}/status", expect=200).json


def listed(api):
    found = api.get("/maintenance", expect=200).json["maintenance"]
    return [(each["name"], each["state"]) for each in found]


def metric(api, name):
    return {key: n for key, n in samples(api.get("/metrics", expect=200).text, name).items() if n}


def test_a_window_is_created_replaced_and_deleted(api, diary, plan):
    made = plan("fans", "n[1-2,9],n3:gpu", 2, 4, reason="New fans")

    window = {
        "name": "fans",
        "start": diary.at(2),
        "end": diary.at(4),
        "reason": "New fans",
        "state": "pending",
        "hosts": "n[1-2,9],n3:gpu",
        "domain": None,
        "host_count": 4,
        "unknown_hosts": ["n3:gpu", "n9"],
    }
    assert made == api.get("/maintenance/fans", expect=200).json == window | NOBODY
    assert api.get("/maintenance", expect=200).json == {"maintenance": [window]}
    assert status(api, "n3:gpu")["maintenance"] is None

    again = plan("fans", "n[2-3]", reason="")

    assert diary.at(0) < again["start"] < diary.at(1)
    assert (again["state"], again["end"], again["reason"]) == ("active", None, None)
    assert [bool(status(api, each)["maintenance"]) for each in ("n1", "n3")] == [False, True]

    api.delete("/maintenance/fans", expect=204)

    assert listed(api) == []
    assert status(api, "n3")["effective_state"] == "unmonitored"
    for method in ("GET", "DELETE"):
        error = error_of(api.request(method, "/maintenance/fans", expect=404))
        assert error["unknown"] == {"kind": "maintenance window", "names": ["fans"]}


PAST, LATER, LATEST = "2020-01-01T00:00:00Z", "2100-01-01T00:00:00Z", "2100-01-02T00:00:00Z"
BAD = {
    "an end before the start": ({"start": LATEST, "end": LATER}, f"end: {LATER} is not after"),
    "an end at the start": ({"start": LATER, "end": LATER}, "is not after the start"),
    "an end in the past": ({"end": PAST}, f"end: {PAST} is in the past"),
    "a whole window in the past": ({"start": "2019-01-01T00:00Z", "end": PAST}, "in the past"),
    "a start before 1970": ({"start": "0001-01-02T00:00:00Z"}, "start: 0001-01-02"),
    "an end too far away": ({"end": "9999-01-01T00:00:00Z"}, "end: 9999-01-01"),
    "a time without a zone": ({"start": "2100-01-01T00:00"}, "start: Has no time zone"),
    "no host": ({"hosts": "m[1-2]"}, "hosts: No host is named m1, m2"),
    "only a part of a host": ({"hosts": "n1:gpu"}, "hosts: No host is named n1:gpu"),
    "an empty list": ({"hosts": ""}, "hosts:"),
    "a malformed list": ({"hosts": "n[1-"}, "is not a host list"),
    "a huge list": ({"hosts": "n[1-99999999999]"}, "max_hosts"),
    "a long reason": ({"reason": "x" * 256}, "reason:"),
    "an unknown field": ({"until": LATER}, "until: Unknown field"),
}


@pytest.mark.parametrize(("fields", "words"), BAD.values(), ids=list(BAD))
def test_bad_input_is_named_and_changes_nothing(api, database, plan, fields, words):
    plan("fans", "n2", 2, 4)
    before = database.read(databases.contents)

    refusal = api.put("/maintenance/fans", {"hosts": "n1"} | fields, expect=400)

    assert words in error_of(refusal)["detail"]
    assert database.read(databases.contents) == before


def test_a_name_is_like_a_pools(plan):
    assert "name: Must be 1 to 64" in plan("a%20b", "n1", expect=400)["errors"][0]["detail"]


@pytest.mark.parametrize("start", [None, 0, 2])
def test_without_replace_only_a_repeat_is_accepted(api, plan, start):
    made = plan("fans", "n1", start, 4, replace=False)

    assert plan("fans", "n1", start, 4, replace=False) == made
    for hosts, *times in (("n2", start, 4), ("n1", start, 5), ("n1", 3, 4)):
        plan("fans", hosts, *times, replace=False, expect=409)
    assert api.get("/maintenance/fans").json == made


def test_a_dry_run_gives_the_same_answer_and_stores_nothing(api, database, plan):
    api.claim("job", {"n1:gpu": GPU})
    plan("fans", "n2", 2, 4)
    before = database.read(databases.contents)

    rehearsed = plan("fans", "n1", 3, 5, dry_run=True)

    assert database.read(databases.contents) == before
    assert rehearsed["consumer_count"] == 1
    assert rehearsed == plan("fans", "n1", 3, 5)


def test_it_says_who_is_on_its_hosts_and_which_reservations_overlap(api, diary, plan):
    api.claim("ordinary", {"n1:gpu": GPU, "n2:gpu": GPU})
    api.claim("elsewhere", {"n3:gpu": GPU})
    schedule(api, GPU, ["lease"], ttl=60, hosts=["n2"])
    for name, start, end, host, copies in (
        ("before", 0, 2, "n1", 1),
        ("into", 0, 3, "n1", 1),
        ("within", 3, 4, "n2", 2),
        ("after", 4, 5, "n2", 1),
        ("away", 2, 4, "n3", 1),
        ("cancelled", 2, 4, "n2", 1),
    ):
        diary.book(name, GPU, start, end, hosts=[host], copies=copies)
    diary.cancel("cancelled")
    diary.claim("before", "in time")
    diary.claim("into", "too late")

    found = plan("fans", "n[1-2]", 2, 4)

    assert {e["uuid"]: (e["host"], e["firm_end"], e["ends_first"]) for e in found["consumers"]} == {
        uuid_of("ordinary"): ("n1", None, False),
        uuid_of("lease"): ("n2", None, False),
        uuid_of("too late"): ("n1", diary.at(3), False),
        uuid_of("in time"): ("n1", diary.at(2), True),
    }
    assert found["consumers"][-1]["ends_first"]
    assert [(e["uuid"], e["copies"], e["start"]) for e in found["reservations"]] == [
        (uuid_of("into"), 1, diary.get("into")["start"]),
        (uuid_of("within"), 2, diary.at(3)),
    ]
    counts = [found[f"{each}_count"] for each in ("consumer", "ending_first", "reservation")]
    assert counts == [4, 1, 2]


def test_a_reservation_that_is_over_is_not_at_risk_before_it_is_swept(diary, plan):
    diary.book("over", GPU, 0, 1, hosts=["n1"])
    diary.advance(2)

    assert plan("fans", "n1", -1)["reservations"] == []


def test_a_window_on_a_sharing_provider_affects_those_who_draw_on_it(api, diary, plan):
    api.provider("disk", traits=[SHARES], aggregates=["mounts"], DISK_GB=9)
    api.replace("n1", "aggregates", [uuid_of("mounts")])
    schedule(api, GPU | {"DISK_GB": 1}, ["job"])
    diary.book("booked", GPU | {"DISK_GB": 1}, 2, 3)

    found = plan("array", "disk", 1)

    assert [each["host"] for each in found["consumers"]] == ["disk"]
    assert [each["uuid"] for each in found["reservations"]] == [uuid_of("booked")]


def test_a_tenant_is_told_only_of_its_own(api, diary, plan):
    for project in ("mine", "theirs"):
        api.claim(f"{project} job", {"n1:gpu": GPU}, project=project)
        diary.book(project, GPU, 2, 3, project=project, hosts=["n1"])
    plan("fans", "n1", 1)

    answer = api.get("/maintenance/fans", token="ann:mine", roles="tenant", expect=200)

    found = answer.json
    uuids = [each["uuid"] for each in found["consumers"] + found["reservations"]]
    assert uuids == [uuid_of("mine job"), uuid_of("mine")]
    assert (found["consumer_count"], found["reservation_count"]) == (1, 1)
    assert "theirs" not in answer.text


def test_long_lists_are_cut_and_counted_in_as_many_statements(api, plan, statements, monkeypatch):
    monkeypatch.setattr("placement.service.reads.maintenance.MOST_SHOWN", 2)
    seen = []
    for hosts, names in (("n1", "a"), ("n[1-3000]", "bcd")):
        for name in names:
            api.claim(name, {"n1:gpu": GPU})
        plan("fans", hosts, 1)
        statements.clear()
        found = api.get("/maintenance/fans", expect=200).json
        seen.append((len(statements), len(found["consumers"]), found["consumer_count"]))

    assert seen == [(seen[0][0], 1, 1), (seen[0][0], 2, 4)]
    assert (found["host_count"], len(found["unknown_hosts"])) == (3000, 1000)


def test_a_host_is_withheld_just_in_its_window_and_stays_enabled(api, database, plan):
    def states():
        trees = api.get("/trees?name=n1", expect=200).json["trees"]
        root, gpu = (each["status"] for each in trees[0]["providers"])
        (summary,) = api.get("/trees/summary?name=n1", expect=200).json["trees"]
        assert [root, gpu] == [status(api, "n1"), status(api, "n1:gpu")]
        assert root["maintenance"] == gpu["maintenance"] == summary["maintenance"]
        assert summary["effective_state"] == root["effective_state"]
        assert (root["enabled"], root["withheld_by"]) == (True, gpu["withheld_by"])
        stage = root["maintenance"] and root["maintenance"]["state"]
        return root["effective_state"], gpu["effective_state"], root["withheld_by"], stage

    api.claim("job", {"n1:gpu": GPU})
    generation = api.generation("n1")
    plan("fans", "n1", 1, 2)
    assert states() == ("unmonitored", "unmonitored", None, "pending")

    age(database, 1)
    assert states() == ("maintenance", "withheld", uuid_of("n1"), "active")
    assert api.set_enabled("n1", True).json["effective_state"] == "maintenance"
    assert status(api, "n2")["maintenance"] is None

    age(database, 1)
    assert states() == ("unmonitored", "unmonitored", None, None)
    assert listed(api) == [("fans", "ended")]
    assert api.get("/maintenance/fans").json.items() >= NOBODY.items()
    assert api.generation("n1") == generation


def test_a_status_has_the_open_window_that_ends_last_or_else_the_next(api, plan):
    windows = {"long": (0, 9), "short": (-1, 1), "next": (2, 3), "last": (4, None)}
    for name, times in windows.items():
        plan(name, "n1", *times)
    assert [name for name, _ in listed(api)] == ["short", "long", "next", "last"]

    for name in windows:
        assert status(api, "n1")["maintenance"]["name"] == name
        api.delete(f"/maintenance/{name}", expect=204)


def test_a_window_goes_by_name_so_a_host_that_comes_back_is_in_it(api, plan):
    plan("fans", "n[1,4]")
    api.delete(f"/trees/{uuid_of('n1')}", expect=200)
    assert api.get("/maintenance/fans").json["unknown_hosts"] == ["n1", "n4"]

    for name in ("n1", "n4"):
        api.provider(name)
        assert status(api, name)["effective_state"] == "maintenance"


def test_the_metrics_name_each_window_and_count_no_host_in_one_as_down(api, database, plan):
    for name in ("n1", "n3"):
        api.post(f"/resource_providers/{uuid_of(name)}/heartbeat", {"ttl": 60}, expect=204)
    database.write(sa.Connection.execute, sa.update(tables.provider_states).values(alive_until=1))
    api.set_enabled("n2", False)
    plan("over", "n3", 0, 1)
    age(database, 1)
    api.put("/maintenance/fans", {"hosts": "n[1-2,9]", "start": PAST}, expect=200)
    api.put("/maintenance/bios", {"hosts": "n3", "start": LATER, "end": LATEST}, expect=200)

    states = [status(api, each)["effective_state"] for each in ("n1", "n2", "n3")]

    assert states == ["maintenance", "disabled", "down"]
    assert metric(api, "hosts") == {("", each): 1 for each in states}
    assert metric(api, "devices") == {("", "PGPU", each): 1 for each in states}
    assert metric(api, "maintenance_hosts") == {("fans", "active"): 2, ("bios", "pending"): 1}
    assert metric(api, "maintenance_start_seconds") == {
        ("fans",): 1_577_836_800,
        ("bios",): 4_102_444_800,
    }
    assert metric(api, "maintenance_end_seconds") == {("bios",): 4_102_531_200}


@pytest.mark.usefixtures("diary")
@pytest.mark.parametrize("path", ["/trees", "/trees/summary"])
def test_without_a_window_a_list_of_trees_only_looks_for_one(api, statements, path):
    statements.clear()

    api.get(path, expect=200)

    about = [str(each) for each in statements if "maintenance" in str(each)]
    assert ["maintenance_hosts" in each for each in about] == [False]


def test_a_write_changes_the_revisions_of_the_membership_and_of_its_hosts(api, database, plan):
    def revisions():
        rows = database.read(databases.contents)
        lock = dict(map(tuple, rows["named_locks"]))[locks.MEMBERSHIP]
        return [lock, *(row.tree_revision for row in rows["trees"])]

    def changed_by(write, *arguments):
        before = revisions()
        write(*arguments)
        return [old != new for old, new in zip(before, revisions(), strict=True)]

    assert changed_by(plan, "fans", "n[1-2]", 2) == [True, True, True, False]
    assert changed_by(api.delete, "/maintenance/fans") == [True, False, False, False]


@needs_row_locks
def test_a_window_waits_for_a_write_to_its_host_and_a_dry_run_does_not(api, database, plan):
    with ThreadPoolExecutor(1) as thread:
        with holding_tree(database, "n1"):
            assert plan("fans", "n1", dry_run=True)["state"] == "active"
            putting = thread.submit(plan, "fans", "n1")
            assert not wait([putting], 0.2).done
            assert listed(api) == []

        assert putting.result()["state"] == "active"


def test_of_those_who_race_to_create_a_window_one_wins(api, plan):
    def creating(host):
        return lambda: plan("fans", host, 2, replace=False, expect=None).get("hosts")

    (winner,) = filter(None, race(*map(creating, ("n1", "n2", "n3"))))

    assert api.get("/maintenance/fans").json["hosts"] == winner


def test_only_windows_that_ended_long_ago_are_forgotten(api, database, plan):
    for name, end in (("old", 1), ("older", 1), ("recent", 3)):
        plan(name, "n[1-2]", 0, end)
    age(database, DAYS_KEPT * 24 + 2)
    plan("endless", "n1", -DAYS_KEPT * 48)

    assert [old_maintenance.forget(database) for _ in range(3)] == [True, False, False]
    assert listed(api) == [("endless", "active"), ("recent", "ended")]


def test_an_idle_server_forgets_them(api, database, database_url, tmp_path, plan):
    write_config(tmp_path, database_url, "[api]\nauth_strategy = noauth2")
    plan("old", "n1", 0, 1)
    age(database, DAYS_KEPT * 24 + 2)

    with hosted([*GUNICORN, APPLICATION], tmp_path):
        wait_until(lambda: not listed(api))

    assert database.read(databases.contents)["maintenance_hosts"] == []
