"""What start-up and `upgrade check` find wrong with Keystone and its token cache."""

import json
import socket
import sys

import pytest

from placement.cmd import status
from placement.model.errors import SetupError
from tests.keystone.stand_in import authtoken_section
from tests.support.processes.hosts import configured_api, write_config
from tests.support.storage import databases

SUCCESS, WARNING, FAILURE = 0, 1, 2
CLIENTS = {
    "pooled": "",
    "unpooled": "memcache_use_advanced_pool = false",
    "encrypted": "memcache_security_strategy = ENCRYPT\nmemcache_secret_key = k",
    "binary": "memcache_sasl_enabled = true\nmemcache_username = u\nmemcache_password = p",
}


@pytest.fixture
def url(tmp_path):
    return databases.synced_file(tmp_path)


@pytest.fixture
def silent():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{not_listening.getsockname()[1]}"


@pytest.fixture
def check(tmp_path, url, capsys):
    def run(text):
        path = write_config(tmp_path, url, text)
        code = status.main(["--config-file", path, "upgrade", "check", "--json"])
        checks = json.loads(capsys.readouterr().out)["checks"]
        return code, {each["check"]: each["details"] for each in checks}

    return run


def test_a_good_set_up_passes(check, stand_in_url):
    code, details = check(authtoken_section(stand_in_url))

    assert (code, details["Keystone"], details["Token cache"]) == (SUCCESS, None, None)


def test_each_fault_of_keystone_is_a_failure_with_its_cause(check, stand_in_url, silent):
    good = authtoken_section(stand_in_url)
    for text, cause in {
        authtoken_section(stand_in_url, "wrong"): "401",
        authtoken_section(f"http://{silent}"): "Connection refused",
        f"{good}interface = admin": "admin endpoint",
        f"{good}region_name = Elsewhere": "Elsewhere",
        authtoken_section(f"https://{silent}") + f"cafile = {__file__}": silent,
    }.items():
        code, details = check(text)
        assert (code, cause in details["Keystone"]) == (FAILURE, True), details


def test_a_user_that_may_not_check_tokens_is_a_warning(check, stand_in_url):
    code, details = check(authtoken_section(stand_in_url).replace("= placement", "= reader"))

    assert (code, "neither the role service nor admin" in details["Keystone"]) == (WARNING, True)


@pytest.mark.parametrize("strategy", ["keystoen", "keystone"])
def test_a_strategy_that_cannot_start_is_a_failure(check, strategy):
    code, details = check(f"[api]\nauth_strategy = {strategy}")

    assert (code, strategy in details["Authentication"]) == (FAILURE, True)


def test_a_catalog_without_keystone_is_not_an_error_of_the_service(tmp_path, url, stand_in_url):
    api = configured_api(tmp_path, url, f"{authtoken_section(stand_in_url)}interface = admin")

    api.get("/traits", token="admin-secret", expect=503)


@pytest.mark.parametrize("options", CLIENTS.values(), ids=list(CLIENTS))
def test_a_cache_that_is_down_only_warns(check, tmp_path, url, stand_in_url, silent, options):
    text = f"{authtoken_section(stand_in_url)}memcached_servers = {silent}\n{options}"

    code, details = check(text)

    assert (code, silent in details["Token cache"]) == (WARNING, True)
    configured_api(tmp_path, url, text).get("/traits", token="admin-secret", expect=200)


@pytest.mark.parametrize(
    ("client", "module", "package"),
    [
        ("pooled", "memcache", "python-memcached"),
        ("unpooled", "memcache", "python-memcached"),
        ("binary", "bmemcached", "python-binary-memcached"),
    ],
)
def test_a_missing_package_stops_start_up_by_name(
    check, tmp_path, url, stand_in_url, silent, monkeypatch, client, module, package
):
    monkeypatch.setitem(sys.modules, module, None)
    for pool in ("_memcache_pool", "_bmemcache_pool"):
        monkeypatch.delitem(sys.modules, f"oslo_cache.{pool}", raising=False)
        monkeypatch.delattr(f"oslo_cache.{pool}", raising=False)
    text = f"{authtoken_section(stand_in_url)}memcached_servers = {silent}\n{CLIENTS[client]}"

    with pytest.raises(SetupError, match=f"needs the package {package}"):
        configured_api(tmp_path, url, text)
    assert check(text)[0] == FAILURE
