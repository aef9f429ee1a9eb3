"""The answer of POST /schedule/verdicts."""

import enum
from typing import NamedTuple

BOOKED = "a reservation holds some of what it would get"


class Cause(enum.StrEnum):
    """Why a host is refused. Only for NO_ROOM can it help to release something on that host."""

    UNKNOWN = "unknown"
    OUT_OF_SERVICE = "out_of_service"
    EXCLUDED = "excluded"
    TOO_SMALL = "too_small"
    NO_ROOM = "no_room"
    QUOTA = "quota"


class Reason(NamedTuple):
    cause: Cause
    words: str  # they name no host, so that equal reasons can be counted


class Verdicts(NamedTuple):
    fitting: dict[str, float]  # a score from 0 to 1, by the host's name
    refused: dict[Reason, list[str]]
