from datetime import timedelta

import flask
import pytest
import sqlalchemy as sa
from oslo_config import cfg

from placement.api.auth import authenticators
from placement.db import tables
from placement.model import clock
from placement.model.errors import Invalid, NotFound, SetupError
from placement.model.identity import Identity
from placement.service import tokens
from tests.support.storage import databases


def request(token=None, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    sent = {} if token is None else {"X-Auth-Token": token}
    return flask.Request.from_values(headers=named | sent)


@pytest.fixture
def authenticate(database):
    return authenticators.authenticator("token", database, None)


def test_a_token_gives_its_own_roles_whatever_the_caller_claims(database, authenticate):
    secret = database.write(tokens.create, ["reader", "member", "reader"], "zoë", "p1")

    identity = authenticate(request(secret, X_Roles="admin", OpenStack_System_Scope="all"))

    assert identity == Identity("zoë", ("member", "reader"), "p1")


def test_nothing_but_the_secret_lets_a_caller_in(database, authenticate):
    secret = database.write(tokens.create, ["admin"])
    (row,) = database.read(databases.contents)["tokens"]

    assert secret not in str(row)
    for wrong in (None, "", "admin", "é\0", row.digest, secret[:-1], secret.upper()):
        assert authenticate(request(wrong)) is None


def test_a_request_costs_one_statement(database, authenticate, statements):
    secret = database.write(tokens.create, ["admin"])
    statements.clear()

    authenticate(request(secret))

    assert len([statement for statement in statements if statement != "BEGIN"]) == 1


def test_a_revocation_holds_at_once_and_for_that_token_alone(database, authenticate):
    revoked, kept = (database.write(tokens.create, ["admin"]) for _ in range(2))
    assert authenticate(request(revoked))
    first, _ = database.read(tokens.list_all)

    database.write(tokens.revoke, first.id)
    database.write(tokens.revoke, first.id)

    assert authenticate(request(revoked)) is None
    assert authenticate(request(kept))


@pytest.mark.parametrize("token_id", [0, 12345, 2**70])
def test_revoking_an_unknown_token_says_so(database, token_id):
    with pytest.raises(NotFound, match=str(token_id)):
        database.write(tokens.revoke, token_id)


BAD_TOKENS = {
    "two roles as one": ((["admin,service"],), "one role"),
    "no role": (([],), "roles"),
    "too long a role": ((["r" * 256],), "roles"),
    "a terminal escape": ((["admin"], "\x1b[2J"), "name"),
    "an empty project": ((["reader"], "me", ""), "project_id"),
}


@pytest.mark.parametrize(("arguments", "message"), BAD_TOKENS.values(), ids=list(BAD_TOKENS))
def test_a_bad_token_is_not_stored(database, arguments, message):
    with pytest.raises(Invalid, match=message):
        database.write(tokens.create, *arguments)

    assert database.read(tokens.list_all) == []


NOAUTH2 = {
    "no token": (request(), None),
    "admin": (request("admin"), Identity("admin", ("admin",), "admin")),
    "another user": (request("me:p1"), Identity("me", (), "p1")),
    "named roles": (request("admin:p1", X_Roles="a, b"), Identity("admin", ("a", "b"), "p1")),
    "no roles": (request("admin", X_Roles=""), Identity("admin", (), "admin")),
    "system scope": (
        request("me:p1", OpenStack_System_Scope="all"),
        Identity("me", (), system_scope="all"),
    ),
}


@pytest.mark.parametrize(("sent", "expected"), NOAUTH2.values(), ids=list(NOAUTH2))
def test_noauth2_believes_the_caller_and_warns(sent, expected, caplog):
    assert authenticators.authenticator("noauth2", None, None)(sent) == expected
    assert "any caller can act as an administrator" in caplog.text


@pytest.mark.parametrize("strategy", ["", "noauth", "Token"])
def test_an_unknown_strategy_is_refused(strategy):
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[], default_config_dirs=[])

    with pytest.raises(SetupError, match="auth_strategy"):
        authenticators.authenticator(strategy, None, conf)


def test_a_token_is_refused_once_it_has_expired(database, authenticate):
    secret = database.write(tokens.create, ["admin"], expires_at=clock.now() + timedelta(1))
    assert authenticate(request(secret))

    database.write(sa.Connection.execute, sa.update(tables.tokens).values(expires_at=clock.now()))

    assert authenticate(request(secret)) is None
    with pytest.raises(Invalid, match="in the past"):
        database.write(tokens.create, ["admin"], expires_at=clock.now())


@pytest.mark.parametrize(("scheme", "status"), [("Bearer", 200), ("bearer ", 200), ("Basic", 401)])
def test_a_token_may_come_as_a_bearer_token(make_api, database, scheme, status):
    header = {"Authorization": f"{scheme} {database.write(tokens.create, ['admin'])}"}

    make_api(auth_strategy="token").get(
        "/metrics", token=None, headers=header | {"Accept": "*/*"}, expect=status
    )
