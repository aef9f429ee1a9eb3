"""The health check, the metrics, and what the log may hold."""

import contextlib
import logging
import os
import re
import socket
import tempfile
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
import requests
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from placement.api.metrics import exposition, multiprocess
from placement.db import readiness, tables
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from placement.service import tokens
from placement.wsgi import request_log
from tests.keystone import stand_in
from tests.support.calls import apps
from tests.support.calls.api import Api, claim_body, credentials, uuid_of
from tests.support.calls.pods import node_fleet
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import NUMA, SHARES, numa_host, schedule, schedule_body
from tests.support.processes import hosts, servers
from tests.support.storage import databases

NOAUTH = "[api]\nauth_strategy = noauth2\n"
ONE = "/allocations/{consumer_uuid}"
ETC = Path(__file__).parents[2] / "etc"


class ClosingApi(Api):
    """As a server does, since that is when a request is counted."""

    def request(self, *args, **options):
        return super().request(*args, buffered=True, **options)


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(request_log, "METRICS", request_log.RequestMetrics())


@pytest.fixture
def url(tmp_path):
    """Nothing here depends on the engine."""
    return databases.synced_file(tmp_path)


@pytest.fixture
def watched(tmp_path, url):
    return ClosingApi(hosts.configured_api(tmp_path, url, NOAUTH).app)


def samples(text, name):
    """By the values of their labels, in the order of the labels' names."""
    return {
        tuple(value for _, value in sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"placement_{name}"
    }


def test_the_health_check_needs_no_token(api):
    assert api.get("/healthcheck", token=None, expect=200).json == {"status": "ok"}


@pytest.mark.parametrize("hangs", [False, True])
def test_a_database_that_is_down_or_hangs_gives_a_503(monkeypatch, hangs):
    monkeypatch.setattr(readiness, "TIMEOUT_SECONDS", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if hangs:
            silent.listen()
        settings = apps.settings_for(f"mysql://user@127.0.0.1:{silent.getsockname()[1]}/name")
        api = Api(apps.build_app(settings, Database(settings.database)))

        api.get("/healthcheck", token=None, expect=503)
        if not hangs:
            assert samples(api.get("/metrics", expect=200).text, "database_up") == {(): 0}


def test_capacity_and_use_come_from_the_database(api):
    api.provider("a", VCPU=4)
    api.provider("a:numa0", "a", VCPU={"total": 4, "allocation_ratio": 2.0})
    api.provider("b", VCPU=2)
    api.put("/pools/pinned", {"hosts": "a"}, expect=200)
    api.claim("guest", {"a:numa0": {"VCPU": 3}})

    text = api.get("/metrics", expect=200).text

    assert samples(text, "capacity") == {("pinned", "VCPU"): 12, ("", "VCPU"): 2}
    assert samples(text, "used") == {("pinned", "VCPU"): 3, ("", "VCPU"): 0}


def test_hosts_and_devices_are_counted_by_state(api, database):
    api.provider("disk", traits=[SHARES], DISK_GB=9)
    api.put("/pools/gpus", {"hosts": "up,down,both"}, expect=200)
    for host in ("up", "down", "both"):
        api.provider(host)
        api.provider(f"{host}:node", host, [NUMA], PCPU=4, CUSTOM_HUGEPAGES_2M=8)
        api.provider(f"{host}:gpu", f"{host}:node", PGPU=1)
        beat = {"ttl": 60 if host == "up" else 1, "waiting": "why" if host == "up" else None}
        api.post(f"/resource_providers/{uuid_of(host)}/heartbeat", beat)
    api.provider("plain", VGPU=4)
    api.set_enabled("both", False)
    earlier = {"alive_until": tables.provider_states.c.alive_until - 2000}
    database.write(lambda each: each.execute(sa.update(tables.provider_states).values(earlier)))
    gpu = {"name": "lost:gpu:0000:01:00.0", "parent": "lost", "inventories": {"PGPU": {"total": 1}}}
    for found in ([gpu], []):
        report = {"reporter": "r", "ttl": 60, "providers": [{"name": "lost"}, *found]}
        api.post("/reports", report, expect=200)

    def counts(name):
        return {k: n for k, n in samples(api.get("/metrics", expect=200).text, name).items() if n}

    of_pool = {("gpus", state): 1 for state in ("up", "down", "disabled")}
    assert counts("hosts") == of_pool | {("", "unmonitored"): 1, ("", "up"): 1}
    assert counts("hosts_waiting") == {("gpus",): 1}
    assert counts("devices") == {
        **{("gpus", "PGPU", state): 1 for state in ("in_service", "down", "disabled")},
        ("", "PGPU", "missing"): 1,
        ("", "VGPU", "in_service"): 1,
    }
    api.set_enabled("up:node", False)
    assert counts("devices")["gpus", "PGPU", "disabled"] == 2
    api.replace("plain", "traits", ["COMPUTE_STATUS_DISABLED"])
    assert counts("hosts")["", "disabled"] == counts("devices")["", "VGPU", "disabled"] == 1


def test_the_largest_on_one_node_is_that_of_the_usage_route(api):
    api.put("/pools/weak", {"hosts": "weak", "topology_policy": "none"}, expect=200)
    for host, free in {
        "weak": [4],
        "off": [9],
        "part": [8, 1],
        "twin": [8, 1],
        "a": [3, 5],
    }.items():
        numa_host(api, host, free, total=9)
    api.provider("capped", PCPU={"total": 64, "max_unit": 2})
    seen = []

    for name in ("off", "part:numa0", "twin:numa0"):
        api.set_enabled(name, False)
        usage = api.get("/fleet/usage").json["usage"]
        seen.append(samples(api.get("/metrics").text, "largest_on_one_node"))
        assert seen[-1] == {(e["pool"] or "", "PCPU"): e["largest_on_one_node"] for e in usage}

    assert [each["", "PCPU"] for each in seen] == [8, 8, 5]


def test_what_is_borrowed_is_apart_from_what_is_used(api):
    api.provider("host", VCPU=8, PGPU=8)
    api.put(
        "/quotas/project", {"limits": {"VCPU": 3}, "borrow": {"VCPU": 4, "PGPU": 1}}, expect=200
    )
    schedule(api, {"VCPU": 2}, ["spot"], preemptible=True, ttl=60)

    text, cpus, gpus = (
        api.get("/metrics", expect=200).text,
        ("project", "VCPU"),
        ("project", "PGPU"),
    )

    assert (samples(text, "quota_limit"), samples(text, "quota_used")) == ({cpus: 3}, {cpus: 0})
    assert samples(text, "quota_borrow") == {cpus: 4, gpus: 1}
    assert samples(text, "quota_borrowed") == {cpus: 2, gpus: 0}


def test_quotas_and_reservations_at_risk(api, database):
    project, diary = 'a "b" \\', Diary(api, database)
    api.put(f"/quotas/{quote(project)}", {"limits": {"VCPU": 3}}, expect=200)
    for host, start in (("now", 0), ("later", 5)):
        api.provider(host, VCPU=1)
        diary.book(f"on {host}", {"VCPU": 1}, start, 9, project=project, hosts=[host])
    api.set_enabled("later", False)

    text = api.get("/metrics", expect=200).text

    assert samples(text, "quota_limit") == {(project, "VCPU"): 3}
    assert samples(text, "quota_used") == {(project, "VCPU"): 2}
    assert samples(text, "reservations") == {("pending",): 1, ("active",): 1}
    assert samples(text, "reservations_at_risk") == {("pending",): 1, ("active",): 0}


def test_a_scrape_takes_as_many_statements_and_series_for_more_hosts(api, statements):
    sizes = []
    for count in (2, 40):
        api.post("/fleet/apply", node_fleet(f"node[1-{count}]", 2, 2, gpus=[0]), expect=200)
        statements.clear()
        lines = api.get("/metrics", expect=200).text.splitlines()
        sizes.append((len(statements), len([each for each in lines if 'pool="' in each])))

    assert sizes[0] == sizes[1]


def test_the_alerts_and_the_dashboard_name_only_metrics_that_exist(watched):
    watched.provider("host", VCPU=1)
    watched.claim("guest", {"host": {"VCPU": 1}})
    files = ETC / "prometheus/alerts.yml", ETC / "grafana/dashboard.json"

    named = set(re.findall(r"placement_\w+", "".join(each.read_text() for each in files)))

    assert len(named) > 10
    assert named <= set(re.findall(r"placement_\w+", watched.get("/metrics").text))


@pytest.mark.parametrize("strategy", ["token", "keystone"])
def test_a_monitors_token_gets_the_metrics_and_nothing_else(tmp_path, url, strategy):
    with (
        servers.threaded_server(stand_in.app) as keystone,
        contextlib.closing(Database(DatabaseSettings(url))) as database,
    ):
        settings = f"[api]\nauth_strategy = {strategy}\n{stand_in.authtoken_section(keystone)}"
        api = hosts.configured_api(tmp_path, url, settings)
        monitor, admin = (database.write(tokens.create, [each]) for each in ("monitor", "admin"))
        calls = ("/metrics", monitor), ("/traits", monitor), ("/metrics", admin)

        statuses = [api.get(path, token=secret).status_code for path, secret in calls]

        assert statuses == ([200, 403, 200] if strategy == "token" else [200, 401, 401])
        database.write(tokens.revoke, 1)
        api.get("/metrics", token=monitor, expect=401)


def test_claims_and_conflicts(watched):
    watched.provider("host", VCPU=1)
    watched.claim("first", {"host": {"VCPU": 1}})
    watched.claim("first", {"host": {"VCPU": 1}}, expect=409)
    watched.claim("lost", {"nowhere": {"VCPU": 1}}, expect=400)
    watched.post("/schedule", schedule_body({"VCPU": 1}), expect=200)
    watched.post("/schedule", schedule_body({"VCPU": 1}, ["late"]), expect=409)
    watched.claim("first", {}, generation=1)

    text = watched.get("/metrics", expect=200).text

    assert samples(text, "claims_total") == {
        ("granted", ONE): 1,
        ("refused", ONE): 1,
        ("failed", ONE): 1,
        ("refused", "/schedule"): 1,
    }
    assert samples(text, "conflicts_total") == {
        ("placement.concurrent_update",): 1,
        ("placement.schedule.no_fit",): 1,
    }


def test_no_label_is_a_callers_text(watched):
    for name in ("a", "b"):
        watched.get(f"/allocations/{uuid_of(name)}")
        watched.get(f"/{name}")
        watched.request(name.upper(), "/traits", token=None)

    text = watched.get("/metrics", expect=200).text

    series = {("GET", ONE): "200", ("other", "other"): "404", ("other", "/traits"): "401"}
    assert samples(text, "request_duration_seconds_count") == dict.fromkeys(series, 2)
    assert samples(text, "requests_total") == {(*key, each): 2 for key, each in series.items()}


GUNICORN = [*hosts.GUNICORN, "--workers=2", "--worker-class=sync", "--threads=1"]
UWSGI = [*hosts.UWSGI, "--processes=2", "--threads=1", "--socket-timeout=60"]
TWO_PLAIN_WORKERS = {
    "gunicorn": [*GUNICORN, hosts.APPLICATION],
    "gunicorn, preloaded": [*GUNICORN, f"--config={ETC}/gunicorn.conf.py", hosts.APPLICATION],
    "uWSGI": [*UWSGI, "--lazy-apps", f"--module={hosts.APPLICATION}"],
    "uWSGI, preloaded": [*UWSGI, f"--module={hosts.APPLICATION}"],
}


@pytest.mark.parametrize("command", TWO_PLAIN_WORKERS.values(), ids=list(TWO_PLAIN_WORKERS))
def test_any_worker_gives_the_counts_of_all(tmp_path, url, command):
    hosts.write_config(tmp_path, url, NOAUTH)
    with hosts.hosted(command, tmp_path, probe=None, TMPDIR=str(tmp_path)) as address:
        # One worker waits for this request, so the other must take the next.
        with socket.create_connection(("127.0.0.1", urlsplit(address).port), 60) as slow:
            requests.get(address, timeout=60)
            slow.sendall(b"GET / HTTP/1.0\r\n\r\n")
            while slow.recv(4096):
                pass
        for _ in range(100):  # a request is counted only after its answer
            text = requests.get(f"{address}/metrics", headers=credentials(), timeout=60).text
            if (count := samples(text, "requests_total").get(("GET", "/", "200"))) == 2:
                break

    log = (tmp_path / "server.log").read_text()
    assert len(set(re.findall(r'(\d+) INFO placement.requestlog .*"GET /"', log))) == count == 2


def test_a_new_worker_counts_on_in_the_files_of_one_that_has_ended(watched):
    def worker_that_has_counted():
        worker = request_log.RequestMetrics()
        worker.record({"REQUEST_METHOD": "GET"}, "404", 0.5)
        return worker

    _alive = worker_that_has_counted()
    for _ in range(3):
        worker_that_has_counted()

    sizes = {each.name: each.stat().st_size for each in multiprocess.server_folder({}).glob("*.db")}
    names = "counter_0.db", "counter_1.db", "histogram_0.db", "histogram_1.db"
    assert sizes == dict.fromkeys(names, 512 * 1024)
    text = watched.get("/metrics").text
    assert samples(text, "requests_total") == {("other", "other", "404"): 4}
    assert samples(text, "request_duration_seconds_sum") == {("other", "other"): 2}


def test_only_the_folders_of_ended_servers_are_removed(tmp_path):
    own = multiprocess.server_folder({})
    ended = own.with_name(own.name.removesuffix(str(os.getpid())) + str(2**22 + 1))
    ended.mkdir(0o700)

    multiprocess.remove_abandoned_folders()

    assert list(tmp_path.iterdir()) == [own]


def test_a_folder_that_others_can_write_is_not_used(watched, caplog):
    folder = multiprocess.server_folder({})
    folder.chmod(0o777)

    watched.get("/", expect=200)
    answer = watched.get("/metrics", expect=200)

    assert answer.content_type == exposition.CONTENT_TYPE
    assert list(folder.iterdir()) == []
    assert caplog.text.count("Requests are not counted") == 1


def test_logs_carry_request_ids_and_never_tokens(tmp_path, url, caplog):
    api = ClosingApi(hosts.configured_api(tmp_path, url, "").app)
    with contextlib.closing(Database(DatabaseSettings(url))) as database:
        secret = database.write(tokens.create, ["admin"])
        caplog.set_level(logging.DEBUG)
        caplog.set_level(logging.DEBUG, "sqlalchemy.engine")
        answers = [
            api.get("/traits", token=secret, expect=200),
            api.get("/traits", token=f"{secret}x", expect=401),
            api.post("/reshaper", {}, token=secret, expect=403),
            api.put(f"/allocations/{uuid_of('a')}", claim_body({}, "x"), token=secret, expect=400),
        ]
        database.write(lambda connection: connection.exec_driver_sql("DROP TABLE tokens"))
    # Not through `api`, which accepts only the answers in the API reference.
    failed = api.app.test_client().get("/traits", headers={"X-Auth-Token": secret}, buffered=True)

    ids = [answer.headers["X-OpenStack-Request-ID"] for answer in (*answers, failed)]
    assert failed.status_code == 500
    assert [caplog.text.count(each) for each in ids] == [1, 1, 1, 1, 2]
    assert "no such table: tokens" in caplog.text
    assert secret not in caplog.text
