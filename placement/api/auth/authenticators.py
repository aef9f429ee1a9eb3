"""Authenticators, which find out who sent a request. policy.py decides what they may do."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import flask
from oslo_config import cfg

from placement.api.http.keys import METRICS_PATH, TOKEN_HEADER
from placement.conf import origins
from placement.db.connection.database import Database
from placement.model.errors import SetupError
from placement.model.identity import Identity
from placement.service import tokens

if TYPE_CHECKING:
    from placement.api.auth.keystone import Keystone

# None means that the caller is unknown, and gets a 401.
Authenticator = Callable[[flask.Request], Identity | None]

_LOG = logging.getLogger(__name__)


def authenticator(strategy: str, database: Database, conf: cfg.ConfigOpts) -> Authenticator:
    """Return the authenticator that [api] auth_strategy names. There is never a fallback."""
    if strategy == "keystone":
        authenticate = keystone(conf)
        if warning := authenticate.try_cache():
            _LOG.warning("%s", warning)
        return _with_monitors(authenticate, database)
    if strategy == "token":
        return token(database)
    if strategy == "noauth2":
        _LOG.warning("[api] auth_strategy is noauth2: any caller can act as an administrator.")
        return noauth2
    entry = origins.Origins(conf).find("api", "auth_strategy", [(origins.DEFAULT, "auth_strategy")])
    named = origins.naming(entry) if entry else "[api] auth_strategy"
    raise SetupError(f"{named} is {strategy!r}, but must be keystone, token or noauth2.")


def keystone(conf: cfg.ConfigOpts) -> "Keystone":
    try:
        from placement.api.auth.keystone import Keystone
    except ImportError as error:
        raise SetupError(
            f"[api] auth_strategy is keystone, which needs the `keystone` extra ({error}). "
            "Run: pip install 'fleet-placement[keystone]'"
        ) from error
    return Keystone(conf)


def token(database: Database) -> Authenticator:
    """Return an authenticator for the service's own tokens.

    It queries the database for every request, so a revocation holds at once in every worker.
    """

    def authenticate(request: flask.Request) -> Identity | None:
        secret = request.headers.get(TOKEN_HEADER)
        return database.read_autocommit(tokens.identify, secret) if secret else None

    return authenticate


def _with_monitors(keystone: Authenticator, database: Database) -> Authenticator:
    """Return an authenticator that, for /metrics alone, also takes our own tokens of monitors.

    Prometheus cannot log in to Keystone, whose tokens expire.
    """
    own = token(database)

    def authenticate(request: flask.Request) -> Identity | None:
        secret = request.headers.get(TOKEN_HEADER, "")
        if request.path == METRICS_PATH and tokens.SECRET.fullmatch(secret):
            identity = own(request)
            if identity and "monitor" in identity.roles:
                return identity
        return keystone(request)

    return authenticate


def noauth2(request: flask.Request) -> Identity | None:
    """Return the identity that the caller asserts, unchecked: `user` or `user:project`."""
    claimed = request.headers.get(TOKEN_HEADER)
    if not claimed:
        return None
    user, _, project = claimed.partition(":")
    project = request.headers.get("X-Project-Id") or project or user
    roles = request.headers.get("X-Roles", "admin" if user == "admin" else "")
    system_scope = request.headers.get("OpenStack-System-Scope") or None
    return Identity(
        user_id=user,
        roles=tuple(filter(None, map(str.strip, roles.split(",")))),
        project_id=None if system_scope else project,
        system_scope=system_scope,
    )
