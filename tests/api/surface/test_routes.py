"""Every route is guarded, or is one of the few that hold no data."""

from placement.api import routes
from placement.api.auth import policy
from placement.service import tokens
from tests.support.calls.api import uuid_of
from tests.support.calls.route_table import GUARDED, send


def test_only_the_open_routes_lack_a_rule():
    rules = {rule.name for rule in policy.default_rules()}

    assert [each.path for each in GUARDED if each.rule not in rules] == []


def test_flask_serves_nothing_outside_the_route_table(api):
    served = {rule.endpoint for rule in api.app.url_map.iter_rules()}

    assert served == {endpoint.path for endpoint in routes.ALL}


# Besides `service`, which may do everything. A read that is not listed is open to READERS.
READERS = {"admin", "scheduler", "agent"}
CLAIMERS, REPORTERS, ADMIN = {"admin", "scheduler"}, {"admin", "agent"}, {"admin"}
TENANT = {"tenant"}
PROVIDER = "/resource_providers/{uuid}"
ALLOWED = {
    "GET /usages": CLAIMERS,  # and a reader or a tenant of that project
    "GET /identity": CLAIMERS | TENANT,
    **{
        f"GET {path}": READERS | TENANT
        for path in (
            *("/extensions", "/resource_providers", "/trees", "/trees/summary", "/pools"),
            *("/allocation_candidates", "/allocation_candidates/explain"),
            *("/consumers", "/consumers/{consumer_uuid}", "/allocations/{consumer_uuid}"),
            *("/reservations", "/reservations/{reservation_uuid}"),
            *("/quotas", "/quotas/{project_id}", "/history/claims", "/history/usage", "/events"),
            *("/maintenance", "/maintenance/{name}", "/topology", "/topology/usage"),
            "/holds",
        )
    },
    "PUT PATCH DELETE /quotas/{project_id}": ADMIN,
    "POST /resource_providers": REPORTERS,
    f"PUT DELETE {PROVIDER}": REPORTERS,
    f"PUT POST DELETE {PROVIDER}/inventories": REPORTERS,
    f"PUT DELETE {PROVIDER}/inventories/{{resource_class}}": REPORTERS,
    f"PUT DELETE {PROVIDER}/traits": REPORTERS,
    f"PUT {PROVIDER}/aggregates": REPORTERS,
    f"PUT {PROVIDER}/status": REPORTERS,
    f"PUT {PROVIDER}/cpus": REPORTERS,
    f"PUT {PROVIDER}/export": ADMIN,
    f"POST DELETE {PROVIDER}/heartbeat": REPORTERS,
    "POST /reports": REPORTERS,
    "POST /resource_classes": REPORTERS,
    "PUT /resource_classes/{name}": REPORTERS,
    "PUT /traits/{name}": REPORTERS,
    "DELETE /resource_classes/{name}": ADMIN,
    "DELETE /traits/{name}": ADMIN,
    "PUT PATCH DELETE /pools/{name}": ADMIN,
    "PUT DELETE /maintenance/{name}": ADMIN,
    "PUT /topology": ADMIN,
    "DELETE /trees/{uuid}": ADMIN,
    "POST /fleet/apply": ADMIN,
    "POST /allocations": CLAIMERS,
    "PUT /allocations/{consumer_uuid}": CLAIMERS,
    "DELETE /allocations/{consumer_uuid}": CLAIMERS | TENANT,
    "POST /schedule": CLAIMERS | TENANT,
    "POST /schedule/verdicts": CLAIMERS | TENANT,
    "POST /schedule/victims": CLAIMERS,
    "POST /schedule/adopt": CLAIMERS,
    "POST /reports/pods": REPORTERS,
    "POST /consumers/{consumer_uuid}/renew": CLAIMERS | TENANT,
    "POST DELETE /consumers/{consumer_uuid}/move": CLAIMERS | TENANT,
    "POST /consumers/{consumer_uuid}/move/finish": CLAIMERS | TENANT,
    "POST /consumers/{consumer_uuid}/resize": CLAIMERS | TENANT,
    "POST /plans": CLAIMERS,
    "POST /reservations": CLAIMERS | TENANT,
    "POST /reservations/{reservation_uuid}/heal": CLAIMERS | TENANT,
    "PUT DELETE /reservations/{reservation_uuid}": CLAIMERS | TENANT,
    "POST /reshaper": set(),
}


def test_every_route_by_every_role_and_without_a_valid_token(make_api, database):
    api = make_api(auth_strategy="token")
    secrets = {"no token": None, "unknown": "0" * 64}
    secrets["revoked"] = database.write(tokens.create, ["admin", "service"])
    database.write(tokens.revoke, database.read(tokens.list_all)[0].id)
    roles = {"service", "reader", "member", "tenant", *READERS}
    for role in roles:
        secrets[role] = database.write(
            tokens.create,
            [role],
            project_id=uuid_of("anything"),
            hosts="n1" if role == "agent" else None,
        )
    table = {
        (method, key.split()[-1]): allowed
        for key, allowed in ALLOWED.items()
        for method in key.split()[:-1]
    }

    for endpoint in GUARDED:
        route = endpoint.method, endpoint.path
        allowed = table.get(route, READERS) if endpoint.method == "GET" else table[route]
        statuses = {
            who: send(api, endpoint, token=each).status_code for who, each in secrets.items()
        }

        assert {who for who in secrets if statuses[who] == 401} == secrets.keys() - roles, route
        assert {who for who in roles if statuses[who] != 403} == allowed | {"service"}, route


def test_a_reader_cannot_smuggle_another_project_into_the_usages_query(api):
    reader = {"token": "guest:mine", "roles": "reader"}

    api.get("/usages?project_id=mine", expect=200, **reader)
    api.get("/usages?project_id=mine&project_id=theirs", expect=403, **reader)
