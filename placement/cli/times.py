"""Times and durations as people type and read them, in the local time zone."""

import argparse
import contextlib
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta

from placement.model import clock
from placement.model.errors import Invalid

EXAMPLES = "'2027-01-05 09:00', 'tuesday 9:00', 'tomorrow 9:00', 17:30 or +2h"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_LOCAL = re.compile(
    r"(?:(?P<year>[0-9]{4})-(?P<month>[0-9]{1,2})-(?P<day>[0-9]{1,2})|(?P<word>[a-z]{3,9}\b))?"
    r"(?:[t, ]*(?:at )?(?<![0-9])"
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))?)?"
)
_UTC_WORD = re.compile(r" ?(utc|gmt)$")


def duration(text: str) -> float:
    """Return a duration in seconds, as an option's type. A bare number is of seconds."""
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    if (seconds := clock.seconds_in(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90s, 10m or 1h30m")
    return seconds


def whole_seconds(least: int, most: int) -> Callable[[str], int]:
    """Return an option's type for a `duration` that the API takes in whole seconds."""

    def convert(text: str) -> int:
        seconds = round(duration(text), 6)  # 1.1h is not exact as a float
        if seconds % 1 or not least <= seconds <= most:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number of seconds from {least} to {most}"
            )
        return int(seconds)

    return convert


def window_length(text: str) -> int:
    """Return whole seconds, as an option's type. It needs a unit, since 8 may mean hours."""
    if not (seconds := round(clock.seconds_in(text) or 0)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90m, 8h or 2d")
    return seconds


def parse(text: str, option: str, after: datetime | None = None) -> datetime:
    """Return a time with its zone, which is the local one unless the text has another.

    A weekday or a time of day means the first one `after` some time, by default now.
    """
    words, now = " ".join(text.lower().split()), datetime.now(UTC).replace(microsecond=0)
    try:
        if words == "now":
            return now
        if (seconds := clock.seconds_in(re.sub(r"^(\+|in )", "", text.strip()))) is not None:
            return now + timedelta(seconds=round(seconds))
        if words and (match := _LOCAL.fullmatch(words)):
            return _local(match, (after or now).astimezone().replace(tzinfo=None), option)
        if re.match(r"[0-9]{4}-", words):
            moment = datetime.fromisoformat(_UTC_WORD.sub("Z", words).upper())
            return moment if moment.tzinfo else _in_local_zone(moment, option)
    except (ValueError, OverflowError, OSError):
        pass
    raise Invalid(f"{option}: {text!r} is not a time such as {EXAMPLES}.")


def shown(text: str) -> str:
    """Return a time of the API's in the local zone, in a form that `parse` takes back."""
    moment = datetime.fromisoformat(text).astimezone()
    return moment.isoformat(" ", "seconds" if moment.second else "minutes")


def _local(match: re.Match[str], after: datetime, option: str) -> datetime:
    of_day = time(*(int(match[each] or 0) for each in ("hour", "minute", "second")))  # type: ignore[arg-type]
    word, days = match["word"], [after.date() + timedelta(each) for each in range(8)]
    if match["year"]:
        day = date(int(match["year"]), int(match["month"]), int(match["day"]))
    elif word in ("today", "tomorrow"):
        day = date.today() + timedelta(word == "tomorrow")
    else:
        named = (each for each in days if _WEEKDAYS[each.weekday()].startswith(word or ""))
        if not (later := [each for each in named if datetime.combine(each, of_day) > after]):
            raise ValueError(word)
        day = later[0]
    return _in_local_zone(datetime.combine(day, of_day), option)


def _in_local_zone(moment: datetime, option: str) -> datetime:
    """Return the time with the local zone, or raise Invalid if a change of clocks hides it."""
    first, second = (moment.replace(fold=fold).astimezone() for fold in (0, 1))
    if first != second:
        what = "comes twice" if first.replace(tzinfo=None) == moment else "does not exist"
        raise Invalid(
            f"{option}: {moment:%Y-%m-%d %H:%M} {what} here, since the clocks change. "
            f"Give its offset, as in '{min(first, second).isoformat(' ', 'minutes')}'."
        )
    return first
