"""Timestamps as they are stored: UTC, naive, in whole seconds, which every engine keeps."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None, microsecond=0)
