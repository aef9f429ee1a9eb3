"""A service under comparison, and its answers in a normal form."""

from collections import Counter
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import orjson

from placement.client import ApiError, Client, Forbidden, NotFound, Unauthorized, Unavailable
from placement.model.errors import SetupError
from placement.model.names import CUSTOM_FPGA_CONTEXT, FPGA_CONTEXT, canonical_uuid

CANDIDATES = "allocation_requests"
# Lists of objects, with the field that tells their items apart.
_IDENTIFIED_BY = {"resource_providers": "uuid", "resource_classes": "name", "links": "rel"}
_VERBATIM = {"name", "project_id", "user_id"}  # which may look like uuids, and are none
_UUID_DIGITS = 32


class Get(NamedTuple):
    target: str  # the path and the query string
    version: int  # the N of microversion 1.N

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    @property
    def query(self) -> list[tuple[str, str]]:
        return parse_qsl(urlsplit(self.target).query, keep_blank_values=True)


class Answer(NamedTuple):
    status: int
    body: dict[str, Any]  # in normal form, and empty for an error
    error: str = ""
    is_past_a_limit: bool = False


class Service:
    def __init__(self, client: Client, advice_on_401: str = "") -> None:
        self.client, self._advice_on_401 = client, advice_on_401
        # OpenStack Placement finds a uuid only in the spelling in which it has stored it.
        self._spellings: dict[str, str] = {}
        try:
            newest = client.request("GET", "/", microversion="1.0")["versions"][0]["max_version"]
            self.newest_version = int(newest.removeprefix("1."))
        except (NotFound, LookupError, TypeError, ValueError):
            raise SetupError(f"{client.url} is not a placement service.") from None
        # OpenStack Placement has no extensions.
        self.is_ours = self.get(Get("/extensions", 0)).status == 200

    def get(self, request: Get) -> Answer:
        """Return the answer. Raise SetupError if the service refuses the caller, or is down.

        Two services that both refuse would otherwise count as equal.
        """
        target = "/".join(self._spellings.get(each, each) for each in request.target.split("/"))
        try:
            body = self.client.request("GET", target, microversion=f"1.{request.version}")
        except (Unauthorized, Forbidden, Unavailable) as error:
            advice = self._advice_on_401 if isinstance(error, Unauthorized) else ""
            raise SetupError(f"GET {self.client.url}{request.target}: {error}{advice}") from error
        except ApiError as error:
            return Answer(error.status, {}, error.detail, bool(error.limit_option))
        return Answer(200, self._normal_form(body or {}))

    def _normal_form(self, value: Any, field: str = "") -> Any:
        """Return the JSON value without what may differ between equal answers.

        Each list becomes a dictionary, since order means nothing. Uuids are in canonical form,
        links lose their address, and FPGA_CONTEXT has the name that an export gives it.
        """
        normal, canonical = self._normal_form, self._canonical
        if isinstance(value, dict):
            if FPGA_CONTEXT in value and CUSTOM_FPGA_CONTEXT not in value:
                value[CUSTOM_FPGA_CONTEXT] = value.pop(FPGA_CONTEXT)
            return {canonical(k): normal(v, k) for k, v in value.items() if k != "href"}
        if isinstance(value, list):
            if key := _IDENTIFIED_BY.get(field):
                return {canonical(item[key]): normal(item) for item in value}
            items = map(normal, value)
            return dict(Counter(each if isinstance(each, str) else as_json(each) for each in items))
        return canonical(value) if isinstance(value, str) and field not in _VERBATIM else value

    def _canonical(self, text: str) -> str:
        if len(text) < _UUID_DIGITS or not (uuid := canonical_uuid(text)) or uuid == text:
            return text
        self._spellings[uuid] = text
        return uuid


def as_json(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
