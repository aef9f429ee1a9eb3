"""Status and heartbeat: they withhold a subtree from candidates, and change nothing else."""

import functools
import time
from collections import Counter

import pytest
import requests
import sqlalchemy as sa

from placement.db.sql.dialects import NOW_MS
from placement.db.tables import provider_states
from tests.support.calls.api import credentials, error_of, uuid_of
from tests.support.storage import databases, plans
from tests.support.storage.racing import race

SHARES = "MISC_SHARES_VIA_AGGREGATE"
EVERYONE = {"host", "numa", "card", "beside", "other"}
UNTOUCHED = {
    "enabled": True,
    "reason": None,
    "disabled_for": [],
    "state": "unmonitored",
    "last_seen": None,
    "reporter": None,
    "waiting": None,
    "withheld_by": None,
    "effective_state": "unmonitored",
    "maintenance": None,
}


def path(provider, part):
    return f"/resource_providers/{uuid_of(provider)}/{part}"


def status(api, provider):
    return api.get(path(provider, "status"), expect=200).json


def beat(api, provider, ttl=600, expect=204, **fields):
    return api.post(path(provider, "heartbeat"), {"ttl": ttl, **fields}, expect=expect)


def wait(database, seconds):
    """Make every heartbeat that much older."""
    earlier = {c: c - seconds * 1000 for c in provider_states.c["last_seen", "alive_until"]}
    database.write(
        lambda connection: connection.execute(sa.update(provider_states).values(earlier))
    )


def offered(api, query="resources=VCPU:1"):
    return {name for offer in api.offers(query) for name in offer}


@pytest.fixture
def fleet(api):
    parents = {"host": None, "numa": "host", "card": "numa", "beside": "host", "other": None}
    for name, parent in parents.items():
        api.provider(name, parent, VCPU=4)


@pytest.fixture(params=["disabled", "down"])
def withhold(request, api, database):
    """`withhold(provider)` returns a function that undoes it."""

    def disable(provider):
        api.set_enabled(provider, False)
        return lambda: api.set_enabled(provider, True)

    def let_expire(provider):
        beat(api, provider, ttl=60)
        wait(database, 61)
        return lambda: beat(api, provider)

    return disable if request.param == "disabled" else let_expire


@pytest.mark.usefixtures("fleet")
def test_a_status_is_stored_with_its_reason(api):
    assert status(api, "host") == UNTOUCHED
    body = {"enabled": False, "reason": "Lüfter 🙂 '; --"}

    answer = api.put(path("host", "status"), body, expect=200).json

    derived = {"withheld_by": uuid_of("host"), "disabled_for": [body["reason"]]}
    derived["effective_state"] = "disabled"
    assert answer == status(api, "host") == UNTOUCHED | body | derived
    assert status(api, "card") == UNTOUCHED | {
        "withheld_by": uuid_of("host"),
        "effective_state": "withheld",
    }
    assert api.set_enabled("host", True).json == UNTOUCHED


@pytest.mark.usefixtures("fleet")
def test_reasons_that_are_given_and_resolved_at_once_are_all_kept_apart(api):
    def put(expect=200, **body):
        return lambda: api.put(path("host", "status"), body, expect=expect).json

    put(enabled=True, reason="only a note")()
    race(*(put(enabled=False, reason=each) for each in "abcd"))
    race(*(put(enabled=True, resolved=each) for each in "abx"), put(enabled=False, reason="e"))
    put(400, enabled=False, resolved="c")()

    assert sorted(status(api, "host")["disabled_for"]) == ["c", "d", "e"]
    race(*(put(enabled=True, resolved=each) for each in "cde"))
    assert status(api, "host") == UNTOUCHED


@pytest.mark.usefixtures("fleet")
def test_a_subtree_is_withheld_and_comes_back(api, withhold):
    """The first round also shows that a remembered plan notices the first state ever set."""
    subtrees = {"host": EVERYONE - {"other"}, "numa": {"numa", "card"}, "card": {"card"}}
    for top, subtree in subtrees.items():
        assert offered(api) == EVERYONE
        restore = withhold(top)

        assert offered(api) == offered(api, "resources1=VCPU:1") == EVERYONE - subtree
        assert {n for n in EVERYONE if status(api, n)["withheld_by"] == uuid_of(top)} == subtree
        restore()
    assert offered(api) == EVERYONE


@pytest.mark.usefixtures("fleet")
def test_another_process_notices_the_first_state_ever_set(api, server):
    url = f"{server()}/allocation_candidates?resources=VCPU:1"

    def count():
        answer = requests.get(url, headers=credentials(), timeout=60).json()
        return len(answer["allocation_requests"])

    counts = [count(), count()]
    for name in ("other", "numa"):
        api.set_enabled(name, False)
        counts.append(count())

    assert counts == [5, 5, 4, 2]


@pytest.mark.usefixtures("fleet")
def test_nothing_beneath_a_withheld_provider_can_bring_itself_back(api, withhold):
    withhold("host")

    api.set_enabled("numa", True)
    beat(api, "numa")

    assert offered(api) == {"other"}
    assert status(api, "card")["withheld_by"] == uuid_of("host")


@pytest.mark.parametrize("name", ["pool", "shelf", "filer"])
def test_a_withheld_sharing_provider_serves_nobody(api, withhold, name):
    api.provider("host", aggregates=["san"], VCPU=4)
    api.provider("filer")
    api.provider("shelf", "filer")
    api.provider("pool", "shelf", traits=[SHARES], aggregates=["san"], DISK_GB=9)
    api.provider("spare", traits=[SHARES], aggregates=["san"], DISK_GB=1)
    both = "resources=VCPU:1,DISK_GB:1"
    assert offered(api, both) == {"host", "pool", "spare"}

    withhold(name)

    assert offered(api, both) == {"host", "spare"}
    assert offered(api, "resources=DISK_GB:1") == {"spare"}
    assert offered(api, "resources=VCPU:1,DISK_GB:2") == set()


@pytest.mark.usefixtures("fleet")
def test_allocations_stay_and_can_be_changed(api, withhold):
    api.claim("guest", {"card": {"VCPU": 2}})

    withhold("host")

    assert api.held_by("guest") == {"card": {"VCPU": 2}}
    api.claim("guest", {"card": {"VCPU": 1}}, generation=1)
    assert len(api.get("/resource_providers?resources=VCPU:1").json["resource_providers"]) == 5


@pytest.mark.usefixtures("fleet")
def test_a_state_moves_with_its_provider(api, withhold):
    def move(name, parent):
        body = {"name": name, "parent_provider_uuid": parent and uuid_of(parent)}
        api.put(f"/resource_providers/{uuid_of(name)}", body, expect=200)
        return EVERYONE - offered(api)

    withhold("other")

    assert move("other", "beside") == {"other"}
    assert move("numa", "other") == {"other", "numa", "card"}
    assert move("other", None) == {"other", "numa", "card"}
    assert move("card", "host") == {"other", "numa"}
    assert move("numa", None) == {"other"}


@pytest.mark.usefixtures("fleet")
def test_a_state_goes_with_its_provider(api, withhold):
    withhold("other")
    api.delete(f"/resource_providers/{uuid_of('other')}", expect=204)

    api.provider("other", VCPU=1)

    assert (status(api, "other"), offered(api)) == (UNTOUCHED, EVERYONE)


@pytest.mark.usefixtures("fleet")
def test_no_generation_changes_and_a_heartbeat_leaves_the_tree_cached(api, database):
    before = database.read(databases.contents)

    def changed():
        after = database.read(databases.contents)
        return {table for table in before if before[table] != after[table]}

    for name in ("host", "card"):
        beat(api, name)
        beat(api, name)
        api.delete(path(name, "heartbeat"), expect=204)
    assert changed() == {"provider_states", "events"}

    for name in ("host", "card"):
        api.set_enabled(name, False)
    assert changed() == {"provider_states", "events", "trees", "shards"}


@pytest.mark.usefixtures("fleet")
def test_heartbeats_cost_one_statement_and_add_none_to_a_query(api, database):
    def count(call, *arguments):
        with plans.captured(database) as statements:
            call(api, *arguments)
        return len(statements)

    offered(api)
    without_states = count(offered)
    for name in ("host", "card", "other"):
        beat(api, name)
    offered(api)

    assert count(beat, "host") == 1
    assert (without_states, count(offered)) == (1, 1)


@pytest.mark.parametrize("part", ["host", "node", "pool"])
def test_a_host_is_left_out_if_a_part_that_it_needs_is_withheld(api, withhold, part):
    for number in range(3):
        api.provider(f"host{number}", aggregates=[f"san{number}"])
        api.provider(f"node{number}", f"host{number}", VCPU=1)
        api.provider(f"pool{number}", traits=[SHARES], aggregates=[f"san{number}"], DISK_GB=1)
    withhold(f"{part}0")
    withhold(f"{part}2")
    query = "resources=VCPU:1,DISK_GB:1"

    assert offered(api, query) == {"node1", "pool1"}
    assert offered(api, query) == {"node1", "pool1"}  # from cached trees


def test_the_clock_of_the_database_tells_the_time(database):
    for run in (database.read_autocommit, database.write):
        start = time.time()
        now = run(lambda connection: connection.scalar(sa.select(NOW_MS)))

        assert start - 2 < now / 1000 < time.time() + 2


@pytest.mark.usefixtures("fleet")
def test_a_provider_is_up_until_its_ttl_has_passed(api, database):
    beat(api, "host", ttl=86_400, reporter="agent")
    wait(database, 86_400 - 60)
    up = status(api, "host")
    assert (up["state"], up["reporter"], offered(api)) == ("up", "agent", EVERYONE)
    assert status(api, "card") == up

    wait(database, 61)

    down = status(api, "card")
    assert (down["state"], down["enabled"], offered(api)) == ("down", True, {"other"})
    assert down["last_seen"] < up["last_seen"]


@pytest.mark.usefixtures("fleet")
def test_status_and_heartbeat_leave_each_other_alone(api):
    api.put(path("host", "status"), {"enabled": False, "reason": "fan"}, expect=200)
    beat(api, "host")
    assert (status(api, "host")["reason"], offered(api)) == ("fan", {"other"})

    assert api.set_enabled("host", True).json["state"] == "up"


@pytest.mark.usefixtures("fleet")
def test_deleting_the_heartbeat_ends_monitoring(api, database):
    beat(api, "host")
    wait(database, 601)

    api.delete(path("host", "heartbeat"), expect=204)

    assert (status(api, "host"), offered(api)) == (UNTOUCHED, EVERYONE)


@pytest.mark.usefixtures("fleet")
def test_a_second_reporter_must_wait_for_the_first_to_fall_silent(api, database):
    beat(api, "host", reporter="first")
    before = database.read(databases.contents)

    for rival in ({"reporter": "second"}, {"reporter": "FIRST"}, {}):
        error = error_of(beat(api, "host", expect=409, **rival))
        assert error["code"] == "placement.heartbeat.conflict"
        assert "'first'" in error["detail"]
    assert database.read(databases.contents) == before

    wait(database, 601)
    beat(api, "host")
    assert status(api, "host")["reporter"] == "admin"


@pytest.mark.usefixtures("fleet")
@pytest.mark.usefixtures("verified")
def test_one_of_the_racing_first_reporters_wins(api):
    for name in EVERYONE:
        beats = [functools.partial(beat, api, name, expect=None, reporter=r) for r in "abcd"]

        assert Counter(each.status_code for each in race(*beats)) == {204: 1, 409: 3}


BAD_BODIES = {
    "POST heartbeat": [
        *(("ttl", {"ttl": ttl}) for ttl in (0, -1, 86_401, 31_536_000, 1.5, "60", True, None)),
        ("ttl", {}),
        *(("reporter", {"ttl": 1, "reporter": who}) for who in ("", "r" * 256, "a\0", 7)),
    ],
    "PUT status": [
        *(("enabled", {"enabled": value}) for value in ("false", 0, None, [])),
        ("enabled", {"reason": "fan"}),
        *(("reason", {"enabled": False, "reason": why}) for why in ("r" * 256, "a\0", 7)),
        ("state", {"enabled": False, "state": "down"}),
    ],
}


@pytest.mark.usefixtures("fleet")
@pytest.mark.parametrize("route", BAD_BODIES)
def test_a_bad_body_is_refused_by_the_name_of_its_field(api, route):
    method, part = route.split()

    for field, body in BAD_BODIES[route]:
        refusal = api.request(method, path("host", part), body, expect=400)
        assert field in error_of(refusal)["detail"], body

    assert status(api, "host") == UNTOUCHED


@pytest.mark.usefixtures("fleet")
def test_the_longest_texts_are_stored_whole(api):
    longest = "🙂" * 255
    beat(api, "host", reporter=longest)

    answer = api.put(path("host", "status"), {"enabled": False, "reason": longest}).json

    assert (answer["reason"], answer["reporter"]) == (longest, longest)


@pytest.mark.parametrize("provider", [uuid_of("nobody"), "not-a-uuid"])
def test_an_unknown_provider_is_a_404(api, provider):
    for method, part, body in [
        ("GET", "status", None),
        ("PUT", "status", {"enabled": False}),
        ("POST", "heartbeat", {"ttl": 60}),
        ("DELETE", "heartbeat", None),
    ]:
        refusal = api.request(method, f"/resource_providers/{provider}/{part}", body, expect=404)
        assert provider in error_of(refusal)["detail"]
