"""Booked hours, and usage by project, user, pool and day."""

import itertools
import json
import random
from collections import defaultdict
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from placement.db.tables import consumers, copies, past_bookings, past_claims, reservations
from placement.model import clock
from placement.service.consumer_side.ledger.history import use_columns
from placement.service.reads import timesheet
from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import SHARES, schedule
from tests.support.storage import stored_databases

HOUR = 3_600_000
KEYS = {"project": "project_id", "user": "user_id", "pool": "pool", "day": "day"}
POOLS = {"h1": "red", "h2": "blue", "gone": "blue", "h3": None}


def at(text):
    return clock.to_ms(clock.parse(text, "time"))


def usage(api, query, **options):
    rows = api.get(f"/history/usage?{query}", expect=200, **options).json["usages"]
    assert not any(each.pop("preemptible_hours") for each in rows)
    return [tuple(each.values()) for each in rows]


def update(database, table, *where, **values):
    database.write(sa.Connection.execute, sa.update(table).where(*where).values(**values))


def record(
    database, table, start, end, amounts, project="project", user="user", host="h1", spot=None
):
    row = {"started_at": start, "ended_at": end, "user_id": user, "host": host}
    if table is past_claims:
        row |= {"consumer": uuid_of("past"), "ended_by": "release", "preemptible": spot}
    row |= use_columns(project, amounts, bool(spot))
    database.write(sa.Connection.execute, sa.insert(table), row)


@pytest.fixture
def fleet(api):
    for host in "h1", "h2", "h3":
        api.provider(host, aggregates=["shared"], VCPU=1000, MEMORY_MB=1000)
    api.provider("disk", None, [SHARES], ["shared"], DISK_GB=100)
    api.put("/pools/red", {"hosts": "h1"}, expect=200)
    api.put("/pools/blue", {"hosts": "h2,gone"}, expect=200)
    return api


@pytest.fixture
def booked(fleet, database):
    """Two copies of 4 VCPU on h1, whose window began three and a half hours ago."""
    diary = Diary(fleet, database)
    diary.book("talk", {"VCPU": 4}, 1, 9, copies=2, hosts=["h1"])
    diary.advance(4)
    return diary


def test_a_project_that_has_only_booked_has_a_row(fleet, database):
    record(database, past_bookings, at("2024-03-01"), at("2024-03-01T05:00"), {"VCPU": 2})

    assert fleet.get("/history/usage?since=2024-03-01T01:00").json["usages"] == [
        {"project_id": "project", "resource_class": "VCPU", "unit_hours": 0, "booked_hours": 8}
        | {"preemptible_hours": 0}
    ]


@pytest.mark.parametrize("by", ["project", "user,pool", "day"])
def test_preemptible_hours_are_told_from_others_before_and_after_a_release(fleet, database, by):
    def hours():
        query = f"since=2024-03-01&until=2024-03-01T05:00&by={by}"
        (row,) = fleet.get(f"/history/usage?{query}", expect=200).json["usages"]
        return row["unit_hours"], row["preemptible_hours"]

    schedule(fleet, {"VCPU": 2}, ["own", "other"], hosts=["h1"])
    schedule(fleet, {"VCPU": 2}, ["spot"], hosts=["h1"], preemptible=True, ttl=60)
    update(database, consumers, claimed_at=at("2024-03-01"))
    assert hours() == (30, 10)

    for name in "own", "spot":
        fleet.delete(f"/allocations/{uuid_of(name)}", expect=204)

    assert hours() == (30, 10)
    claims = fleet.get("/history/claims", expect=200).json["claims"]
    assert [each["preemptible"] for each in claims] == [False, True]


def test_an_ordinary_claim_has_the_key_of_the_rows_that_are_stored():
    rows = json.loads((stored_databases.FOLDER / "0013.json").read_text())["rows"]["past_claims"]

    keys = [use_columns(e["project_id"], json.loads(e["resources"]))["usage_key"] for e in rows]

    assert keys and keys == [each["usage_key"] for each in rows]


def test_a_booking_counts_from_its_start_until_now(fleet, booked):
    booked.book("later", {"VCPU": 1}, 6, 7, project="other")

    assert usage(fleet, f"since=2020-01-01&until={booked.at(9)}&by=project,user,pool") == [
        ("project", "user", "red", "VCPU", 0, pytest.approx(8 * 3.5, abs=0.5))
    ]
    assert usage(fleet, f"since={booked.at(2)}&until={booked.at(3)}") == [("project", "VCPU", 0, 8)]


def test_a_booking_counts_until_its_end_and_not_once_the_history_has_it(fleet, database, booked):
    booked.advance(20)
    assert usage(fleet, "since=2020-01-01") == [("project", "VCPU", 0, 8 * 8)]

    update(database, reservations, ended=True)
    assert usage(fleet, "since=2020-01-01") == []


@pytest.mark.parametrize(("kept", "hours"), [(4, 4 * 3), (1, 4 * 3 + 3 * 2)])
def test_a_copy_counts_less_its_claim_since_it_changed(fleet, database, booked, kept, hours):
    booked.claim("talk", "job")
    fleet.claim("job", {"h1": {"VCPU": kept}}, generation=1)
    update(database, copies, copies.c.consumer.is_not(None), changed_at=at(booked.at(2)))
    database.write(sa.Connection.execute, sa.delete(past_bookings))

    assert usage(fleet, f"since=2020-01-01&until={booked.at(4)}") == [("project", "VCPU", 0, hours)]


def test_a_tenant_sees_only_its_project_however_it_groups(fleet, database, booked):
    for table, project in itertools.product([past_claims, past_bookings], ["mine", "theirs"]):
        record(database, table, at("2024-03-01"), at("2024-03-01T01:00"), {"VCPU": 2}, project)
    fleet.claim("job", {"h1": {"VCPU": 1}})

    found = usage(fleet, "since=2024-01-01&by=user&by=pool", token="user:mine", roles="tenant")

    assert found == [("user", "red", "VCPU", 2, 2)]


def test_shared_disks_count_for_the_same_pool_before_and_after_a_release(fleet, database):
    fleet.claim("job", {"h2": {"VCPU": 1}, "h3": {"VCPU": 2}, "disk": {"DISK_GB": 3}})
    fleet.claim("volume", {"disk": {"DISK_GB": 4}})
    update(database, consumers, claimed_at=at("2024-03-01"))
    query = "since=2024-03-01&until=2024-03-01T01:00&by=pool"
    expected = [(None, "DISK_GB", 4, 0), (None, "VCPU", 2, 0)]
    expected += [("blue", "DISK_GB", 3, 0), ("blue", "VCPU", 1, 0)]
    assert usage(fleet, query) == expected

    for name in "job", "volume":
        fleet.delete(f"/allocations/{uuid_of(name)}", expect=204)

    assert usage(fleet, query) == expected


DAYS = {
    "clocks go forward": ("Europe/Berlin", "2024-03-30", {"03-30": 23, "03-31": 23, "04-01": 24}),
    "clocks go back": ("Europe/Berlin", "2024-10-26", {"10-26": 22, "10-27": 25, "10-28": 23}),
    "by half an hour": (
        *("Australia/Lord_Howe", "2024-04-06"),
        {"04-06": 13, "04-07": 24.5, "04-08": 24, "04-09": 8.5},
    ),
    "no midnight": (
        *("America/Sao_Paulo", "2018-11-03"),
        {"11-02": 3, "11-03": 24, "11-04": 23, "11-05": 20},
    ),
    "a day is skipped": (
        *("Pacific/Apia", "2011-12-29"),
        {"12-28": 10, "12-29": 24, "12-31": 24, "01-01": 12},
    ),
}


@pytest.mark.parametrize(("zone", "start", "hours"), DAYS.values(), ids=list(DAYS))
def test_seventy_hours_are_split_among_the_zones_days(api, database, zone, start, hours):
    record(database, past_claims, at(start), at(start) + 70 * HOUR, {"VCPU": 1})
    until = clock.iso_of_ms(at(start) + 100 * HOUR)

    found = usage(api, f"since={start}&until={until}&by=day&time_zone={zone}")

    assert [(day[5:], each) for day, _, each, _ in found] == list(hours.items())


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_every_grouping_agrees_with_counting_hour_by_hour(fleet, database, zone):
    chance, origin, spans = random.Random(zone), at("2024-03-26"), []
    since, until = origin + 30 * HOUR, origin + 200 * HOUR
    for number in range(90):
        start = origin + chance.randrange(220) * HOUR
        end = start + chance.choice([1, 2, 24, 30, 150]) * HOUR
        amounts = chance.choice([{"VCPU": 1}, {"VCPU": 2, "MEMORY_MB": 3}])
        project, user, host = (chance.choice(each) for each in ("pq", "uv", list(POOLS)))
        table, spot = chance.choice(
            [(past_claims, None), (past_claims, True), (past_bookings, None)]
        )
        if number % 3 or host == "gone":
            record(database, table, start, end, amounts, project, user, host, spot)
        else:
            fleet.claim(name := f"job{number}", {host: amounts}, project=project)
            own = consumers.c.uuid == uuid_of(name)
            update(database, consumers, own, claimed_at=start, user_id=user, preemptible=spot)
            table, end = past_claims, until
        columns = [1] if table is past_bookings else [0, 2] if spot else [0]
        spans.append((columns, start, end, amounts, project, user, POOLS[host]))

    def counted(by, pool):
        sums = defaultdict(lambda: [0, 0, 0])
        for columns, start, end, amounts, *labels in spans:
            for hour in range(max(start, since), min(end, until), HOUR):
                day = str(datetime.fromtimestamp(hour / 1000, ZoneInfo(zone or "UTC")).date())
                group = [
                    label for key, label in zip(KEYS, [*labels, day], strict=True) if key in by
                ]
                for name, amount in amounts.items() if pool in (None, labels[2]) else ():
                    for column in columns:
                        sums[*group, name][column] += amount
        ordered = sorted(sums, key=lambda key: [each or "" for each in key])
        names = [*(KEYS[each] for each in by), "resource_class"]
        names += "unit_hours", "booked_hours", "preemptible_hours"
        return [dict(zip(names, (*key, *sums[key]), strict=True)) for key in ordered]

    period = f"since={clock.iso_of_ms(since)}&until={clock.iso_of_ms(until)}"
    for size, pool in itertools.product(range(1, 5), [None, "blue"]):
        for by in itertools.combinations(KEYS, size):
            query = f"{period}&by={','.join(reversed(by))}"
            query += f"&pool={pool}" * bool(pool) + f"&time_zone={zone}" * bool(zone)
            assert fleet.get(f"/history/usage?{query}").json["usages"] == counted(by, pool), query


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("by=host", "by: 'host' is not one of project, user, pool, day"),
        ("by=", "by: '' is not one of"),
        ("by=day&time_zone=Mars/Olympus", "time_zone: 'Mars/Olympus' is not a time zone"),
        ("by=day&time_zone=Europe", "time_zone: 'Europe' is not a time zone"),
        ("by=day", "at most 1000 days"),
    ],
)
def test_a_bad_grouping_is_named(api, query, cause):
    answer = api.get(f"/history/usage?since=0001-01-01&{query}", expect=400)

    assert cause in error_of(answer)["detail"]


def test_only_a_report_by_day_has_a_limit_on_its_rows(api, database, monkeypatch):
    monkeypatch.setattr(timesheet, "MOST_DAILY_ROWS", 4)
    record(database, past_claims, at("2024-03-01"), at("2024-03-09"), {"VCPU": 1})
    record(database, past_bookings, at("2024-04-01"), at("2024-04-02"), dict.fromkeys("ABCDE", 1))
    query = "/history/usage?since=2024-03-01&until="

    assert len(api.get(f"{query}2024-05-01", expect=200).json["usages"]) == 6
    assert len(api.get(f"{query}2024-03-05&by=day", expect=200).json["usages"]) == 4
    assert "at most 4 rows" in api.get(f"{query}2024-03-06&by=day", expect=400).text
