"""`placement usage --since`: its groupings, and local days."""

import time
from datetime import datetime

import pytest
import sqlalchemy as sa

from placement.db.tables import past_bookings, resource_classes
from placement.model import clock
from placement.service.consumer_side.ledger.history import use_columns

USAGE = "usage --since 2024-03-30 --until 2024-04-05"


@pytest.fixture
def set_zone(monkeypatch):
    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()
        monkeypatch.setattr("tzlocal.unix._cache_tz_name", None)

    yield set_zone
    monkeypatch.undo()
    time.tzset()


@pytest.fixture(autouse=True)
def _booked(database, run):
    """One VCPU on each of two hosts, for two days from noon on 30 March in UTC."""
    run("pool set red --hosts h1")
    # In a database that an import has left older than the history, the command would warn.
    database.write(
        sa.Connection.execute, sa.update(resource_classes).values(created_at=clock.now())
    )
    start, end = (clock.to_ms(datetime(2024, *each, 12)) for each in ((3, 30), (4, 1)))
    row = {"started_at": start, "ended_at": end, **use_columns("lab", {"VCPU": 1})}
    rows = [row | {"host": host, "user_id": user} for host, user in (("h1", "ann"), ("h2", "bo"))]
    database.write(sa.Connection.execute, sa.insert(past_bookings), rows)


@pytest.mark.parametrize(
    ("options", "keys", "rows"),
    [
        ("", "project_id", ["lab VCPU 0.0 96.0"]),
        ("--by user", "user_id", ["ann VCPU 0.0 48.0", "bo VCPU 0.0 48.0"]),
        ("--by pool --by user --pool red", "user_id pool", ["ann red VCPU 0.0 48.0"]),
    ],
)
def test_the_columns_follow_the_grouping(run, data, options, keys, rows):
    hours = ["resource_class", "unit_hours", "booked_hours"]

    assert list(data(f"{USAGE} {options}")[0]) == [*keys.split(), *hours]
    assert run(f"{USAGE} {options} -f value").splitlines() == rows


def test_days_are_local_across_a_change_of_the_clocks(data, set_zone):
    set_zone("Europe/Berlin")

    found = data(f"{USAGE} --by pool,day --pool red")

    assert [(each["day"], each["booked_hours"]) for each in found] == [
        ("2024-03-30", 11),
        ("2024-03-31", 23),
        ("2024-04-01", 14),
    ]


def test_a_zone_without_a_name_is_not_taken_for_the_systems(attempt, set_zone):
    set_zone("XYZ-1:07")

    result = attempt(f"{USAGE} --by day")

    assert (result.status, "TZ=Europe/Berlin" in result.err) == (1, True)


@pytest.mark.parametrize(
    ("options", "cause"), [("--by host", "--by: 'host' is not one of"), ("--pool green", "green")]
)
def test_a_bad_option_is_named(attempt, options, cause):
    result = attempt(f"{USAGE} {options}")

    assert (result.status, cause in result.err) == (1, True)


def test_the_client_takes_the_groupings_and_the_zone(client):
    found = client.past_usage("2024-03-30", "2024-03-31", by=["day"], time_zone="Asia/Tokyo")

    assert [(e["day"], e["booked_hours"]) for e in found] == [("2024-03-30", 6), ("2024-03-31", 18)]
