"""The client's iterators over events, and `placement events`."""

import json
import re
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from werkzeug import Response

from placement.client import Gone, events


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The client's pauses, which take no time."""
    taken = []
    monkeypatch.setattr(
        events, "time", SimpleNamespace(sleep=taken.append, monotonic=time.monotonic)
    )
    return taken


def set_quotas(client, *projects):
    for project in projects:
        client.set_quota(project, {"VCPU": 1})


def subjects(found):
    return "".join(each["subject"]["name"] for each in found)


def test_events_leads_through_every_page_and_ends(client, monkeypatch):
    monkeypatch.setattr(events, "_PAGE_SIZE", 2)
    set_quotas(client, *"abcde")

    assert subjects(found := list(client.events())) == "abcde"
    assert subjects(client.events(after=found[2]["cursor"], kind=["quota", "pool"])) == "de"
    assert subjects(client.events(since=datetime.now(UTC) + timedelta(1))) == ""


def test_a_follower_starts_at_its_call_and_resumes_after_an_outage(client, gateway, pauses):
    set_quotas(client, "a")
    outages = []
    following = client.follow_events(on_outage=outages.append)
    set_quotas(client, "b")
    first = next(following)
    set_quotas(client, "c", "d")

    pauses.clear()
    gateway.refusals += [Response("away", 503)] * 20

    assert subjects([first, next(following), next(following)]) == "bcd"
    assert ([each.status for each in outages], len(pauses), max(pauses)) == ([503], 20, 4)


def test_a_follower_does_not_go_on_past_a_gap(client):
    with pytest.raises(Gone):
        next(client.follow_events(after="7-7-0"))


def test_a_server_that_lets_nobody_wait_is_asked_once_a_second(client, pauses):
    assert client.list_events(wait=30)["events"] == []

    assert len(pauses) == 1 and 0 <= pauses[0] <= 1


def test_the_command_prints_each_event_as_a_sentence_that_stays_text(client, run):
    client.create_provider("n1\x1b[2J")
    set_quotas(client, "ml")

    lines = run("events --since 1h").splitlines()

    assert [re.sub(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[+-]\d\d:\d\d  ", "", e) for e in lines] == [
        "Provider n1\\x1b[2J was created by admin.",
        "The quota of ml was created by admin: VCPU limit (none) -> 1.",
    ]
    first, second = map(json.loads, run("events -f json").splitlines())
    assert [first, second] == list(client.events())
    assert run("events --kind quota --kind Pool,host") == run("events --after", first["cursor"])
    assert run("events --host", "n1\x1b[2J").splitlines() == lines[:1]


def test_a_retired_host_is_no_unknown_one(client, run):
    client.delete_provider(client.create_provider("n1")["uuid"])

    assert run("events --host n1 --kind host") == ""


def test_the_command_says_when_it_leaves_events_out(client, attempt):
    client.apply_fleet({"trees": [{"hosts": "n[001-101]"}]})

    newest, every = attempt("events"), attempt("events --since 1d")

    assert (newest.out.splitlines(), every.err) == (every.out.splitlines()[1:], "")
    assert "the last 100 events. --since shows earlier ones" in newest.err


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--kind quotas", 1, "--kind: 'quotas' is no kind of event. They are provider.created"),
        ("--since lately", 1, "--since: 'lately' is neither"),
        ("--after 7-7-0", 1, "another log"),
        ("--host n[1-2]", 1, "--host takes one host"),
        ("--host nobody", 0, "nobody"),
    ],
)
def test_the_command_names_what_is_wrong(attempt, options, status, words):
    result = attempt(f"events {options}")

    assert (result.status, result.out, words in result.err) == (status, "", True)
