"""What the examples refer to: parts of etc/fleet.yaml, things that they create, and the date."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any

import orjson

from placement.model.descriptions.applying import uuid_of as uuid_of

COMPUTE_HOST = uuid_of("compute-1")
GENERAL_HOST = uuid_of("general-01")
STORAGE_AGGREGATE = "7c0e5b1a-3d52-4f86-9a41-b8d2e6f03c97"

NEW_PROVIDER = "a81d5e72-0c39-4f6b-8e14-57b3c9f20d68"
NEW_AGGREGATE = "c6e90b34-72f1-4d85-a3c8-1e4f6a7b5d02"
NEW_CLASS = "CUSTOM_LICENSE_SEAT"
GANG = "5d1c9e0a-7b3f-4c62-8a14-f2e6b09d7c35"
RESERVATION = "7d0c1c52-9a3e-4b61-8f27-c5e1a6d3b904"
# Each example that claims has a consumer of its own, so that it can follow any other.
INSTANCE = "e4a7f913-58bd-42c6-9f70-d2b18c35a6e9"
SECOND_INSTANCE = "0b6d24c8-91f3-4e57-a6d0-38c7e5f1b942"
JOB = "6f1c2b9e-5d0a-4c57-9a43-0e8f7b1d2c34"
LARGE_JOB = "52e8a0d7-c419-4b3f-8d65-f7a90c2e13b8"
POD = "9c35f7b1-e682-40ad-b7c4-16d0a8e4f259"

# Requests and answers are written as if this were today. The page moves them to the real date.
DAY = date(2027, 1, 5)


def days_to_today() -> int:
    """Return how many days today is after `DAY`, in UTC."""
    return (datetime.now(UTC).date() - DAY).days


def shifted(value: Any, days: int) -> Any:
    """Return a copy of a JSON value, with each timestamp in it `days` later."""

    def later(found: re.Match[str]) -> str:
        return str(date.fromisoformat(found[0]) + timedelta(days))

    return orjson.loads(re.sub(r"\d{4}-\d\d-\d\d(?=T\d)", later, orjson.dumps(value).decode()))
