"""Sending one request, once: with a token, or through a keystoneauth session."""

import ssl
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import urllib3

from placement.client.discovery import clean_token, read_token
from placement.client.errors import ClientError, Unreachable
from placement.client.options import Tls
from placement.model.errors import SetupError

if TYPE_CHECKING:
    from keystoneauth1.session import Session

_KEPT_CONNECTIONS = 16


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None
    timeout: float


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Transport(Protocol):
    """Sends one request. It follows no redirect, which would hand the token to another address."""

    def send(self, request: Request) -> Answer: ...

    def close(self) -> None: ...


def checked_url(url: str) -> str:
    """Return the service's URL without a closing slash, or raise SetupError if it is not valid."""
    try:
        parts = urllib3.util.parse_url(url.strip())
    except ValueError:
        parts = urllib3.util.Url()
    if parts.auth:
        raise SetupError("The service's URL must not hold a user name or password.")
    if parts.scheme not in ("http", "https") or not parts.host or parts.query or parts.fragment:
        raise SetupError(f"{url!r} is not a URL such as https://placement.example:8778.")
    return parts.url.rstrip("/")


class TokenTransport:
    """Sends requests with a token, over urllib3 connections that it keeps open.

    A token that is in a file can be rotated: after a 401, the request goes again with a new one.
    """

    def __init__(self, url: str, token: str | Path | None, tls: Tls) -> None:
        self._url, self._token = url, token
        self._credentials = _credentials_of(token)
        self._connections = urllib3.PoolManager(
            maxsize=_KEPT_CONNECTIONS,
            ssl_context=_tls_context(tls) if url.startswith("https:") else None,
            cert_reqs=ssl.CERT_NONE if tls.insecure else ssl.CERT_REQUIRED,
        )

    def send(self, request: Request) -> Answer:
        sent = self._credentials
        answer = self._send(request, sent)
        if answer.status == HTTPStatus.UNAUTHORIZED and isinstance(self._token, Path):
            with suppress(SetupError):  # the file may be being replaced
                self._credentials = _credentials_of(self._token)
            if self._credentials != sent:
                return self._send(request, self._credentials)
        return answer

    def _send(self, request: Request, credentials: dict[str, str]) -> Answer:
        try:
            answer = self._connections.request(
                request.method,
                request.url,
                body=request.body,
                headers=request.headers | credentials,
                timeout=urllib3.Timeout(total=request.timeout),
                retries=False,
                redirect=False,
            )
        except urllib3.exceptions.ConnectTimeoutError as error:  # any failure to connect
            raise Unreachable(self._url, error.__cause__ or error, sent=False) from error
        except urllib3.exceptions.HTTPError as error:
            raise Unreachable(self._url, error.args[-1], sent=True) from error
        return Answer(answer.status, answer.headers, answer.data)

    def close(self) -> None:
        self._connections.clear()


def _credentials_of(token: str | Path | None) -> dict[str, str]:
    text = read_token(token) if isinstance(token, Path) else clean_token(token or "")
    return {"X-Auth-Token": text} if text else {}


def _tls_context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            context.load_cert_chain(tls.cert_file, tls.key_file)
    except OSError as error:
        files = ", ".join(filter(None, (tls.ca_file, tls.cert_file, tls.key_file)))
        raise SetupError(f"Cannot load the TLS files ({files}): {error}") from error
    context.check_hostname = not tls.insecure
    return context


class SessionTransport:
    """Sends requests through a keystoneauth session, which handles TLS and renews the token."""

    def __init__(self, url: str, session: "Session") -> None:
        self._url = url
        self._session = session

    def send(self, request: Request) -> Answer:
        from keystoneauth1 import exceptions

        try:
            answer = self._session.request(
                request.url,
                request.method,
                headers=dict(request.headers),
                data=request.body,
                timeout=request.timeout,
                redirect=False,
                raise_exc=False,
            )
        except exceptions.ConnectionError as error:
            raise Unreachable(self._url, error, sent=True) from error
        except exceptions.ClientException as error:
            raise ClientError(f"Cannot authenticate: {error}") from error
        return Answer(answer.status_code, answer.headers, answer.content)

    def close(self) -> None:
        """Do nothing, since whoever made the session closes it."""
