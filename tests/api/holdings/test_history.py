"""The history of claims, and usage in unit-hours."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from placement.db.tables import consumers, past_claims, resource_classes
from placement.model import clock
from placement.model.settings import HistorySettings
from placement.service.consumer_side.ledger import expiry, history
from tests.support.calls.api import uuid_of
from tests.support.calls.scheduling import SHARES, age_leases, schedule

HOUR = 3_600_000
MARCH = clock.to_ms(datetime(2024, 3, 1))


def past(api, query=""):
    return api.get(f"/history/claims?{query}", expect=200).json["claims"]


def usage(api, query):
    found = api.get(f"/history/usage?{query}", expect=200).json["usages"]
    return {(each["project_id"], each["resource_class"]): each["unit_hours"] for each in found}


def update(database, table, *where, **values):
    database.write(sa.Connection.execute, sa.update(table).where(*where).values(**values))


@pytest.fixture
def host(api):
    api.provider("host", aggregates=["shared"])
    api.provider("node", "host", VCPU=100)
    api.provider("disk", None, [SHARES], ["shared"], DISK_GB=100)
    return api


@pytest.fixture
def march(host, database):
    """On the first of March: `a` held 2 from 0:00 to 4:00, and `b` has held 3 since 2:00."""
    host.claim("a", {"node": {"VCPU": 2}}, project="one")
    host.delete(f"/allocations/{uuid_of('a')}", expect=204)
    host.claim("b", {"node": {"VCPU": 3}}, project="other")
    update(database, past_claims, started_at=MARCH, ended_at=MARCH + 4 * HOUR)
    update(database, consumers, claimed_at=MARCH + 2 * HOUR)
    return host


def test_each_change_ends_a_claim_and_the_history_outlives_the_host(host):
    schedule(host, {"VCPU": 1, "DISK_GB": 5}, ["job"])
    host.claim("job", {"node": {"VCPU": 1}, "disk": {"DISK_GB": 5}}, generation=1)
    assert past(host) == []
    host.claim("job", {"node": {"VCPU": 2}}, generation=2)
    host.delete(f"/allocations/{uuid_of('job')}", token="night-shift", expect=204)
    host.claim("last", {"node": {"VCPU": 3}})
    host.delete(f"/trees/{uuid_of('host')}?force=true", token="janitor", expect=200)

    found = past(host, "host=host")

    assert [(e["resources"], e["ended_by"], e["claimed_by"], e["caller"]) for e in found] == [
        ({"VCPU": 1, "DISK_GB": 5}, "change", "admin", "admin"),
        ({"VCPU": 2}, "release", "admin", "night-shift"),
        ({"VCPU": 3}, "retire", "admin", "janitor"),
    ]
    assert found[0]["start"] <= found[0]["end"] == found[1]["start"] <= found[1]["end"]


def test_a_consumer_on_two_hosts_has_a_claim_on_each(host):
    host.provider("other", VCPU=9)
    host.claim("job", {"node": {"VCPU": 1}, "other": {"VCPU": 2}, "disk": {"DISK_GB": 3}})
    host.claim("job", {}, generation=1)

    assert [(each["host"], each["resources"]) for each in past(host)] == [
        ("host", {"VCPU": 1, "DISK_GB": 3}),
        ("other", {"VCPU": 2}),
    ]
    assert past(host, f"host={uuid_of('other')}") == past(host)[1:]


def test_a_lease_counts_until_it_runs_out_however_late_it_is_released(host, database):
    schedule(host, {"VCPU": 2}, ["job"], ttl=3600)
    update(database, consumers, claimed_at=consumers.c.claimed_at - 5 * HOUR)
    age_leases(database, 5 * 3600)
    before = usage(host, "since=2020-01-01")

    expiry.sweep(database)

    assert before == usage(host, "since=2020-01-01") == {("project", "VCPU"): 2}
    assert [(each["ended_by"], each["caller"]) for each in past(host)] == [("expiry", None)]


@pytest.mark.parametrize(
    ("period", "one", "other"),
    [
        ("since=2024-02-01&until=2024-03-02", 8, 66),
        ("since=2024-03-01T01:00:00Z&until=2024-03-01T03:00Z", 4, 3),
        ("since=2024-03-01T05:00:00+02:00&until=2024-03-01 05:00", 2, 6),
        ("since=2024-03-01T04:00&until=2024-03-01T04:30", None, 1.5),
        ("since=0001-01-01&until=2024-03-01T02:00", 4, None),
        ("since=2024-02-01&until=2024-03-02&project_id=one", 8, None),
        ("since=2024-02-01&until=2024-03-01", None, None),
    ],
)
def test_usage_is_of_the_part_of_each_claim_within_the_period(march, period, one, other):
    expected = {("one", "VCPU"): one, ("other", "VCPU"): other}

    assert usage(march, period) == {key: hours for key, hours in expected.items() if hours}
    assert len(past(march, period)) == bool(one)


def test_a_claim_from_an_import_or_an_earlier_release_counts_from_its_creation(march, database):
    update(database, consumers, claimed_at=None, created_at=datetime(2024, 3, 1, 23))
    period = "since=2024-03-01&until=2024-03-02&project_id=other"
    before = usage(march, period)

    march.claim("b", {"node": {"VCPU": 3}}, project="other", generation=1)
    march.claim("b", {}, generation=2)

    assert before == usage(march, period) == {("other", "VCPU"): 3}


def test_a_claim_is_not_counted_into_the_future(march):
    assert usage(march, "since=2999-01-01") == {}
    assert usage(march, "since=2024-01-01&until=9999-01-01") == pytest.approx(
        usage(march, "since=2024-01-01")
    )


def test_pages_have_each_claim_once_though_all_ended_together(host, database):
    schedule(host, {"VCPU": 1}, "abcde", ttl=1)
    age_leases(database, 2)
    expiry.sweep(database)
    update(database, past_claims, ended_at=MARCH)
    seen, link = [], "/history/claims?limit=2"

    while link:
        page = host.get(link, expect=200).json
        seen, link = seen + [each["consumer"] for each in page["claims"]], page["next"]

    assert sorted(seen) == sorted(map(uuid_of, "abcde"))


def test_old_claims_are_trimmed_a_batch_at_a_time(host, database, monkeypatch):
    monkeypatch.setattr(history, "_TRIMMED_AT_ONCE", 2)
    for consumer in "abcd":
        host.claim(consumer, {"node": {"VCPU": 1}})
        host.claim(consumer, {}, generation=1)
    old = past_claims.c.consumer != uuid_of("d")
    update(database, past_claims, old, ended_at=past_claims.c.ended_at - 49 * HOUR)

    assert [history.trim(database, HistorySettings(2)) for _ in range(2)] == [True, False]
    assert [each["consumer"] for each in past(host)] == [uuid_of("d")]


def test_with_no_days_nothing_is_kept(host, make_api):
    api = make_api(days=0)
    api.claim("job", {"node": {"VCPU": 1}})
    api.claim("job", {}, generation=1)

    assert past(make_api()) == []


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("usage", "since: this query parameter is required"),
        ("usage?since=2024-03-02&until=2024-03-01", "until: it is before since"),
        ("claims?since=2024-03-02&until=2024-03-01", "until: it is before since"),
        ("claims?since=yesterday", "since: 'yesterday' is not a time"),
        ("claims?until=0001-01-01T00:00%2B05:00", "until: "),
        ("claims?marker=7", "marker: "),
    ],
)
def test_a_bad_filter_is_named(api, path, cause):
    assert cause in api.get(f"/history/{path}", expect=400).json["errors"][0]["detail"]


def test_usage_says_when_the_history_no_longer_covers_its_period(api, database):
    def gap(since):
        return api.get(f"/history/usage?since={since}", expect=200).json["incomplete_until"]

    update(database, resource_classes, created_at=datetime(2019, 1, 1))
    horizon = datetime.fromisoformat(gap("2020-01-01"))
    assert (datetime.now(UTC) + timedelta(hours=1) - horizon).days == 400
    assert gap((horizon + timedelta(days=1)).date()) is None

    update(
        database, resource_classes, created_at=datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    )
    assert gap("2020-01-01") is None  # a new database has had nothing to forget
