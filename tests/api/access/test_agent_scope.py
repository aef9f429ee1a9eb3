"""An agent's token writes the trees of its own hosts, and exports, and nothing else."""

import pytest

from placement.api.app import create_app
from placement.api.auth import authenticators
from placement.model.errors import Invalid
from placement.model.identity import ANYONE
from placement.service import scope, tokens
from placement.service.provider_side import custom_names, inventories, pools, states
from placement.service.reads.catalog import TRAITS
from tests.support.calls import apps
from tests.support.calls.api import Api, claim_body, uuid_of
from tests.support.storage import databases

PROVIDERS = "/resource_providers"


@pytest.fixture
def agent(api, database, make_api):
    for name, parent in [
        ("n1", None),
        ("n1:numa0", "n1"),
        ("other", None),
        ("other:numa0", "other"),
        ("export:10.0.0.1:/data", None),
    ]:
        api.provider(name, parent, VCPU=4)
    secret = database.write(tokens.create, ["agent"], hosts="n[1-2]")
    served = make_api(auth_strategy="token")
    return lambda *request, **options: served.request(*request, token=secret, **options)


def at(name, part=""):
    return f"{PROVIDERS}/{uuid_of(name)}{part}"


def contents_writes(name):
    one = {"resource_provider_generation": 1}
    return [
        ("PUT", at(name, "/inventories"), one | {"inventories": {}}),
        ("POST", at(name, "/inventories"), {"resource_class": "PGPU", "total": 1}),
        ("PUT", at(name, "/inventories/VCPU"), one | {"total": 2}),
        ("DELETE", at(name, "/inventories/VCPU")),
        ("DELETE", at(name, "/inventories")),
        ("PUT", at(name, "/traits"), one | {"traits": ["HW_NUMA_ROOT"]}),
        ("DELETE", at(name, "/traits")),
        ("PUT", at(name, "/aggregates"), one | {"aggregates": [uuid_of("row")]}),
    ]


def host_writes(name):
    return [
        ("PUT", at(name, "/cpus"), {"cores": [[0]]}),
        ("PUT", at(name, "/status"), {"enabled": False}),
        ("POST", at(name, "/heartbeat"), {"ttl": 60}),
        ("DELETE", at(name, "/heartbeat")),
        ("POST", PROVIDERS, {"name": "child", "parent_provider_uuid": uuid_of(name)}),
        ("PUT", at(name), {"name": "n2"}),
        ("DELETE", at(name)),
    ]


def moved(name, parent):
    return "PUT", at(name), {"name": name, "parent_provider_uuid": parent and uuid_of(parent)}


EXPORT = "export:10.0.0.1:/data"
EMPTIED = {"resource_provider_generation": 1, "inventories": {}}
REFUSED = [
    *contents_writes("other"),
    *contents_writes("other:numa0"),
    *host_writes("other"),
    *host_writes("other:numa0"),
    *host_writes(EXPORT),
    *contents_writes(EXPORT)[:6],
    ("POST", "/reports", {"reporter": "r", "ttl": 9, "providers": [{"name": "other"}]}),
    ("POST", PROVIDERS, {"name": "n3"}),
    ("PUT", at("n1"), {"name": "n3"}),
    ("PUT", at("n1"), {"name": "export:a:/b"}),
    moved("other:numa0", "n1"),
    moved("n1:numa0", "other"),
    moved("n1:numa0", EXPORT),
    moved("n1:numa0", None),
    moved(EXPORT, "n1"),
    *(
        ("POST", "/reshaper", {"inventories": {uuid_of(name): EMPTIED}, "allocations": {}})
        for name in ("n1", "other")
    ),
    ("POST", "/fleet/apply", {"trees": [{"name": "other", "traits": []}]}),
    ("DELETE", f"/trees/{uuid_of('other')}"),
    ("PUT", f"/allocations/{uuid_of('vm')}", claim_body({"n1": {"VCPU": 1}})),
    ("PUT", "/pools/mine", {"hosts": "other"}),
    ("DELETE", "/traits/CUSTOM_X"),
    ("DELETE", "/resource_classes/CUSTOM_X"),
]


def test_every_write_outside_its_hosts_is_refused_and_changes_nothing(agent, database):
    before = database.read(databases.contents)

    allowed = [request for request in REFUSED if agent(*request).status_code != 403]

    assert allowed == []
    assert database.read(databases.contents) == before


def test_it_writes_what_its_hosts_have(agent):
    assert 403 not in [agent(*request).status_code for request in contents_writes("n1:numa0")]


def test_on_an_export_it_writes_only_disk_space_and_cannot_undo_its_sharing(agent):
    def put(part, value):
        generation = agent("GET", at(EXPORT)).json["generation"]
        body = {part: value, "resource_provider_generation": generation}
        return agent("PUT", at(EXPORT, f"/{part}"), body).status_code

    shares, inventories = "MISC_SHARES_VIA_AGGREGATE", {"VCPU": {"total": 4}}
    assert put("inventories", inventories | {"DISK_GB": {"total": 9}}) == 200
    assert (put("traits", [shares]), put("aggregates", [uuid_of("row")])) == (200, 200)
    assert put("inventories", inventories | {"PCPU": {"total": 9}}) == 403
    assert (put("traits", [shares, "COMPUTE_STATUS_DISABLED"]), put("traits", [])) == (403, 403)


def test_it_reports_its_hosts_and_creates_names_and_exports(agent):
    for request in [
        *host_writes("n1:numa0")[:5],
        ("POST", PROVIDERS, {"name": "n2"}),
        ("POST", PROVIDERS, {"name": "export:10.0.0.2:/data"}),
        ("PUT", "/traits/CUSTOM_SSL"),
        ("PUT", "/resource_classes/CUSTOM_SLOT"),
        ("GET", "/pools?host=n1"),
    ]:
        assert agent(*request).status_code < 300, request
    agent("PUT", "/resource_classes/CUSTOM_SLOT", {"name": "CUSTOM_X"}, version="1.6", expect=403)


class AllowEverything:
    warning = None

    def require(self, rule, identity, target):
        pass

    def owner(self, endpoint, identity):
        return ANYONE


@pytest.mark.usefixtures("agent")
def test_the_scope_holds_whatever_the_policy_allows(database, database_url):
    secret = database.write(tokens.create, ["agent"], hosts="n[1-2]")
    settings = apps.settings_for(database_url)
    lax = Api(create_app(settings, database, authenticators.token(database), AllowEverything()))
    before = database.read(databases.contents)

    for request in [
        ("PUT", "/pools/mine", {"hosts": "n1"}),
        ("DELETE", "/pools/mine"),
        ("PUT", "/maintenance/mine", {"hosts": "n1"}),
        ("PUT", "/maintenance/mine", {"hosts": "n1", "dry_run": True}),
        ("DELETE", "/maintenance/mine"),
        ("PUT", "/topology", {"levels": ["rack"], "domains": [{"path": ["r"], "hosts": "n1"}]}),
        ("POST", "/fleet/apply", {"pools": {"mine": {"hosts": "n1"}}}),
        ("POST", "/fleet/apply", {"trees": [{"hosts": "n[2-9]"}]}),
        ("POST", "/fleet/apply", {"trees": [{"name": "n2", "descendants": [{"name": "other"}]}]}),
        ("DELETE", f"/trees/{uuid_of('n1')}"),
        ("DELETE", "/traits/CUSTOM_X"),
    ]:
        lax.request(*request, token=secret, expect=403)

    assert database.read(databases.contents) == before
    lax.post("/fleet/apply", {"trees": [{"name": "n2"}]}, token=secret, expect=200)


def test_a_write_that_was_given_no_scope_is_refused(api, database):
    host = api.provider("host")

    for write in [
        (inventories.replace, host, {}, None),
        (states.set_status, host, False, None),
        (custom_names.ensure, TRAITS, "CUSTOM_X"),
        (pools.delete, "pinned"),
    ]:
        with pytest.raises(scope.ScopeNotBound):
            database.write(*write)


def test_the_role_without_a_host_list_writes_no_host(api):
    api.post(PROVIDERS, {"name": "n1"}, token="someone", roles="agent", expect=403)


@pytest.mark.parametrize(("role", "hosts"), [("agent", None), ("admin", "n1"), ("agent", "n[")])
def test_a_token_has_hosts_exactly_if_it_is_an_agents(database, role, hosts):
    with pytest.raises(Invalid):
        database.write(tokens.create, [role], hosts=hosts)
