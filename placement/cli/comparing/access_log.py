"""Finding the GETs of the Placement API in a log, whichever server or proxy wrote it."""

import fileinput
import os
import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import orjson

from placement.cli.comparing.services import Get
from placement.model.errors import Invalid

_REQUEST = re.compile(
    r"""\bGET +(?:https?://[^/\s]+)?(/[^\s"'\\?\x00-\x1f]*)(\?[^\s"\\\x00-\x1f]*)?"""
)
_VERSION = re.compile(r"microversion: 1\.(\d{1,3})\b")
_TOPIC = re.compile(
    "/(resource_providers|resource_classes|traits|allocations|allocation_candidates|usages)(/|$)"
)
_ROUTE = re.compile(
    r"/resource_providers(/[\w%-]+(/(inventories(/\w+)?|traits|aggregates|allocations|usages))?)?"
    r"|/(resource_classes|traits)(/\w+)?|/allocations/[\w%-]+|/allocation_candidates|/usages"
)
_DEBUG_LINE = "Starting request:"  # OpenStack Placement logs the request again with its version


def read(paths: Sequence[str], newest_version: int, warn: Callable[[str], None]) -> list[Get]:
    """Return each distinct GET of OpenStack Placement's routes, without the path's prefix.

    A request whose line has no microversion gets the newest. A log with no request is a warning,
    or an error if no log has any.
    """
    found: dict[Get, None] = {}
    fruitless = []
    for path in paths:
        try:
            with fileinput.FileInput(path, mode="rb", openhook=_open) as file:
                lines = chain.from_iterable(map(bytes.splitlines, file))  # also at a lone CR
                parsed = (_parse(line, newest_version) for line in lines)
                in_file = dict.fromkeys(filter(None, parsed))
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise Invalid(f"Cannot read the log {path}: {cause}.") from None
        found |= in_file
        if not in_file:
            fruitless.append(path)
    if fruitless:
        message = (
            f"No line of {', '.join(fruitless)} has a request such as `GET /resource_providers`. "
            "A log must be UTF-8 text, or such text in a .gz or .bz2 file."
        )
        if not found:
            raise Invalid(message)
        warn(message)
    return list(found)


def _open(path: Any, mode: str) -> IO[Any]:
    """Return the file, decompressed. In Python 3.11.2 the hook cannot read a plain one as bytes."""
    is_compressed = os.path.splitext(path)[1] in (".gz", ".bz2")
    return fileinput.hook_compressed(path, mode) if is_compressed else open(path, mode)


def _parse(raw: bytes, newest_version: int) -> Get | None:
    if b"GET " not in raw:
        return None
    line = raw.decode("utf-8-sig", "replace")
    if line.startswith("{"):  # as Docker, journalctl and oslo.log can write it
        with suppress(orjson.JSONDecodeError):
            line = " ".join(map(str, orjson.loads(line).values()))
    if _DEBUG_LINE in line or not (request := _REQUEST.search(line)):
        return None
    path, query = request.groups("")
    if not (topic := _TOPIC.search(path)) or not _ROUTE.fullmatch(path, topic.start()):
        return None
    version = _VERSION.search(line, request.end())
    return Get(path[topic.start() :] + query, int(version[1]) if version else newest_version)
