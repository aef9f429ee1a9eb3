"""Timestamps as they are stored: UTC, naive, in whole seconds, which every database keeps.

Also their form in the API. What people type into a command is read by cli/times.py.
"""

import re
from datetime import UTC, datetime, timedelta

from placement.model.errors import Invalid

_EPOCH, _MILLISECOND = datetime(1970, 1, 1), timedelta(milliseconds=1)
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
