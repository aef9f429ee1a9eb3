"""Identifying callers by their Keystone tokens. Importing this needs the `keystone` extra."""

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
from placement.model.errors import SetupError
from placement.model.identity import Identity

_SECTION = "keystone_authtoken"


class Keystone:
    """An authenticator that calls keystonemiddleware on a copy of the request.

    It is not installed as middleware, so that open routes never wait for Keystone, and a refusal
    looks like any other error of the API.
    """

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        # A delayed decision would report Keystone's outage as the caller's bad token.
        options = {"oslo_config_config": conf, "delay_auth_decision": False}
        try:
            loading.register_auth_conf_options(conf, _SECTION)
            if not conf[conf[_SECTION].auth_section or _SECTION].auth_type:
                raise SetupError(
                    f"[api] auth_strategy is keystone, but [{_SECTION}] auth_type is not set."
                )
            self._protocol = auth_token.AuthProtocol(_accept, options)
        except (exceptions.ClientException, auth_token.ConfigurationError) as error:
            raise SetupError(f"[{_SECTION}] cannot be used: {error}") from error

    def __call__(self, request: flask.Request) -> Identity | None:
        environ = dict(request.environ)
        response = webob.Request(environ).get_response(self._protocol)
        if response.status_code == HTTPStatus.NO_CONTENT:
            return _identity(environ["keystone.token_auth"])
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            request.environ[keys.CHALLENGE] = response.headers["WWW-Authenticate"]
            return None
        raise ServiceUnavailable("Keystone could not check the token. Try again later.")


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
