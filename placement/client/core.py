"""What all routes share: making a client, sending JSON, retrying and paging."""

import copy
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import orjson

from placement.client import discovery, errors
from placement.client.options import DEFAULT_TIMEOUT, Retries, Tls
from placement.client.transports import (
    Request,
    SessionTransport,
    TokenTransport,
    Transport,
    checked_url,
)
from placement.model.errors import SetupError

if TYPE_CHECKING:
    from keystoneauth1.session import Session

T = TypeVar("T")
# A query string, or a mapping in which None is left out and a list repeats its key for each item.
Query = str | Mapping[str, str | int | Sequence[str] | None]

_HEADERS = {"Accept": "application/json", "User-Agent": "fleet-placement"}
_DEFAULT_TLS, _DEFAULT_RETRIES = Tls(), Retries()


def path(*segments: str) -> str:
    """Return a URL path with one percent-encoded segment for each argument, whatever it holds."""
    if bad := {"", ".", ".."}.intersection(segments):
        raise errors.ClientError(f"{bad.pop()!r} is not a name or a uuid.")
    return "".join(f"/{quote(each, safe='', errors='replace')}" for each in segments)


def given(**values: T | None) -> dict[str, T]:
    """Return the keyword arguments that are not None."""
    return {key: value for key, value in values.items() if value is not None}


def flag(value: bool | None) -> str | None:
    """Return a boolean as a query has it, or None for None."""
    return None if value is None else str(value).lower()


class Core:
    """The base of `Client`, which sends requests to any route.

    Threads may share a client. It keeps its connections open until it is closed.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        tls: Tls = _DEFAULT_TLS,
        timeout: float = DEFAULT_TIMEOUT,
        retries: Retries = _DEFAULT_RETRIES,
        session: "Session | None" = None,
        token_file: str | Path | None = None,
    ) -> None:
        """`token_file` takes the place of `token`. It is read again after each 401."""
        self.url = checked_url(url)
        self.timeout = timeout
        self.retries = retries
        self._tls, self._session = tls, session
        self._token_file = Path(token_file) if token_file and not session else None
        self._transport: Transport = (
            SessionTransport(self.url, session)
            if session
            else TokenTransport(self.url, self._token_file or token, tls)
        )

    @classmethod
    def from_session(
        cls,
        session: "Session",
        *,
        interface: str = "public",
        region_name: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        retries: Retries = _DEFAULT_RETRIES,
    ) -> Self:
        """Return a client for the placement service in the catalog of a keystoneauth session."""
        url = session.get_endpoint(
            service_type="placement", interface=interface, region_name=region_name
        )
        if not url:
            raise SetupError("The catalog has no placement service.")
        return cls(url, session=session, timeout=timeout, retries=retries)

    @classmethod
    def from_environment(
        cls,
        *,
        url: str | None = None,
        token: str | None = None,
        token_file: str | Path | None = None,
        cloud: str | None = None,
        tls: Tls = _DEFAULT_TLS,
        timeout: float = DEFAULT_TIMEOUT,
        retries: Retries = _DEFAULT_RETRIES,
    ) -> Self:
        """Return a client for the service that the arguments or the environment name.

        It uses the first of these that is set: `cloud`; a URL or a token, as an argument or in
        PLACEMENT_URL and PLACEMENT_TOKEN; OS_CLOUD; the local `placement serve`.
        """
        if cloud and (token or token_file):
            raise SetupError("Give a cloud or a token, not both.")
        if not cloud:
            url = url or os.environ.get("PLACEMENT_URL")
            if not (token or token_file):
                token = discovery.clean_token(os.getenv("PLACEMENT_TOKEN", ""), "$PLACEMENT_TOKEN")
            cloud = None if url or token or token_file else os.environ.get("OS_CLOUD")
        if cloud:
            session, url = discovery.cloud_session(cloud, url, tls, timeout)
            return cls(url, session=session, timeout=timeout, retries=retries)
        url = checked_url(url or discovery.LOCAL_URL)
        if not (token or token_file):
            token_file = discovery.local_token_file(url)
        return cls(url, token, token_file=token_file, tls=tls, timeout=timeout, retries=retries)

    @property
    def uses_keystone(self) -> bool:
        """True if it logs in through a keystoneauth session, and False if it has a token."""
        return isinstance(self._transport, SessionTransport)

    def with_options(self, *, timeout: float | None = None, retries: Retries | None = None) -> Self:
        """Return a client that shares these connections, with another timeout or other retries."""
        other = copy.copy(self)
        other.timeout = timeout or self.timeout
        other.retries = retries or self.retries
        return other

    def at(
        self, url: str, token: str | None = None, *, token_file: str | Path | None = None
    ) -> Self:
        """Return a new client for the service at `url`, with this one's options.

        Without a token it has this one's credentials only if they are Keystone's, which serve a
        whole cloud. A service's own token would let the other one act in its holder's name.
        """
        is_shared = self._session and discovery.has_keystone_login(self._session)
        return type(self)(
            url,
            token,
            token_file=token_file,
            session=self._session if is_shared and not (token or token_file) else None,
            tls=self._tls,
            timeout=self.timeout,
            retries=self.retries,
        )

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query = "",
        repeatable: bool | None = None,
        microversion: str = "1.39",
    ) -> Any:
        """Send a request, and return the answer's JSON, or None if it has no body.

        It retries with exponential backoff while the service is unavailable or busy. A request that
        may already have been carried out is sent again only if it is `repeatable` (idempotent),
        which by default all but a POST are.
        """
        request = self._prepare(method.upper(), path, body, query, microversion)
        if repeatable is None:
            repeatable = request.method != "POST"
        pauses = self.retries.pauses(self.retries.attempts)
        ambiguous: errors.ClientError | None = None  # a failure that may have followed the commit
        while True:
            try:
                return self._send(request)
            except (errors.Unreachable, errors.Unavailable) as error:
                if error.is_in_doubt:
                    ambiguous = error
                pause = next(pauses, None)
                if (
                    pause is None
                    or error.retry_after > self.retries.longest_pause
                    or (ambiguous and not repeatable)
                ):
                    raise ambiguous or error from error.__cause__
                time.sleep(error.retry_after + pause)
            except errors.NotFound:
                if ambiguous and request.method == "DELETE":
                    return None  # an earlier attempt may have deleted it
                raise
            except errors.ConcurrentUpdate as error:
                # The conflict may be with this request's own first attempt. A caller that retried
                # on it would then make the change twice.
                if ambiguous:
                    raise ambiguous from error
                raise

    def pages(self, path: str, key: str, query: Query = "") -> Iterator[Any]:
        """Yield the items under `key` from every page, fetching each page when it is needed."""
        while True:
            page = self.request("GET", path, query=query)
            yield from page[key]
            if not page.get("next"):
                return
            # Behind a proxy, the service may not know the address at which this client sees it.
            query = urlsplit(page["next"]).query

    def retry_on_conflict(self, read_modify_write: Callable[[], T]) -> T:
        """Return the result of `read_modify_write`, calling it again after a ConcurrentUpdate.

        This is the retry loop of optimistic locking, so the function must read afresh each time.
        """
        for pause in self.retries.pauses(self.retries.conflict_attempts):
            try:
                return read_modify_write()
            except errors.ConcurrentUpdate:
                time.sleep(pause)
        return read_modify_write()

    def _prepare(
        self, method: str, path: str, body: object, query: Query, microversion: str
    ) -> Request:
        if not isinstance(query, str):
            query = urlencode(given(**query), doseq=True, errors="replace")
        url = f"{self.url}/{path.lstrip('/')}" + (f"?{query}" if query else "")
        headers = _HEADERS | {"OpenStack-API-Version": f"placement {microversion}"}
        if body is None:
            return Request(method, url, headers, None, self.timeout)
        try:
            content = orjson.dumps(body, option=orjson.OPT_NAIVE_UTC)
        except orjson.JSONEncodeError as error:
            raise errors.ClientError(f"The request cannot be written as JSON: {error}") from error
        headers["Content-Type"] = "application/json"
        return Request(method, url, headers, content, self.timeout)

    def _send(self, request: Request) -> Any:
        answer = self._transport.send(request)
        if answer.status >= 300:
            error = errors.from_answer(*answer)
            if isinstance(error, errors.Unauthorized) and self._token_file:
                error.args = (f"{error} {discovery.why_refused(self._token_file)}",)
            raise error
        try:
            return orjson.loads(answer.body) if answer.body else None
        except orjson.JSONDecodeError:
            detail = f"The answer is not JSON. Is {self.url} a placement service?"
            raise errors.ApiError(answer.status, detail) from None
