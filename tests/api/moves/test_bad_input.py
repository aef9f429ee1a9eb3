"""Bad input to a plan, a move or a resize gets a 4xx that names its cause, and changes nothing."""

import re

import pytest

from tests.support.calls.api import error_of, uuid_of
from tests.support.calls.moves import allocations_body, plan, sized
from tests.support.calls.scheduling import new_consumers, schedule, schedule_body, set_topology
from tests.support.storage.databases import contents

VM, NOBODY = f"/consumers/{uuid_of('vm')}", uuid_of("nobody")
ROOM, EMPTY = {"room_for": schedule_body({"VCPU": 1})}, {"empty": {"hosts": ["old"]}}
ON_NEW = {"allocations": allocations_body({"new": {"VCPU": 2}})}
BAD_COUNTS = [0, -1, 1.5, "8", True, None, 2**70]


def each_field(sound, **bad_values):
    """The sound body with one field spoiled at a time, and with one that does not belong."""
    fields = (bad_values | {"colour": ["red"]}).items()
    return [(sound | {field: value}, field) for field, values in fields for value in values]


def within(key, rows):
    return [({key: body}, cause) for body, cause in rows]


BAD_GROUPS = [
    *each_field({"groups": sized(VCPU=1)}, groups=[{}, [], None, {"app": {}}, sized(VCPU=0)]),
    ({"groups": sized(CUSTOM_NONE=1)}, "CUSTOM_NONE"),
    ({"groups": {"app": {"resources": {"VCPU": 1}, "required": ["CUSTOM_NONE"]}}}, "CUSTOM_NONE"),
    ({"groups": {f"g{number}": {"resources": {"VCPU": 1}} for number in range(257)}}, "groups"),
]
BAD_GENERATIONS = ["1", 1.5, True, [1]]
# Rows are a body, and a pattern that the detail must hold.
REFUSALS = {
    "/plans": [
        ({}, "room_for.*empty"),
        (ROOM | EMPTY, "room_for.*empty"),
        (EMPTY | {"copies": 2}, "copies"),
        *each_field(
            ROOM,
            room_for=[None, [], "big"],
            copies=[*BAD_COUNTS, 100_001],
            max_moves=[*BAD_COUNTS, 1001],
            fixed=[
                [],
                {"consumers": ["web"]},
                {"projects": "p"},
                {"hosts": []},
                {"projects": ["\0"]},
            ],
        ),
        *within("room_for", BAD_GROUPS),
        *within(
            "room_for",
            each_field(
                ROOM["room_for"],
                consumers=[new_consumers(["job"])],
                reservation=[NOBODY],
                topology_policy=["tidy"],
            ),
        ),
        ({"room_for": {}}, "groups"),
        ({"room_for": schedule_body({"VCPU": 1}, within="aisle")}, "aisle"),
        ({"room_for": schedule_body({"VCPU": 1}, pool="nowhere")}, "nowhere"),
        *within("empty", each_field(EMPTY["empty"], hosts=[[], "old", [7], ["\0"], None])),
        ({"empty": {}}, "hosts.*domain"),
        ({"empty": {"hosts": ["old"], "domain": "r1"}}, "hosts.*domain"),
        ({"empty": {"hosts": ["old", "nowhere"]}}, "nowhere"),
        ({"empty": {"hosts": ["old:gpu"]}}, "old:gpu"),
        ({"empty": {"domain": "r9"}}, "r9"),
    ],
    f"{VM}/move": [
        *each_field(
            {},
            hosts=[[], "new", [7], ["\0"]],
            attempt=[7, "x" * 256, "\0"],
            allocations=[
                {},
                [],
                {"new": {"resources": {"VCPU": 2}}},
                allocations_body({"new": {}}),
            ],
        ),
        *each_field(ON_NEW, generation=BAD_GENERATIONS),
        *BAD_GROUPS,
        (ON_NEW | {"hosts": ["new"]}, "allocations.*hosts|hosts.*allocations"),
        ({"hosts": ["nowhere"]}, "nowhere"),
        ({"allocations": allocations_body({"nobody": {"VCPU": 2}})}, NOBODY),
        ({"allocations": allocations_body({"new": {"VCPU": 0}})}, "VCPU"),
        ({"allocations": allocations_body({"new": {"CUSTOM_NONE": 2}})}, "CUSTOM_NONE"),
    ],
    f"{VM}/resize": [
        ({}, "groups"),
        *BAD_GROUPS,
        *each_field({"groups": sized(VCPU=1)}, generation=BAD_GENERATIONS, hosts=[["new"]]),
    ],
}


@pytest.fixture(autouse=True)
def _fleet(api):
    for name in "old", "new":
        api.provider(name, VCPU=4)
    api.provider("old:gpu", "old", PGPU=1)
    set_topology(api, ["rack"], {"r1": "old,new"})
    schedule(api, {"VCPU": 2}, ["vm"], hosts=["old"])


@pytest.mark.parametrize("path", REFUSALS, ids=["plan", "move", "resize"])
def test_a_bad_body_is_named(api, database, path):
    before, wrong = database.read(contents), []

    for body, cause in [*REFUSALS[path], ([], "JSON|object|type"), ("text", "JSON|object|type")]:
        answer = api.post(path, body)
        if answer.status_code != 400 or not re.search(cause, error_of(answer)["detail"]):
            wrong.append((str(body)[:200], answer.status_code, answer.text[:200]))

    assert wrong == []
    assert database.read(contents) == before


def test_unknown_hosts_are_listed(api):
    refusal = plan(api, 400, empty={"hosts": ["nowhere", "old", "somewhere"]})

    assert refusal["unknown"] == {"kind": "host", "names": ["nowhere", "somewhere"]}


@pytest.mark.parametrize("consumer", [NOBODY, "web"])
def test_an_unknown_consumer_is_not_found(api, consumer):
    path = f"/consumers/{consumer}"

    answers = [
        api.post(f"{path}/move"),
        api.post(f"{path}/move/finish"),
        api.delete(f"{path}/move"),
        api.post(f"{path}/resize", {"groups": sized(VCPU=1)}),
    ]

    assert [each.status_code for each in answers] == [404] * 4


def test_a_host_that_is_named_twice_and_a_fixed_stranger_do_no_harm(api):
    answer = plan(api, empty={"hosts": ["old", "old"]}, fixed={"consumers": [NOBODY]})

    assert [each["consumer"] for each in answer["moves"]] == [uuid_of("vm")]
