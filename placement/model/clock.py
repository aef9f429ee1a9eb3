"""Timestamps as they are stored: UTC, naive, in whole seconds, which every database keeps.

Also the times and durations that users write.
"""

import re
from datetime import UTC, datetime, timedelta

from placement.model.errors import Invalid

_EPOCH, _MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)
_SECONDS = {"w": 7 * 86_400, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_TERM = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) *([wdhms]) *")
_DURATION = re.compile(f"(?:{_TERM.pattern})+")
# An unescaped plus sign in a query string arrives as a space.
_LOST_PLUS = re.compile(r"(?<=:[0-9]{2})((?:\.[0-9]+)?) (?=[0-9]{2}:?[0-9]{2}$)")


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def from_ms(milliseconds: int) -> datetime:
    """Return the timestamp for a reading of the database's clock, in milliseconds since 1970."""
    return datetime.fromtimestamp(milliseconds // 1000, UTC).replace(tzinfo=None)


def iso(moment: datetime) -> str:
    return f"{moment.isoformat()}Z"


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def iso_of_ms(milliseconds: int) -> str:
    return f"{(_EPOCH + milliseconds * _MILLISECOND).isoformat(timespec='milliseconds')}Z"


def short_iso(milliseconds: int) -> str:
    """Return what `iso_of_ms` does, but without the fraction of a whole second."""
    return iso_of_ms(milliseconds).replace(".000Z", "Z")


def parse(text: str, what: str) -> datetime:
    """Return a time in ISO 8601 as naive UTC. Without a zone it is taken to be in UTC."""
    try:
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", text.strip().upper()))
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise Invalid(
            f"{what}: {text!r} is not a time such as 2026-03-01 or 2026-03-01T09:30:00Z."
        ) from None


def seconds_in(text: str) -> float | None:
    """Return a duration such as 30d or 1h30m in seconds, or None. Each number needs a unit."""
    text = text.strip().replace("D", "d").replace("H", "h")  # a capital M might mean months
    if not _DURATION.fullmatch(text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text))


def parse_relative(text: str, what: str, sign: int) -> datetime:
    """Return a time that is written as one, or as a duration before (-1) or after (1) now.

    A bare number is refused, since it could be seconds, days, a year or a date.
    """
    try:
        if not text.strip().isdecimal():
            if (seconds := seconds_in(text)) is not None:
                return datetime.now(UTC).replace(tzinfo=None) + timedelta(seconds=sign * seconds)
            return parse(text, what)
    except (Invalid, OverflowError):
        pass
    raise Invalid(
        f"{what}: {text!r} is neither a duration such as 30d or 1h30m, "
        "nor a time such as 2026-03-01 or 2026-03-01T09:30:00Z."
    )
