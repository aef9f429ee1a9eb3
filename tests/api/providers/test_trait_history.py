"""Who changed a provider's traits, and when."""

from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from placement.db.tables import events
from placement.model.names import STANDARD_TRAITS
from tests.support.calls.api import error_of, uuid_of

TRAITS = f"/resource_providers/{uuid_of('host')}/traits"
HISTORY = f"{TRAITS}/history"
AVX, SSE = "HW_CPU_X86_AVX", "HW_CPU_X86_SSE"


def change(api, times):
    for name in STANDARD_TRAITS[:times]:
        api.replace("host", "traits", [name])


def generations(page):
    return [each["resource_provider_generation"] for each in page["history"]]


def test_a_change_is_recorded_with_who_what_and_when(api):
    api.provider("host", traits=[AVX])
    api.provider("other", traits=[SSE])
    body = {"traits": [SSE], "resource_provider_generation": 1}
    put = api.put(TRAITS, body, token="cyborg:infra", expect=200)
    api.delete(TRAITS, expect=204)

    wiped, swapped, first = api.get(HISTORY, expect=200).json["history"]

    age = datetime.now(UTC) - datetime.fromisoformat(swapped.pop("changed_at"))
    assert abs(age) < timedelta(minutes=1)
    assert swapped == {
        "resource_provider_generation": 2,
        "added": [SSE],
        "removed": [AVX],
        "user_id": "cyborg",
        "project_id": "infra",
        "request_id": put.headers["X-OpenStack-Request-ID"],
    }
    assert [(each["added"], each["removed"]) for each in (first, wiped)] == [
        ([AVX], []),
        ([], [SSE]),
    ]


def test_a_write_that_is_refused_or_changes_nothing_is_not_recorded(api):
    api.provider("host")
    api.delete(TRAITS, expect=204)
    api.replace("host", "traits", [])
    api.replace("host", "traits", [AVX, "CUSTOM_UNKNOWN"], expect=400)
    api.put(TRAITS, {"traits": [AVX], "resource_provider_generation": 9}, expect=409)

    assert api.get(HISTORY).json == {"history": [], "next": None}


def test_a_large_change_by_a_long_name_is_recorded(api):
    api.provider("host")
    body = {"traits": STANDARD_TRAITS, "resource_provider_generation": 0}
    api.put(TRAITS, body, token="u" * 300, expect=200)

    (only,) = api.get(HISTORY).json["history"]

    assert (only["added"], only["user_id"]) == (list(STANDARD_TRAITS), "u" * 255)


@pytest.mark.parametrize(
    ("limit", "expected"), [(2, [[5, 4], [3, 2], [1]]), (5, [[5, 4, 3, 2, 1]])]
)
def test_next_leads_through_every_change_once(api, limit, expected):
    api.provider("host")
    change(api, 5)

    pages, link = [], f"{HISTORY}?limit={limit}"
    while link:
        page = api.get(link, expect=200).json
        pages.append(generations(page))
        link = page["next"]
        api.delete(TRAITS)  # a change between pages shifts nothing

    assert pages == expected


def test_next_keeps_the_prefix_that_the_service_is_under(api):
    api.provider("host")
    change(api, 2)

    page = api.get(f"{HISTORY}?limit=1", base_url="http://localhost/placement").json

    assert page["next"] == f"/placement{HISTORY}?limit=1&marker=2"


def test_the_history_is_bounded(make_api, database):
    api = make_api(history_length=3)
    api.provider("host")
    change(api, 6)

    assert generations(api.get(HISTORY).json) == [6, 5, 4]
    assert generations(api.get(f"{HISTORY}?marker=5").json) == [4]

    # The last hour's rows stay in the history, to count flips from.
    database.write(lambda c: c.execute(sa.update(events).values(happened_at=0)))
    api.delete(TRAITS, expect=204)
    kept = sa.select(events.c.generation).where(events.c.provider_id > 0)
    stored = database.read(lambda c: c.scalars(kept).all())
    assert sorted(stored) == [5, 6, 7]


def test_the_history_goes_with_its_provider(api):
    api.delete(f"/resource_providers/{api.provider('host', traits=[AVX])}", expect=204)
    api.get(HISTORY, expect=404)

    api.provider("host")

    assert api.get(HISTORY).json["history"] == []


def test_a_bad_query_is_refused_by_name(api):
    api.provider("host")
    queries = ["limit=0", "limit=1001", "limit=x", "marker=-1", f"marker={'9' * 19}", "page=2"]

    for query in queries:
        refusal = api.get(f"{HISTORY}?{query}", expect=400)
        assert query.partition("=")[0] in error_of(refusal)["detail"]
    api.get(f"{HISTORY}?limit=1000&marker={'9' * 18}", expect=200)
