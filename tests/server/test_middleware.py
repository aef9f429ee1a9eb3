"""What placement.conf sets up around the handlers: CORS, proxies, policy and the request log."""

import logging
import subprocess
import sys

import pytest
from oslo_log import formatters, log

from placement.conf.loading import load
from placement.db import readiness
from placement.model.errors import Unavailable
from placement.wsgi import logs, request_log
from tests.support.calls.api import uuid_of
from tests.support.processes.hosts import configured_api, write_config

NOAUTH = "[api]\nauth_strategy = noauth2\n"
ORIGIN = "https://dashboard.example"
CORS = f"[cors]\nallowed_origin = {ORIGIN}"
PROXIED = "[oslo_middleware]\nenable_proxy_headers_parsing = true"
GLOBAL_ID = f"req-{uuid_of('boot')}"


@pytest.fixture
def configured(tmp_path, database_url):
    return lambda text="": configured_api(tmp_path, database_url, NOAUTH + text)


def test_noauth2_prefers_the_project_header(configured):
    api = configured()
    caller = {"token": "user:first", "roles": "reader", "headers": {"X-Project-Id": "second"}}

    api.get("/usages?project_id=second", expect=200, **caller)
    api.get("/usages?project_id=first", expect=403, **caller)


def test_a_401_says_how_to_authenticate(configured):
    response = configured().get("/traits", token=None, expect=401)

    assert response.headers["WWW-Authenticate"] == 'X-Auth-Token realm="placement"'


@pytest.mark.parametrize(
    ("text", "origin", "allowed"),
    [(CORS, ORIGIN, ORIGIN), (CORS, "https://other.example", None), ("[cors]", ORIGIN, None)],
)
def test_cors_admits_only_the_configured_origin(configured, text, origin, allowed):
    response = configured(text).get("/traits", headers={"Origin": origin}, expect=200)

    assert response.headers.get("Access-Control-Allow-Origin") == allowed


def test_a_browser_may_send_and_read_the_apis_headers(configured):
    api, names = configured(CORS), "x-auth-token,x-openstack-request-id,openstack-api-version"
    asking = {"Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": names}

    preflight = api.request("OPTIONS", "/traits", token=None, headers={"Origin": ORIGIN} | asking)
    answer = api.get("/traits", headers={"Origin": ORIGIN})

    assert preflight.status_code == 200
    assert preflight.headers["Access-Control-Allow-Headers"] == names
    assert names in answer.headers["Access-Control-Expose-Headers"].lower()


@pytest.mark.parametrize("text", ["", CORS])
@pytest.mark.parametrize("method", ["GET", "HEAD", "OPTIONS"])
def test_every_method_of_the_health_check_tells_the_truth(configured, monkeypatch, text, method):
    def fail(_database):
        raise Unavailable("The database is not available.")

    api = configured(text)

    healthy = api.request(method, "/healthcheck", token=None, expect=200)
    monkeypatch.setattr(readiness, "require_answer", fail)
    sick = api.request(method, "/healthcheck", token=None, expect=503)

    assert [bool(each.data) for each in (healthy, sick)] == [method != "HEAD"] * 2
    assert healthy.headers["Content-Length"] == str(len('{"status":"ok"}'))


FORWARDED = {"Forwarded": "proto=https;host=cloud.example"}
X_FORWARDED = {
    "X-Forwarded-Proto": "https",
    "X-Forwarded-Host": "cloud.example",
    "X-Forwarded-Prefix": "/placement",
}


@pytest.mark.parametrize(
    ("text", "headers", "root"),
    [
        (PROXIED, FORWARDED, "https://cloud.example"),
        (PROXIED, X_FORWARDED, "https://cloud.example/placement"),
        ("", FORWARDED | X_FORWARDED, "http://localhost"),
    ],
)
def test_proxy_headers_count_only_when_enabled(configured, text, headers, root):
    response = configured(text).put("/traits/CUSTOM_A", headers=headers, expect=201)

    assert response.headers["Location"] == f"{root}/traits/CUSTOM_A"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("", "policy.yaml"),
        ("", "policy.d/site.yaml"),
        ("policy_file = site.yaml", "site.yaml"),
        ("policy_dirs = rules", "rules/site.yaml"),
    ],
)
def test_a_policy_file_replaces_only_the_rules_it_names(configured, tmp_path, text, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('"placement:traits:list": "role:auditor"\n')
    api = configured(f"[oslo_policy]\n{text}")

    api.get("/traits", roles="auditor", expect=200)
    api.get("/traits", roles="admin", expect=403)
    api.get("/resource_classes", roles="admin", expect=200)


@pytest.mark.parametrize("name", ["policy.yaml", "{folder}/site.yaml", None])
def test_a_named_policy_file_that_is_absent_is_a_warning(configured, tmp_path, caplog, name):
    name = name and name.format(folder=tmp_path)

    api = configured(f"[oslo_policy]\npolicy_file = {name}" if name else "")

    warned = [line for line in caplog.messages if "] policy_file" in line]
    assert [f"names {name}, which does not exist" in line for line in warned] == [True] * bool(name)
    api.get("/traits", roles="admin", expect=200)
    api.get("/traits", roles="member", expect=403)


def test_a_policy_file_that_comes_later_applies(configured, tmp_path, monkeypatch):
    monkeypatch.setattr("placement.api.auth.policy._DECISION_SECONDS", 1e-6)
    api = configured(f"[oslo_policy]\npolicy_file = {tmp_path}/site.yaml")
    api.get("/traits", roles="admin", expect=200)

    (tmp_path / "site.yaml").write_text('"placement:traits:list": "!"')

    api.get("/traits", roles="admin", expect=403)


@pytest.mark.parametrize(("enforced", "status"), [(True, 403), (False, 400)])
def test_an_admin_may_reshape_only_under_the_old_defaults(configured, enforced, status):
    api = configured(f"[oslo_policy]\nenforce_new_defaults = {enforced}")

    api.post("/reshaper", {}, roles="admin", expect=status)


def test_a_system_scope_is_refused(configured):
    api = configured("[oslo_policy]\nenforce_scope = true")

    api.get("/traits", headers={"OpenStack-System-Scope": "all"}, expect=403)


@pytest.mark.parametrize(("sent", "logged"), [(GLOBAL_ID, GLOBAL_ID), (f"{GLOBAL_ID} x", "-")])
def test_a_request_logs_one_line(configured, caplog, sent, logged):
    api = configured()
    caplog.set_level(logging.INFO, request_log.LOG.name)
    caplog.clear()

    response = api.get(
        "/traits/a%0A%22b?c=d", token='zoë "x:lab', headers={"X-OpenStack-Request-ID": sent}
    )
    response.close()

    (line,) = caplog.messages
    request_id = response.headers["X-OpenStack-Request-ID"]
    assert line.endswith(" user: zo%C3%AB%20%22x project: lab")
    assert line.rpartition(" time: ")[0] == (
        f'{request_id} {logged} 127.0.0.1 "GET /traits/a%0A%22b?c=d"'
        f" status: {response.status_code} len: {len(response.data)} microversion: 1.39"
    )


def test_the_quick_format_is_oslo_logs_own(tmp_path):
    conf = load([write_config(tmp_path, "sqlite://", "")]).reread(log.register_options)
    usual = formatters.ContextFormatter(datefmt=conf.log_date_format, config=conf)
    record = logging.LogRecord(request_log.LOG.name, logging.INFO, "", 0, "a line", (), None)

    quick = logs.RequestLineFormatter(usual, conf.log_date_format)

    assert quick.format(record) == usual.format(record)


def test_drop_in_files_are_read_last(tmp_path):
    (tmp_path / "placement.conf.d").mkdir()
    (tmp_path / "placement.conf.d/10-site.conf").write_text("[api]\r\nauth_strategy = token\r\n")

    assert load([write_config(tmp_path, "sqlite://", NOAUTH)]).settings.auth_strategy == "token"


def test_what_is_not_configured_is_not_imported(tmp_path, database_url):
    write_config(tmp_path, database_url, "[cors]\n[oslo_middleware]\n[keystone_authtoken]")
    script = "import sys, placement.wsgi.api; print(*sys.modules)"

    modules = subprocess.check_output(
        [sys.executable, "-c", script], env={"OS_PLACEMENT_CONFIG_DIR": str(tmp_path)}, text=True
    ).split()

    assert "oslo_policy" in modules
    assert {"keystonemiddleware", "oslo_middleware", "webob"}.isdisjoint(modules)
