"""Timestamps as they are stored: UTC, naive, in whole seconds, which every database keeps."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)


def from_ms(milliseconds: int) -> datetime:
    """Return the timestamp for a reading of the database's clock, in milliseconds since 1970."""
    return datetime.fromtimestamp(milliseconds // 1000, UTC).replace(tzinfo=None)


def iso(moment: datetime) -> str:
    return f"{moment.isoformat()}Z"
