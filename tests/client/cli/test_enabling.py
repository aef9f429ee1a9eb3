"""Disabling and enabling hosts that are out of service for several reasons."""

import pytest

PSU, MOVE = "disable n2 --reason 'bad PSU'", "disable n[1-3] --reason 'rack move'"
ALL = {"n1": ["rack move"], "n2": ["bad PSU", "rack move"], "n3": ["rack move"]}
# The commands, the last one's exit status, and the reasons of the hosts that stay disabled.
CASES = {
    "a reason is added": ([PSU, MOVE, MOVE], 0, ALL),
    "a list loses its own reason": ([PSU, MOVE, "enable n[1-3]"], 0, {"n2": ["bad PSU"]}),
    "the fault came later": ([MOVE, PSU, "enable n1 n2 n3"], 0, {"n2": ["bad PSU"]}),
    "the list had no reason": ([PSU, "disable n[1-3]", "enable n[1-3]"], 0, {"n2": ["bad PSU"]}),
    "the host had no reason": (["disable n2", MOVE, "enable n[1-3]"], 0, {"n2": [""]}),
    "nobody gave a reason": (["disable n[1-2]", "enable n[1-3]"], 0, {}),
    "the list is longer than the one that was disabled": (
        ["disable n3", "disable n[1-2] --reason fans", "enable n[1-3]"],
        1,
        {"n1": ["fans"], "n2": ["fans"], "n3": [""]},
    ),
    "a fault without a reason, in a list of which a part is back": (
        ["disable n2", MOVE, "enable n1 n3 --force", "enable n[1-3]"],
        1,
        {"n2": ["", "rack move"]},
    ),
    "a repeat": ([PSU, MOVE, "enable n[1-3]", "enable n[1-3]"], 1, {"n2": ["bad PSU"]}),
    "nothing is disabled": (["enable n[1-3]"], 0, {}),
    "two shared reasons": (
        [MOVE, "disable n[1-2] --reason fans", "enable n3", "enable n[1-2]"],
        1,
        {"n1": ["rack move", "fans"], "n2": ["rack move", "fans"]},
    ),
    "a part of the list is back already": (
        [PSU, MOVE, "enable n1", "enable n[1-3] --reason 'rack move'"],
        0,
        {"n2": ["bad PSU"]},
    ),
    "one fault is mended": (
        [PSU, MOVE, "enable n2 --reason 'bad PSU'"],
        0,
        ALL | {"n2": ["rack move"]},
    ),
    "a mistyped reason": ([PSU, MOVE, "enable n[1-3] --reason rack"], 1, ALL),
    "by force": ([PSU, MOVE, "enable n[1-3] --force"], 0, {}),
}


@pytest.fixture
def hosts(client):
    return {name: client.create_provider(name)["uuid"] for name in ("n1", "n2", "n3")}


@pytest.mark.parametrize(("lines", "status", "left"), CASES.values(), ids=list(CASES))
def test_what_stays_disabled(client, attempt, hosts, lines, status, left):
    *_, last = (attempt(f"host {line}") for line in lines)

    found = {name: client.get_status(uuid) for name, uuid in hosts.items()}
    assert {n: each["disabled_for"] for n, each in found.items() if not each["enabled"]} == left
    assert last.status == status


@pytest.mark.usefixtures("hosts")
def test_every_reason_is_shown(run, attempt):
    run(f"host {PSU}")
    run(f"host {MOVE}")

    assert "disabled: bad PSU; rack move" in run("tree n2")
    assert attempt("host enable n[1-3]").err == "placement: Still disabled for 'bad PSU': n2.\n"
