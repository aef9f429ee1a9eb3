"""The service beside a real Keystone and memcached. Only `make test-keystone` runs this file."""

import contextlib
import getpass
import grp
import os
import pwd
import socket
import subprocess
import time
from pathlib import Path

import pytest
import requests

from placement.cmd import status
from tests.cluster.nodes import free_ports, program
from tests.keystone.stand_in import authtoken_section
from tests.support.calls.api import credentials
from tests.support.processes.hosts import APPLICATION, GUNICORN, hosted, write_config

BIN = Path(__file__).parents[2] / ".venv-keystone/bin"
PASSWORD = "secret"
# Keystone parses the command line too, so it must not see gunicorn's arguments.
LAUNCHER = """import sys, gunicorn.app.wsgiapp
server = gunicorn.app.wsgiapp.WSGIApplication()
del sys.argv[1:]
server.run()
"""
KEYSTONE = [
    *(str(BIN / "python"), "-c", LAUNCHER),
    *("--bind=fd://{socket}", "keystone.wsgi.api:application"),
]
SHORT_LIFE_SECONDS = 3


def manage(folder, *arguments):
    command = [BIN / "keystone-manage", "--config-file", folder / "keystone.conf", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def log_in(url, user, project):
    domain = {"domain": {"id": "default"}}
    password = {"user": {"name": user, "password": PASSWORD} | domain}
    auth = {
        "identity": {"methods": ["password"], "password": password},
        "scope": {"project": {"name": project} | domain},
    }
    response = requests.post(f"{url}/v3/auth/tokens", json={"auth": auth})
    assert response.status_code == 201, response.text
    return response.headers["X-Subject-Token"], response.json()["token"]["project"]["id"]


def add_user(url, user, project, role):
    admin = requests.Session()
    admin.headers["X-Auth-Token"] = log_in(url, "admin", "admin")[0]

    def create(kind, **fields):
        body = {kind: fields | {"domain_id": "default"}}
        return admin.post(f"{url}/v3/{kind}s", json=body).json()[kind]["id"]

    (found,) = admin.get(f"{url}/v3/roles?name={role}").json()["roles"]
    project_id = create("project", name=project)
    user_id = create("user", name=user, password=PASSWORD)
    grant = f"{url}/v3/projects/{project_id}/users/{user_id}/roles/{found['id']}"
    admin.put(grant).raise_for_status()


@pytest.fixture(scope="module")
def keystone_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keystone")
    (folder / "keystone.conf").write_text(f"""[database]
connection = sqlite:///{folder}/keystone.db
[identity]
password_hash_rounds = 4
[cache]
enabled = false
[fernet_tokens]
key_repository = {folder}/keys
[fernet_receipts]
key_repository = {folder}/keys
""")
    user, group = pwd.getpwuid(os.getuid()).pw_name, grp.getgrgid(os.getgid()).gr_name
    manage(folder, "db_sync")
    manage(folder, "fernet_setup", "--keystone-user", user, "--keystone-group", group)
    return folder


@pytest.fixture(scope="module")
def keystone(keystone_folder):
    with hosted(KEYSTONE, keystone_folder, OS_KEYSTONE_CONFIG_DIR=str(keystone_folder)) as url:
        options = [f"--bootstrap-password={PASSWORD}", f"--bootstrap-internal-url={url}/v3"]
        manage(keystone_folder, "bootstrap", *options)
        add_user(url, "placement", "service", "service")
        add_user(url, "tenant", "tenant", "reader")
        yield url


def cache_statistics(port):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"stats\r\nquit\r\n")
        return dict(line.split()[1:3] for line in connection.makefile() if line.startswith("STAT"))


@pytest.fixture(scope="module")
def memcached():
    (port,) = free_ports(1)
    options = ["--listen=127.0.0.1", f"--port={port}", f"--user={getpass.getuser()}"]
    with subprocess.Popen([program("memcached"), *options]) as process:
        while process.poll() is None:
            with contextlib.suppress(ConnectionRefusedError):
                cache_statistics(port)
                break
        yield port
        process.terminate()


@pytest.fixture(scope="module")
def config(keystone, memcached, session_database, session_database_url, tmp_path_factory):
    """The path of a placement.conf that caches tokens as kolla-ansible's does."""
    cache = f"""memcached_servers = 127.0.0.1:{memcached}
memcache_security_strategy = ENCRYPT
memcache_secret_key = key
"""
    text = authtoken_section(keystone, PASSWORD) + cache
    return write_config(tmp_path_factory.mktemp("placement"), session_database_url, text)


@pytest.fixture(scope="module")
def call(config):
    with hosted([*GUNICORN, APPLICATION], Path(config).parent) as url:
        # Each request also claims the roles admin and service in a header, to no effect.
        yield lambda token, path, method="GET", body=None: requests.request(
            method, url + path, json=body, headers=credentials(token=token)
        )


def test_the_upgrade_check_passes(config, capsys):
    assert status.main(["--config-file", config, "upgrade", "check"]) == 0
    assert capsys.readouterr().out.count("Result: Success") == 4


def test_a_checked_token_comes_from_memcached(keystone, memcached, call):
    token, _ = log_in(keystone, "admin", "admin")
    before = cache_statistics(memcached)

    assert [call(token, "/traits").status_code for _ in range(3)] == [200] * 3

    after = cache_statistics(memcached)
    assert [int(after[key]) - int(before[key]) for key in ("cmd_set", "get_hits")] == [1, 2]


def test_an_admin_writes_and_reads(keystone, call):
    token, _ = log_in(keystone, "admin", "admin")

    assert call(token, "/resource_providers", "POST", {"name": "host"}).status_code == 200
    (found,) = call(token, "/resource_providers?name=host").json()["resource_providers"]
    assert found["name"] == "host"
    assert call(token, "/reshaper", "POST", {}).status_code == 403


def test_a_service_schedules_and_may_reshape(keystone, call):
    token, _ = log_in(keystone, "placement", "service")

    assert call(token, "/allocation_candidates?resources=VCPU:1").status_code == 200
    assert call(token, "/reshaper", "POST", {}).status_code == 400  # past the policy


def test_a_reader_sees_only_its_own_projects_usages(keystone, call):
    token, own = log_in(keystone, "tenant", "tenant")
    _, other = log_in(keystone, "admin", "admin")

    assert call(token, f"/usages?project_id={own}").json() == {"usages": {}}
    assert call(token, f"/usages?project_id={other}").status_code == 403
    assert call(token, "/resource_providers").status_code == 403


def test_a_token_is_refused_once_it_expires(keystone_folder, call, tmp_path):
    variables = {
        "OS_KEYSTONE_CONFIG_DIR": str(keystone_folder),
        "OS_TOKEN__EXPIRATION": str(SHORT_LIFE_SECONDS),
    }
    with hosted(KEYSTONE, tmp_path, **variables) as hasty_keystone:
        token, _ = log_in(hasty_keystone, "admin", "admin")
        assert call(token, "/resource_providers").status_code == 200
    time.sleep(SHORT_LIFE_SECONDS + 1)

    assert call(token, "/resource_providers").status_code == 401


@pytest.mark.parametrize("token", [None, "made-up"])
def test_without_a_valid_token_only_open_routes_answer(keystone, call, token):
    refusal = call(token, "/resource_providers")

    assert refusal.status_code == 401
    assert refusal.headers["WWW-Authenticate"] == f'Keystone uri="{keystone}"'
    assert call(token, "/").status_code == 200
