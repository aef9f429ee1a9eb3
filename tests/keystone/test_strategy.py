import sys

import pytest

from placement.conf.loading import load
from placement.model.errors import SetupError
from tests.keystone.stand_in import authtoken_section
from tests.support.calls.api import error_of
from tests.support.calls.route_table import GUARDED, send
from tests.support.processes.hosts import configured_api, write_config

SECTION = authtoken_section("http://127.0.0.1")
STRATEGIES = {
    "nothing is set": ("", "token"),
    "a packaged file's empty sections": ("[api]\nauth_strategy =\n[keystone_authtoken]", "token"),
    "Keystone is configured": (SECTION, "keystone"),
    "the option wins over the section": (f"{SECTION}[api]\nauth_strategy = token", "token"),
    "the old spelling": ("[DEFAULT]\nauth_strategy = noauth2", "noauth2"),
    "both spellings": ("[DEFAULT]\nauth_strategy = noauth2\n[api]\nauth_strategy = token", "token"),
}


@pytest.mark.parametrize(("text", "expected"), STRATEGIES.values(), ids=list(STRATEGIES))
def test_the_strategy(tmp_path, text, expected):
    assert load([write_config(tmp_path, "sqlite://", text)]).settings.auth_strategy == expected


REFUSED = {
    "a misspelt strategy": ("[api]\nauth_strategy = keystoen", "'keystoen', but must be keystone"),
    "no credentials": ("[api]\nauth_strategy = keystone", "auth_type is not set"),
    "a misspelt plugin": (SECTION.replace("= password", "= pasword"), "pasword could not be found"),
    "no auth_url": ("[keystone_authtoken]\nauth_type = password", "auth_url"),
    "a bare dollar sign": (authtoken_section("http://127.0.0.1", "a$b"), r"Write \$\$"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=list(REFUSED))
def test_start_up_is_refused(tmp_path, database_url, text, message):
    with pytest.raises(SetupError, match=message):
        configured_api(tmp_path, database_url, text)


def test_a_missing_extra_stops_start_up(tmp_path, database_url, monkeypatch):
    monkeypatch.delitem(sys.modules, "placement.api.auth.keystone", raising=False)
    monkeypatch.setitem(sys.modules, "keystonemiddleware", None)

    with pytest.raises(SetupError, match=r"pip install 'fleet-placement\[keystone\]'"):
        configured_api(tmp_path, database_url, SECTION)


CLAIMED = {
    "X-Identity-Status": "Confirmed",
    "X-User-Id": "admin",
    "X-Project-Id": "other",
    "OpenStack-System-Scope": "all",
}
ANSWERS = [
    ("admin-secret", "/resource_providers", 200),
    ("reader-secret", "/usages?project_id=own", 200),
    ("reader-secret", "/usages?project_id=other", 403),
    ("reader-secret", "/resource_providers", 403),
    ("system-secret", "/resource_providers", 403),
    ("domain-secret", "/resource_providers", 403),
    ("expired-secret", "/resource_providers", 401),
    ("unknown", "/resource_providers", 401),
    (None, "/resource_providers", 401),
    (None, "/", 200),
    ("unknown", "/", 200),
]


@pytest.mark.parametrize(("token", "path", "status"), ANSWERS)
def test_only_the_token_counts(tmp_path, database_url, stand_in_url, token, path, status):
    text = f"{authtoken_section(stand_in_url)}delay_auth_decision = true"
    api = configured_api(tmp_path, database_url, text)

    response = api.get(path, token=token, roles="admin", headers=CLAIMED, expect=status)

    challenge = f'Keystone uri="{stand_in_url}"' if status == 401 else None
    assert response.headers.get("WWW-Authenticate") == challenge


def test_the_body_still_reaches_the_handler(tmp_path, database_url, stand_in_url):
    api = configured_api(tmp_path, database_url, authtoken_section(stand_in_url))

    assert api.post("/resource_providers", {"name": "a"}, token="admin-secret").json["name"] == "a"


def test_a_wrong_service_password_is_not_the_callers_fault(tmp_path, database_url, stand_in_url):
    api = configured_api(tmp_path, database_url, authtoken_section(stand_in_url, "wrong"))

    response = api.get("/traits", token="admin-secret", expect=503)

    assert "Keystone" in error_of(response)["detail"]
    api.get("/", expect=200)


def test_keystones_roles_with_the_names_of_ours_give_nothing(tmp_path, database_url, stand_in_url):
    api = configured_api(tmp_path, database_url, authtoken_section(stand_in_url))

    assert {send(api, each, token="own-roles-secret").status_code for each in GUARDED} == {403}


# name: (policy.yaml, token, the statuses of a read and of creating a host)
GRANTS = {
    "scheduler": ("scheduler_api: role:scheduler", "own-roles-secret", (200, 403)),
    "agent, which has no hosts": ("agent_api: role:agent", "agent-secret", (200, 403)),
    "another role as an agent": ("agent_api: role:operator", "operator-secret", (200, 200)),
    "agent takes nothing away": (
        "admin_or_service_api: role:operator",
        "operator-secret",
        (200, 200),
    ),
}


@pytest.mark.parametrize(("rules", "token", "statuses"), GRANTS.values(), ids=list(GRANTS))
def test_a_policy_file_grants_a_role(tmp_path, database_url, stand_in_url, rules, token, statuses):
    (tmp_path / "policy.yaml").write_text(rules)
    api = configured_api(tmp_path, database_url, authtoken_section(stand_in_url))

    read = api.get("/resource_providers", token=token)
    write = api.post("/resource_providers", {"name": "host"}, token=token)

    assert (read.status_code, write.status_code) == statuses
