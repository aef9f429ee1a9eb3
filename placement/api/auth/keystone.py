"""Identifying callers by their Keystone tokens. Importing this needs the `keystone` extra."""

import logging
import os
import re
import uuid
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import flask
import webob
from keystoneauth1 import exceptions, loading
from keystonemiddleware import auth_token
from oslo_config import cfg
from werkzeug.exceptions import ServiceUnavailable

from placement.api.http import keys
from placement.conf.origins import Origins
from placement.model.errors import SetupError
from placement.model.identity import Identity

_LOG = logging.getLogger(__name__)
_SECTION = "keystone_authtoken"
_TLS_FILES = ("cafile", "certfile", "keyfile")
# What a call to Keystone can raise: OSError is from a TLS file that cannot be read.
_CALL_ERRORS = (exceptions.ClientException, auth_token.ServiceError, OSError)
# The modules that keystonemiddleware and oslo.cache import only when a request needs them.
_PACKAGE_OF = {"memcache": "python-memcached", "bmemcached": "python-binary-memcached"}
# By Keystone's default policy, a user with one of these may check other users' tokens.
_CHECKING_ROLES = {"service", "admin"}


class Keystone:
    """An authenticator that calls keystonemiddleware on a copy of the request.

    It is not installed as middleware, so that open routes never wait for Keystone, and a refusal
    looks like any other error of the API.
    """

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self._protocol = self._new_protocol()
        self._check_addresses()

    def __call__(self, request: flask.Request) -> Identity | None:
        environ = dict(request.environ)
        try:
            response = webob.Request(environ).get_response(self._protocol)
        except _CALL_ERRORS as error:
            _LOG.error("Keystone could not check a token: %s", error)
        else:
            if response.status_code == HTTPStatus.NO_CONTENT:
                return _identity(environ["keystone.token_auth"])
            if response.status_code == HTTPStatus.UNAUTHORIZED:
                request.environ[keys.CHALLENGE] = response.headers["WWW-Authenticate"]
                return None
        raise ServiceUnavailable("Keystone could not check the token. Try again later.")

    def try_keystone(self) -> str | None:
        """Log in as the service and check its own token, or raise SetupError.

        Return a warning if the service's user may be unable to check the tokens of others.
        """
        protocol = self._new_protocol()
        try:
            own = protocol._auth.get_access(protocol._session)
            protocol._identity_server.verify_token(own.auth_token)
        except (*_CALL_ERRORS, auth_token.InvalidToken) as error:
            raise SetupError(f"Keystone cannot be used as [{_SECTION}] says: {error}") from error
        if own.system_scoped or _CHECKING_ROLES & {role.lower() for role in own.role_names}:
            return None
        return (
            f"The user of [{_SECTION}] has neither the role service nor admin, so by Keystone's "
            "default policy it cannot check other users' tokens."
        )

    def try_cache(self) -> str | None:
        """Store an entry in each server of the token cache, and read it back.

        Return a warning if one does not answer. Raise SetupError if the cache cannot be used at
        all, which would fail every request.
        """
        servers = self._conf[_SECTION].memcached_servers
        if not servers or getattr(self._conf[_SECTION], "use_oslo_cache", False):
            return None if _stores(self._new_protocol()) else "The token cache stores nothing."
        silent = [
            each for each in servers if not _stores(self._new_protocol(memcached_servers=each))
        ]
        if silent:
            return f"memcached does not answer at {', '.join(silent)}, which slows requests down."
        return None

    def _new_protocol(self, **overrides: str) -> Any:
        # A delayed decision would report Keystone's outage as the caller's bad token.
        options = {"oslo_config_config": self._conf, "delay_auth_decision": False} | overrides
        try:
            loading.register_auth_conf_options(self._conf, _SECTION)
            if not self._conf[self._conf[_SECTION].auth_section or _SECTION].auth_type:
                raise SetupError(
                    f"{Origins(self._conf).naming(_SECTION)} auth_type is not set, "
                    "but [api] auth_strategy is keystone."
                )
            return auth_token.AuthProtocol(_accept, options)
        except (*_CALL_ERRORS, auth_token.ConfigurationError, ImportError) as error:
            names = ["auth_type"] if isinstance(error, exceptions.NoMatchingPlugin) else []
            named = Origins(self._conf).naming(_SECTION, *names)
            raise SetupError(f"{named} cannot be used: {error}") from error

    def _check_addresses(self) -> None:
        """Raise SetupError for a file or a URL that the library would try only in a request."""
        origins, own = Origins(self._conf), self._conf[_SECTION]
        section = own.auth_section or _SECTION
        url = getattr(self._conf[section], "auth_url", None) or ""
        if url and not re.fullmatch(r"(?i)https?://\S+", url):
            named = origins.naming(section, "auth_url")
            raise SetupError(f"{named} must be a URL such as https://keystone.example.org.")
        for name in filter(own.get, _TLS_FILES if url.lower().startswith("https:") else ()):
            try:
                if not os.path.isdir(own[name]):  # of authorities
                    open(own[name], "rb").close()
            except OSError as error:
                named = origins.naming(_SECTION, name)
                raise SetupError(f"{named}: cannot read {own[name]}: {error.strerror}.") from error


def _stores(protocol: Any) -> bool:
    """Return whether the protocol's token cache gives back an entry that is put into it."""
    cache, key = protocol._token_cache, f"placement-trial-{uuid.uuid4()}"
    try:
        cache.initialize({})
        cache.set(key, {"trial": key})
        return bool(cache.get(key))
    except ImportError as error:
        package = _PACKAGE_OF.get(error.name or "", error.name)
        raise SetupError(
            f"The token cache of [{_SECTION}] needs the package {package}, which is not installed."
        ) from error
    except Exception as error:  # each cache library has errors of its own
        cause = f"{type(error).__name__}: {error}"
        raise SetupError(f"The token cache of [{_SECTION}] cannot be used: {cause}") from error


def _accept(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Answer 204. keystonemiddleware calls this application only if the token is valid."""
    start_response("204 No Content", [])
    return []


def _identity(tokens: Any) -> Identity:
    """Return the identity that Keystone reports for the token. No request header is trusted."""
    token = tokens.user
    return Identity(
        user_id=token.user_id,
        roles=tuple(token.role_names),
        issuer="keystone",
        project_id=token.project_id,
        domain_id=token.domain_id,
        system_scope="all" if token.system_scoped else None,
        user_domain_id=token.user_domain_id,
        project_domain_id=token.project_domain_id,
        is_admin_project=token.is_admin_project,
        service_roles=tuple(tokens.service.role_names) if tokens.service else (),
    )
