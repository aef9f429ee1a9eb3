"""As much of Keystone's API as keystonemiddleware calls, for the tests that `make test` runs."""

import flask

FOREVER = "2999-01-01T00:00:00Z"
_DOMAIN = {"id": "default", "name": "Default"}


def authtoken_section(url, password="secret"):
    return f"""[keystone_authtoken]
www_authenticate_uri = {url}
auth_url = {url}/v3
auth_type = password
username = placement
password = {password}
user_domain_id = default
project_name = service
project_domain_id = default
http_request_max_retries = 0
"""


def _token(roles, expires_at=FOREVER, **scope):
    return {
        "user": {"id": "user", "name": "user", "domain": _DOMAIN},
        "roles": [{"id": role, "name": role} for role in roles.split(",")],
        "expires_at": expires_at,
        "methods": ["password"],
    } | (scope or {"project": {"id": "own", "name": "own", "domain": _DOMAIN}})


TOKENS = {
    "admin-secret": _token("admin"),
    "service-secret": _token("service"),
    "reader-secret": _token("reader"),
    "agent-secret": _token("agent"),
    "own-roles-secret": _token("Agent,scheduler,tenant"),
    "operator-secret": _token("operator,agent"),
    "expired-secret": _token("admin", "2001-01-01T00:00:00Z"),
    "system-secret": _token("admin", system={"all": True}),
    "domain-secret": _token("admin", domain=_DOMAIN),
}
app = flask.Flask(__name__)


@app.get("/v3")
def discover():
    link = {"rel": "self", "href": f"{flask.request.root_url}v3"}
    return {"version": {"id": "v3.14", "status": "stable", "links": [link]}}


@app.post("/v3/auth/tokens")
def log_in():
    user = flask.request.json["auth"]["identity"]["password"]["user"]
    if user["password"] != "secret":
        flask.abort(401)
    endpoint = {"interface": "internal", "url": f"{flask.request.root_url}v3"}
    role = "reader" if user["name"] == "reader" else "service"
    token = _token(role) | {"catalog": [{"type": "identity", "endpoints": [endpoint]}]}
    return {"token": token}, 201, {"X-Subject-Token": "service-secret"}


@app.get("/v3/auth/tokens")
def validate():
    return {"token": TOKENS.get(flask.request.headers["X-Subject-Token"]) or flask.abort(404)}
