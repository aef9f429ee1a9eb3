"""The service under real WSGI servers, configured as deployment tools configure it."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from placement.conf.loading import load
from placement.model.errors import SetupError
from placement.wsgi import logs
from tests.keystone import stand_in
from tests.support.calls.api import credentials
from tests.support.processes import commands
from tests.support.processes.hosts import APPLICATION, GUNICORN, UWSGI, hosted, write_config
from tests.support.processes.servers import threaded_server

KOLLA = """[DEFAULT]
debug = True
log_dir = {folder}
state_path = /var/lib/placement
[api]
use_forwarded_for = true
[oslo_middleware]
enable_proxy_headers_parsing = True
[oslo_concurrency]
lock_path = $state_path/tmp
[placement_database]
connection_recycle_time = 10
max_pool_size = 1
max_overflow = 1000
max_retries = -1
[cache]
backend = oslo_cache.memcache_pool
enabled = True
[oslo_policy]
policy_file = policy.yaml
[profiler]
enabled = true
"""
DEVSTACK = """[DEFAULT]
debug = True
use_syslog = False
logging_default_format_string = %(color)s%(levelname)s %(name)s [-] %(instance)s%(message)s
[api]
auth_strategy = keystone
[oslo_policy]
enforce_new_defaults = True
enforce_scope = True
"""
DEBIAN = """[DEFAULT]
pybasedir = {folder}
log_file = $state_path/placement-api.log
[api]
auth_strategy = keystone
[cors]
[oslo_middleware]
[oslo_policy]
policy_dirs = {folder}/policy.d
[placement]
[profiler]
"""
SCRIPT = commands.BIN / "placement-api"
MOUNTED = [*UWSGI, f"--mount=/placement={APPLICATION}", "--manage-script-name"]
# name: (placement.conf, command, prefix, SCRIPT_NAME, log)
DEPLOYMENTS = {
    "kolla, gunicorn": (KOLLA, [*GUNICORN, APPLICATION], "", "", "placement-api.log"),
    "devstack, uWSGI beneath a prefix": (DEVSTACK, MOUNTED, "/placement", "", "server.log"),
    "Debian, uWSGI": (DEBIAN, [*UWSGI, f"--module={APPLICATION}"], "", "", "placement-api.log"),
    "uWSGI with the script": (
        DEBIAN,
        [*UWSGI, f"--wsgi-file={SCRIPT}"],
        "",
        "",
        "placement-api.log",
    ),
    "gunicorn beneath a prefix": (
        "[DEFAULT]\nuse_json = true\n",
        [*GUNICORN, "--preload", APPLICATION],
        "/placement",
        "/placement",
        "server.log",
    ),
}


@pytest.mark.parametrize(
    ("text", "command", "prefix", "script_name", "log"), DEPLOYMENTS.values(), ids=list(DEPLOYMENTS)
)
def test_a_deployment_serves(tmp_path, database_url, text, command, prefix, script_name, log):
    (tmp_path / "policy.yaml").write_text("{}")
    (tmp_path / "policy.d").mkdir()
    headers = credentials(token="admin-secret")

    with threaded_server(stand_in.app) as keystone:
        text = text.format(folder=tmp_path) + stand_in.authtoken_section(keystone)
        write_config(tmp_path, database_url, text)
        with hosted(command, tmp_path, f"{prefix}/", SCRIPT_NAME=script_name) as host:
            url = host + prefix

            def create(name):
                body = {"name": name}
                return requests.post(f"{url}/resource_providers", json=body, headers=headers)

            roots = [requests.get(root, allow_redirects=False) for root in (url, f"{url}/")]
            refusal = requests.get(f"{url}/traits")
            with ThreadPoolExecutor(4) as threads:
                created = list(threads.map(create, "abcdefgh"))
            # A request is logged after its answer is sent, so the server must not stop before that.
            ids = [response.headers["X-OpenStack-Request-ID"] for response in created]
            commands.wait_until(lambda: all(each in (tmp_path / log).read_text() for each in ids))

    assert [root.json()["versions"][0]["max_version"] for root in roots] == ["1.39"] * 2
    assert refusal.status_code == 401
    logged = (tmp_path / log).read_text()
    for response in created:
        path = f"{prefix}/resource_providers/{response.json()['uuid']}"
        assert response.headers["Location"] == host + path
        assert response.json()["links"][0] == {"rel": "self", "href": path}
        request_id = response.headers["X-OpenStack-Request-ID"]
        assert len([line for line in logged.splitlines() if request_id in line]) == 1
    assert "-secret" not in logged


def test_running_the_wsgi_script_says_what_to_run_instead(tmp_path):
    result = commands.run(tmp_path, SCRIPT)

    assert (result.returncode, "placement serve" in result.stderr) == (1, True)


@pytest.fixture
def set_up_logs(tmp_path, monkeypatch):
    """oslo.log changes the whole process, so all that it touches is put back."""
    monkeypatch.setattr("sys.excepthook", None)
    root = logging.getLogger()
    for logger in (root, *root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            monkeypatch.setattr(logger, "handlers", [])
            for name in ("level", "propagate"):
                monkeypatch.setattr(logger, name, getattr(logger, name))
    yield lambda text: logs.set_up(
        load([write_config(tmp_path, "sqlite://", f"[DEFAULT]\n{text}")])
    )
    for handler in root.handlers:
        handler.close()
    monkeypatch.undo()
    root.setLevel(root.level)  # drops the loggers' cached levels


@pytest.mark.parametrize(("debug", "expected"), [(True, ["fine", "usual"]), (False, ["usual"])])
def test_debug_and_json(set_up_logs, tmp_path, debug, expected):
    set_up_logs(f"debug = {debug}\nuse_json = true\nlog_dir = {tmp_path}\nlog_file = api.json")

    logging.getLogger("placement").debug("fine")
    logging.getLogger("placement").info("usual")

    lines = (tmp_path / "api.json").read_text().splitlines()
    assert [json.loads(line)["message"] for line in lines] == expected


def test_a_logging_file_takes_over(set_up_logs, tmp_path, capsys):
    (tmp_path / "logging.conf").write_text(
        "[loggers]\nkeys = root\n[handlers]\nkeys = out\n[formatters]\nkeys = own\n"
        "[logger_root]\nlevel = INFO\nhandlers = out\n"
        "[handler_out]\nclass = StreamHandler\nargs = (sys.stdout,)\nformatter = own\n"
        "[formatter_own]\nformat = own: %(message)s\n"
    )
    set_up_logs(f"log_config_append = {tmp_path}/logging.conf")

    logging.getLogger("placement.requestlog").info("a line")

    assert capsys.readouterr().out == "own: a line\n"


@pytest.mark.parametrize("option", ["log_dir", "log_config_append"])
def test_a_missing_path_stops_start_up(set_up_logs, tmp_path, option):
    with pytest.raises(SetupError, match=r"Logging cannot be set up: .*absent"):
        set_up_logs(f"{option} = {tmp_path}/absent")
