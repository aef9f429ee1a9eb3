"""What the commands say of counts, of a quota's refusal and of hosts that do not exist."""

import pytest

from placement.client import QuotaExceeded
from tests.support.calls.scheduling import schedule_body

NEVER = "does not fit the hosts even when they are empty"


@pytest.fixture(autouse=True)
def hosts(client, run):
    for name in ("compute-1", "compute-2"):
        uuid = client.create_provider(name)["uuid"]
        client.set_inventories(uuid, {"VCPU": {"total": 4}, "MEMORY_MB": {"total": 90_000}}, 0)
    client.create_provider("compute-1:numa0", parent=uuid)
    run("quota set project VCPU=12")
    run("schedule --resources VCPU=4 --claim 2 --project project")


def test_a_count_says_whether_it_is_exact_and_is_one_number_for_a_script(run, data, attempt):
    assert data("schedule --resources MEMORY_MB=9000 --count") == [{"how_many": 20, "exact": True}]
    assert run("schedule --resources MEMORY_MB=9000 --count -f value") == "20\n"

    many = "--resources MEMORY_MB=1"
    result = attempt(f"schedule {many} --count -f value")
    assert (result.out, "lower bound" in result.err) == ("100000\n", True)
    assert attempt(f"schedule {many} --count -f value -c exact").out == "False\n"
    assert "room for at least 100,000" in run(f"explain {many} --claim 2")


@pytest.mark.parametrize(
    "command",
    [
        "schedule",
        "schedule --count",
        "schedule --claim --wait",
        "explain",
        "reservation create --for 1h",
    ],
)
@pytest.mark.parametrize("name", ["comptue-2", "compute-2:numa0", "compute-1:numa0"])
def test_a_name_that_is_no_hosts_is_an_error_beside_one_that_is(attempt, client, command, name):
    result = attempt(f"{command} --resources MEMORY_MB=1 --hosts compute-1,{name}")

    assert (result.status, result.out) == (1, "")
    assert f"--hosts: No host is named {name}. Did you mean compute-" in result.err
    assert len(list(client.consumers())) == 2


def test_verdicts_answer_for_an_unknown_host(data):
    rows = data("schedule --resources MEMORY_MB=1 --hosts compute-1,new --verdicts")

    assert {each["host"]: each["cause"] for each in rows} == {"compute-1": None, "new": "unknown"}


@pytest.mark.parametrize(
    ("cpus", "count", "ever_fits"), [(4, 2, True), (5, 1, False), (3, 3, False)]
)
def test_a_refusal_for_quota_says_whether_the_hosts_are_too_small(client, cpus, count, ever_fits):
    claim = schedule_body({"VCPU": cpus}, "abc"[:count])
    booking = schedule_body({"VCPU": cpus}, copies=count, duration=60)
    booking |= {"project_id": "project", "user_id": "user"}

    for send, body in ((client.schedule, claim), (client.create_reservation, booking)):
        with pytest.raises(QuotaExceeded, match="The quota of project project is 12") as refusal:
            send(body)
        assert refusal.value.explanation["ever_fits"] is ever_fits
        assert (NEVER in refusal.value.detail) is not ever_fits


@pytest.mark.parametrize("claim", ["", "--claim 2"])
def test_a_dry_run_says_so_too(data, claim):
    why = data(f"explain --resources VCPU=5 --project project {claim}")

    assert why["ever_fits"] is False
    assert [each["hosts_left"] > 0 for each in why["steps"]] == [True, False]
    assert why["near_misses"][0].startswith("The quota of project project is")
    assert NEVER in why["near_misses"][1]


def test_waiting_for_quota_ends_at_once_for_a_gang_that_the_hosts_cannot_hold(attempt):
    result = attempt("schedule --resources VCPU=3 --claim 3 --project project --wait 20")

    assert result.err.startswith("placement: Waiting cannot help") and NEVER in result.err


@pytest.mark.parametrize(("vcpus", "cause"), [(4, "quota"), (5, "too_small")])
def test_a_verdict_blames_the_quota_only_where_more_would_help(run, data, vcpus, cause):
    run("quota set lab VCPU=1")

    rows = data(f"schedule --resources VCPU={vcpus} --project lab --hosts compute-1,new --verdicts")

    assert {each["host"]: each["cause"] for each in rows} == {"compute-1": cause, "new": "unknown"}
