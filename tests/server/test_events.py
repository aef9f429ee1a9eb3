"""Readers that wait, and followers beside writers, on real servers."""

import json
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

from placement.api.http import keys
from placement.client import Client
from placement.model.settings import HistorySettings
from placement.service import tokens
from placement.service.events import sweep
from tests.support.calls.events import Followed, Reader
from tests.support.calls.scheduling import schedule_body
from tests.support.processes import commands, hosts
from tests.support.processes.commands import wait_until

ROOT = Path(__file__).parents[2]
TENANT = {"roles": "tenant", "token": "ann:project"}


def waiting(api, query, **caller):
    """The answer to a request as the service's own worker passes it on, with one permit."""
    environ = {keys.PERMITS: 1, keys.MOST_WAITING: lambda: 500}
    return api.get(f"/events?wait=60&{query}", environ_base=environ, **caller)


def waiters(api):
    return len(api.app._tail._waiters)


def test_waiting_readers_hold_no_permit_and_no_connection_and_each_gets_its_own(
    make_api, database, statements
):
    api = make_api(max_tenant_requests=5)
    api.provider("host", VCPU=8)
    after = f"after={Reader(api).cursor}"

    with ThreadPoolExecutor(30) as threads:
        of_quota = [threads.submit(waiting, api, after, **TENANT) for _ in range(5)]
        of_pool = [threads.submit(waiting, api, f"{after}&kind=pool") for _ in range(25)]
        try:
            wait_until(lambda: waiters(api) == 30)
            assert database.reader.pool.checkedout() + database.writer.pool.checkedout() <= 1
            assert waiting(api, after, **TENANT).json["events"] == []  # one more than it may have
            claim = schedule_body({"VCPU": 1}, ["job"])
            api.post("/schedule", claim, expect=200, environ_base={keys.PERMITS: 1}, **TENANT)

            statements.clear()
            api.put("/quotas/project", {"limits": {"VCPU": 4}}, expect=200)
            told = [each.result().json["events"] for each in of_quota]
            assert waiters(api) == 25
            assert sum("state_before" in each and "SELECT" in each for each in statements) == 5
        finally:
            api.put("/quotas/project", {"limits": {"VCPU": 5}}, expect=200)
            api.put("/pools/p", {"hosts": "other"}, expect=200)

    assert [[event["kind"] for event in each] for each in told] == [["quota.changed"]] * 5
    assert {each.result().json["events"][0]["kind"] for each in of_pool} == {"pool.changed"}


def test_a_wait_ends_at_its_time_with_a_cursor_past_what_it_left_out(api):
    start, environ = Reader(api).cursor, {keys.MOST_WAITING: lambda: 1}
    api.put("/quotas/project", {"limits": {"VCPU": 4}}, expect=200)

    page = api.get(f"/events?after={start}&kind=pool&wait=0.3", environ_base=environ).json

    assert page == {"events": [], "cursor": Reader(api).cursor, "more": False}


def test_a_reader_that_waits_does_not_fall_behind_what_is_trimmed_meanwhile(api, database):
    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(waiting, api, "last=0&kind=pool")
        wait_until(lambda: waiters(api))
        api.put("/quotas/project", {"limits": {"VCPU": 4}}, expect=200)
        wait_until(lambda: all(each.seen.position for each in api.app._tail._waiters))
        sweep.trim(database, HistorySettings(days=0))
        api.put("/pools/p", {"hosts": "other"}, expect=200)

    assert [each["kind"] for each in answer.result().json["events"]] == ["pool.changed"]


def test_a_token_that_is_revoked_during_a_wait_gets_nothing(make_api, database):
    api, secret = make_api(auth_strategy="token"), database.write(tokens.create, ["admin"])

    with ThreadPoolExecutor(1) as threads:
        answer = threads.submit(waiting, api, "last=0", token=secret)
        wait_until(lambda: waiters(api))
        database.write(tokens.revoke, database.read(tokens.list_all)[0].id)

    assert answer.result().status_code == 401


def test_a_waiting_reader_does_not_hold_up_a_stop(database_url, tmp_path):
    with ThreadPoolExecutor(1) as threads, hosts.default_server(tmp_path, database_url) as url:
        answer = threads.submit(Client(url, "admin").list_events, wait=60)
        time.sleep(1.5)
        assert not answer.done()

        hosts.master(tmp_path).terminate()

        assert answer.result()["events"] == []


def test_followers_on_two_servers_miss_nothing_among_racing_writers(
    database_url, verified, tmp_path_factory
):
    with (
        hosts.default_server(tmp_path_factory.mktemp("one"), database_url, workers=2) as one,
        hosts.default_server(tmp_path_factory.mktemp("other"), database_url) as other,
        Followed([one, other]).running() as followed,
    ):
        followed.wait_for_writes(150)


def test_the_command_follows_what_time_changes_across_a_restart(tmp_path):
    with commands.serving(tmp_path) as server:
        [token] = tmp_path.rglob("admin-token")
        address = server.url.removeprefix("http://")
        command = [commands.BIN / "placement", "events", "--follow", "-f", "json"]
        command += ["--url", server.url, "--token-file", token]
        follower = subprocess.Popen(
            command, env=commands.environment(tmp_path), stdout=subprocess.PIPE, text=True
        )
        made = json.loads(follower.stdout.readline())
    try:
        with (
            commands.serving(tmp_path, "--bind", address),
            Client(server.url, token_file=token) as client,
        ):
            host = client.create_provider("host")["uuid"]
            client.request("POST", f"/resource_providers/{host}/heartbeat", {"ttl": 1})
            kinds = [json.loads(follower.stdout.readline())["kind"] for _ in range(3)]
    finally:
        follower.send_signal(signal.SIGINT)

    assert (made["kind"], made["caller"].endswith(" (placement serve)")) == ("token.created", True)
    assert kinds == ["provider.created", "host.up", "host.down"]
    assert (follower.communicate()[0], follower.returncode) == ("", 0)


def test_the_manuals_controller_programs_a_slot_when_its_booking_is_near(tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/events.md").read_text(), re.DOTALL)
    programmer, programmed = tmp_path / "program-fpga", tmp_path / "programmed"
    programmer.write_text(f'#!/bin/sh\necho "$@" >> "{programmed}"\n')
    programmer.chmod(0o755)

    def book(minutes, project="research"):
        start = datetime.now(UTC) + timedelta(minutes=minutes)
        window = {"start": start, "duration": 3600, "project_id": project, "user_id": "ann"}
        booked = client.create_reservation(schedule_body({"FPGA_CONTEXT": 1}) | window)
        (slot,) = booked["placements"][0]["allocations"]
        return slot

    def last_is_programmed():
        return client.get_provider_traits(slots[-1])["traits"] == [function]

    with commands.serving(tmp_path) as server:
        [token] = tmp_path.rglob("admin-token")
        client = Client(server.url, token_file=token)
        client.apply_fleet(
            {"trees": [{"hosts": "fpga[1-4]", "inventories": {"FPGA_CONTEXT": {"total": 1}}}]}
        )
        client.ensure_trait(function := "CUSTOM_FUNCTION_ZIP")
        book(30), book(1, "others")
        slots = [book(5)]
        environment = commands.environment(tmp_path)
        environment |= {"PLACEMENT_URL": server.url, "PLACEMENT_TOKEN": token.read_text().strip()}
        environment["PATH"] = f"{tmp_path}:{environment['PATH']}"
        controller = subprocess.Popen([sys.executable, "-c", source], env=environment)
        try:
            wait_until(last_is_programmed)
            slots.append(book(5))  # of which only an event can tell it in time
            wait_until(last_is_programmed)
            assert controller.poll() is None
        finally:
            controller.kill()
            controller.wait()

    assert programmed.read_text().splitlines() == [f"{slot} {function}" for slot in slots]
    assert len(source.splitlines()) <= 20
