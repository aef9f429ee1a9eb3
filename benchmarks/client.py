"""Timed HTTP calls."""

import http.client
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import orjson

from tests.support.calls.api import credentials

PATIENCE_SECONDS = 1800
_HEADERS = credentials() | {"Content-Type": "application/json"}
_NEW_CONSUMER = {
    "consumer_generation": None,
    "project_id": "project",
    "user_id": "user",
    "consumer_type": "INSTANCE",
}


class BenchmarkError(Exception):
    """Something went wrong that would make the figures meaningless."""


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    content: bytes
    ms: float  # from connecting to the last byte

    def json(self) -> Any:
        return orjson.loads(self.content)


@dataclass(frozen=True, slots=True)
class Client:
    url: str

    def call(self, method: str, path: str, body: Any = None, *, check: bool = True) -> Answer:
        payload = None if body is None else orjson.dumps(body)
        address = urlsplit(self.url).netloc
        with closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
            start = time.perf_counter()
            connection.request(method, path, payload, _HEADERS)
            response = connection.getresponse()
            answer = Answer(response.status, response.read(), (time.perf_counter() - start) * 1000)
        if check and answer.status >= 300:
            raise BenchmarkError(f"{method} {path} gave {answer.status}: {answer.content[:300]!r}")
        return answer

    def get(self, path: str) -> Answer:
        return self.call("GET", path)

    def claim(self, consumer: str, candidate: dict[str, Any], *, check: bool = True) -> Answer:
        return self.call("PUT", f"/allocations/{consumer}", candidate | _NEW_CONSUMER, check=check)
