"""Filters, pages and the cursor."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from placement.db.connection.transaction import Transaction
from placement.db.events import positions, recording
from placement.db.tables import event_log, events, reservations
from placement.model.events.records import Event, Kind, Subject
from placement.model.holdings.reservations import DAY_MS
from placement.model.settings import HistorySettings
from placement.service import verify
from placement.service.events import sweep
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.events import Reader
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import set_topology
from tests.support.storage.racing import needs_row_locks


def names(api, query):
    page = api.get(f"/events?{query}", expect=200).json
    return [(each["kind"].partition(".")[0], each["subject"]["name"]) for each in page["events"]]


def set_quotas(api, *projects):
    for project in projects:
        api.put(f"/quotas/{project}", {"limits": {"VCPU": 1}}, expect=200)


def record_many(connection, projects):
    for name in projects:
        state = {"limits": {}, "borrow": {}}
        recording.record(connection, Event(Kind.QUOTA_CHANGED, Subject(name), None, state))


def age(database, days):
    older = sa.update(events).values(happened_at=events.c.happened_at - days * DAY_MS)
    database.write(sa.Connection.execute, older)


def test_an_empty_log_has_a_cursor_from_which_all_follows(api):
    page = api.get("/events", expect=200).json
    set_quotas(api, "a")

    assert (page["events"], page["more"]) == ([], False)
    assert names(api, f"after={page['cursor']}") == [("quota", "a")]


@pytest.mark.parametrize("query", ["", "kind=quota,pool", "since=2020-01-01"])
def test_pages_lead_through_every_event_once(api, query):
    set_quotas(api, *"abcde")

    pages, after, more = [], "", True
    while more:
        page = api.get(f"/events?limit=2&{query}&{after}", expect=200).json
        pages.append("".join(each["subject"]["name"] for each in page["events"]))
        after, more = f"after={page['cursor']}", page["more"]

    assert pages == ["ab", "cd", "e"]


def test_each_event_has_the_cursor_that_follows_it(api):
    set_quotas(api, *"abc")

    first, *rest = api.get("/events").json["events"]

    assert api.get(f"/events?after={first['cursor']}").json["events"] == rest


def test_last_gives_the_newest_of_those_that_match(api, log):
    set_quotas(api, *"abc")

    assert names(api, "last=2") == [("quota", "b"), ("quota", "c")]
    assert names(api, "last=2&kind=traits&kind=provider.*") == [
        ("traits", "host"),
        ("provider", "slot"),
    ]
    assert names(api, "last=1&host=host") == [("inventory", "slot")]
    assert names(api, "last=0") == []


def test_since_leaves_out_what_is_older(api, database):
    set_quotas(api, "old")
    age(database, 8)
    set_quotas(api, "new")

    def since(days):
        return names(api, f"since={datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%SZ}")

    assert [since(9), since(7), since(-1)] == [
        [("quota", "old"), ("quota", "new")],
        [("quota", "new")],
        [],
    ]


def test_a_host_has_the_events_of_all_that_concerns_it_even_once_it_is_retired(api, database):
    for name in "n1", "N1", "n11", 'x","n1':
        api.provider(name, VCPU=1)
    api.provider("gpu", "n1")
    start = Reader(api).cursor
    api.set_enabled("gpu", False)
    api.put("/maintenance/both", {"hosts": "n1,n11", "start": "2100-01-01T00:00Z"}, expect=200)
    api.put("/maintenance/others", {"hosts": "N1,n11", "start": "2100-01-01T00:00Z"}, expect=200)
    set_topology(api, ["rack"], {"r1": "n1"})
    set_topology(api, ["rack"], {"r1": "n1", "r2": "n11"})
    Diary(api, database).book("r", {"VCPU": 1}, 1, 2, copies=2, hosts=['x","n1', "N1"])
    expected = [("status", "gpu"), ("maintenance", "both"), ("topology", "topology")]

    for word in "n1", uuid_of("n1"), uuid_of("n1").upper(), "gpu":
        assert names(api, f"after={start}&host={word}") == expected
    assert names(api, f"after={start}&host=N1&kind=reservation") == [("reservation", uuid_of("r"))]
    api.delete(f"/trees/{uuid_of('n1')}", expect=200)
    for word in uuid_of("n1"), "gpu", "n1":
        assert names(api, f"after={start}&host={word}")[3:] == [
            ("provider", "gpu"),
            ("provider", "n1"),
        ]
    assert names(api, "host=%25") == []


@pytest.mark.parametrize(
    "query",
    [
        *("after=7", "after=", f"after={'f' * 16}-0-0", "since=7d", "kind=host.gone", "kind="),
        *("host=", "limit=0", "limit=1001", "last=-1", "last=1001", "last=1&limit=1"),
        *("last=1&after=0-0-0", "wait=61", "wait=-1", "wait=nan", "wait=soon", "marker=1"),
    ],
)
def test_a_bad_query_is_refused_by_name(api, query):
    refusal = api.get(f"/events?{query}", expect=400)

    assert error_of(refusal)["detail"].startswith(query.partition("=")[0])


@needs_row_locks
def test_an_event_that_commits_late_is_not_passed_over_and_holds_up_nobody(api, database):
    log = Reader(api)

    with database.transaction() as slow:
        record_many(slow, ["slow"])
        Transaction.of(slow).close(slow)  # so its row has the lower id
        set_quotas(api, "quick")
        assert log.kinds() == [("quota.changed", "quick")]

    assert log.kinds() == [("quota.changed", "slow")]


@needs_row_locks
def test_a_server_that_hangs_with_the_log_holds_up_no_write_and_no_sweep(api, database):
    set_quotas(api, "a")
    log = Reader(api)

    with database.transaction() as hanging:
        hanging.execute(sa.select(event_log).with_for_update())
        set_quotas(api, "b")
        sweep.sweep(database)
        page = log.page(f"after={log.cursor}")

    assert (page["events"], page["more"]) == ([], True)
    assert log.kinds() == [("quota.changed", "b")]


def test_one_transaction_may_have_more_events_than_a_batch(api, database):
    log, projects = Reader(api), [f"p{number}" for number in range(2100)]

    database.write(record_many, projects)
    sweep.sweep(database)

    assert database.read(positions.extent).is_behind
    assert [name for _, name in log.kinds()] == projects


def test_old_events_go_and_a_cursor_from_before_them_is_gone(api, database):
    stale = Reader(api)
    set_quotas(api, "old")
    quiet = Reader(api, "kind=pool")
    age(database, 11)
    set_quotas(api, "young")

    assert not sweep.trim(database, HistorySettings(days=10))

    assert names(api, "") == [("quota", "young")]
    assert quiet.events() == []
    (error,) = stale.page(f"after={stale.cursor}", expect=410)["errors"]
    assert (error["code"], "[history] days" in error["detail"]) == ("placement.events.gone", True)


def test_the_last_changes_of_traits_stay_until_their_provider_goes(make_api, database):
    api = make_api(history_length=2)
    api.provider("host", VCPU=1)
    for trait in "AVX", "SSE", "MMX":
        api.replace("host", "traits", [f"HW_CPU_X86_{trait}"])
        age(database, 2)
    set_quotas(api, "last")
    api.get("/events", expect=200)

    sweep.trim(database, HistorySettings(days=0))

    first = api.get("/events?limit=1").json
    (second,) = api.get(f"/events?after={first['cursor']}", expect=200).json["events"]
    assert [e["after"]["traits"] for e in (*first["events"], second)] == [
        ["HW_CPU_X86_SSE"],
        ["HW_CPU_X86_MMX"],
    ]
    assert (
        len(api.get(f"/resource_providers/{uuid_of('host')}/traits/history").json["history"]) == 2
    )

    api.delete(f"/resource_providers/{uuid_of('host')}", expect=204)
    assert names(api, "") == [("traits", "host"), ("traits", "host"), ("provider", "host")]
    sweep.trim(database, HistorySettings(days=1))
    assert names(api, "") == [("provider", "host")]


def test_a_cursor_that_a_restore_has_lost_is_gone_even_once_the_log_has_grown_past_it(
    api, database
):
    set_quotas(api, "lost")
    log = Reader(api)
    for table in events, event_log:
        database.write(sa.Connection.execute, sa.delete(table))

    log.page(f"after={log.cursor}", expect=410)
    set_quotas(api, *"abc")
    assert "restore" in log.page(f"after={log.cursor}", expect=410)["errors"][0]["detail"]


@pytest.mark.parametrize(
    "damage",
    [
        sa.update(event_log).values(last_position=1),
        sa.update(events)
        .where(events.c.provider_id > 0)
        .values(provider_id=events.c.provider_id + 99),
        sa.update(reservations).values(unlogged_start=1),
    ],
    ids=["the last position", "a trait history", "a start"],
)
def test_verify_finds_and_repairs_damage(api, database, log, damage):
    Diary(api, database).book("r", {"VCPU": 1}, 1, 2)
    database.write(sa.Connection.execute, damage)

    assert len(database.write(verify.repair)) == 1
