"""A long list's JSON, set aside so that the database is free before the client reads any of it.

So a slow client holds nothing that others need, the length is known, and a failure is an error and
not half an answer. The text is compressed, and goes to a temporary file once even that is large.
"""

import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, Protocol, TypeVar

import orjson

from placement.api.http.endpoints import Reply
from placement.api.http.streaming import LazyText, Section, StreamedJson
from placement.model.errors import Unavailable

_MOST_PLAIN_BYTES, _MOST_BYTES_IN_MEMORY = 2**20, 2**22


class _Dated(Protocol):
    @property
    def modified_at(self) -> datetime: ...


D = TypeVar("D", bound=_Dated)


def list_reply(
    key: str, views: Callable[[list[D]], list[Any]]
) -> Callable[[Iterable[list[D]]], Reply]:
    """Return a function from batches to the reply that has all their `views` under `key`."""

    def reply(batches: Iterable[list[D]]) -> Reply:
        times = []

        def noted(batch: list[D]) -> list[Any]:
            times.append(max(each.modified_at for each in batch))
            return views(batch)

        members = spooled(map(noted, filter(None, batches)))
        body = StreamedJson([b'{"%s":[' % key.encode(), *members, b"]}"])
        return Reply(body, modified_at=max(times, default=None))

    return reply


def spooled(batches: Iterable[list[Any] | dict[str, Any]]) -> list[Section]:
    """Return the members of all the batches as the inside of one JSON array or object."""
    plain, spool = b"", None
    for batch in filter(None, batches):
        text = (b"," if plain else b"") + orjson.dumps(batch)[1:-1]
        if len(plain) < _MOST_PLAIN_BYTES:
            plain += text
        else:
            spool = spool or _Spool()
            spool.add(text)
    return [plain, LazyText(spool.length, spool.pieces)] if spool else [plain]


class _Spool:
    """Pieces of text, which can be read back once."""

    def __init__(self) -> None:
        self.length = 0
        self._sizes: list[int] = []
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)  # also if the answer is never sent

    def add(self, text: bytes) -> None:
        packed = zlib.compress(text, level=1)
        try:
            self._file.write(packed)
            self._file.flush()
        except OSError as error:
            raise Unavailable("The answer does not fit into the temporary folder.") from error
        self._sizes.append(len(packed))
        self.length += len(text)

    def pieces(self) -> Iterator[bytes]:
        self._file.seek(0)
        for size in self._sizes:
            yield zlib.decompress(self._file.read(size))
