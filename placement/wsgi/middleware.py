"""The WSGI middleware around the application. What is not configured is not even imported."""

from collections.abc import Iterable
from typing import Any, cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from placement.api import versions
from placement.api.http import keys
from placement.api.http.keys import REQUEST_ID_HEADER, TOKEN_HEADER
from placement.conf.loading import Configuration
from placement.wsgi.request_log import with_request_log

_OWN_CHALLENGE = f'{TOKEN_HEADER} realm="placement"'


def wrap(application: WSGIApplication, configuration: Configuration) -> WSGIApplication:
    """Return the application inside its middleware, which is added innermost first."""
    application = _with_challenge(application)
    if configuration.uses_cors:
        application = _with_cors(application, configuration)
    if configuration.uses_proxy_headers:
        from oslo_middleware.http_proxy_to_wsgi import HTTPProxyToWSGI

        application = cast(WSGIApplication, HTTPProxyToWSGI(application, configuration.oslo))
    return with_request_log(application)


def _with_cors(application: WSGIApplication, configuration: Configuration) -> WSGIApplication:
    """Return the application inside oslo's CORS middleware, which a load balancer's check skips.

    That middleware takes any OPTIONS for a browser's preflight, and turns its 503 into a 200.
    """
    from oslo_middleware.cors import CORS

    _set_cors_defaults()
    for_browsers = cast(WSGIApplication, CORS(application, configuration.oslo))

    def choose(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        is_check = environ.get("PATH_INFO") == keys.HEALTH_PATH and "HTTP_ORIGIN" not in environ
        return (application if is_check else for_browsers)(environ, start_response)

    return choose


def _set_cors_defaults() -> None:
    """Let browsers send and read the API's headers, unless [cors] says otherwise."""
    from oslo_middleware import cors

    both_ways = [TOKEN_HEADER, REQUEST_ID_HEADER, versions.HEADER]
    identity = ["X-Identity-Status", "X-Roles", "X-Service-Catalog", "X-User-Id", "X-Tenant-Id"]
    cors.set_defaults(
        allow_headers=[*both_ways, "Authorization", *identity],
        expose_headers=[*both_ways, "X-Subject-Token", "X-Service-Token"],
        allow_methods=["GET", "PUT", "POST", "DELETE", "PATCH"],
    )


def _with_challenge(application: WSGIApplication) -> WSGIApplication:
    """Return middleware that adds WWW-Authenticate to every 401, as HTTP requires."""

    def challenging(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            if status.startswith("401"):
                headers.append(("WWW-Authenticate", environ.get(keys.CHALLENGE, _OWN_CHALLENGE)))
            return start_response(status, headers, *exc_info)

        return application(environ, start)

    return challenging
