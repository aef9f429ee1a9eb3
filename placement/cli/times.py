"""Times and durations as people type and read them, in the local time zone.

Every command reads its times here. Text that could mean either of two days is refused.
"""

import argparse
import contextlib
import enum
import logging
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta

from placement.model.errors import Invalid

LOG = logging.getLogger(__name__)

EXAMPLES = "'2027-01-05 09:00', 'tuesday 9:00', 'tomorrow 9:00', 17:30 or +2h"
PAST_EXAMPLES = "30d, 2026-03-01, '2026-03-01 09:30', monday or 'yesterday 9:00'"

_SECONDS = {"w": 7 * 86_400, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_TERM = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) *([wdhms]) *")
_DURATION = re.compile(f"(?:{_TERM.pattern})+")
_FROM_NOW = re.compile(r"(?P<ahead>\+|in )?(?P<back>-)?(?P<length>.*?)(?P<ago> ago)?", re.I)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DAY_AND_TIME = re.compile(
    r"(?:(?P<year>[0-9]{4})-(?P<month>[0-9]{1,2})-(?P<day>[0-9]{1,2})|(?P<word>[a-z]{3,9}\b))?"
    r"(?:[t, ]*(?:at )?(?<![0-9])"
    r"(?P<hour>[0-9]{1,2})(?P<rest>:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?)"
    r"(?(year) ?(?P<zone>z|utc|gmt|[+-](?:0[0-9]|1[0-4])(?::?[0-9]{2})?)?))?"
)
_BASIC_ISO = re.compile(r"[0-9]{8}t[0-9]{4}(?:[0-9]{2})?(?:z|[+-][0-9]{2}(?:[0-9]{2})?)?")
_NEAR_MISS = timedelta(hours=1)


class Side(enum.Enum):
    """On which side of now a time lies if its text does not say, as 2h and 17:30 do not."""

    PAST = (-1,)
    FUTURE = (1,)
    EITHER = (-1, 1)


def duration(text: str) -> float:
    """Return a duration in seconds, as an option's type. A bare number is of seconds."""
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    if (seconds := _seconds_in(text)) is None:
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
    if not (seconds := round(_seconds_in(text) or 0)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90m, 8h or 2d")
    return seconds


def now() -> datetime:
    return datetime.now(UTC)


def parse(
    text: str,
    option: str,
    side: Side = Side.FUTURE,
    *,
    after: datetime | None = None,
    before: datetime | None = None,
) -> datetime:
    """Return a time with its zone, which is the local one unless the text has another.

    A bare duration, a weekday or a time of day means the nearest such time on that `side` of now.
    With `after`, the last two mean the first one after it. They are refused if another follows by
    `before`, or is the next from now. A time of day that falls on another day logs a warning.
    """
    text = " ".join(text.split())
    try:
        readings = _from_now(text, side) or _on_the_calendar(text, option, side, after, before)
    except (ValueError, OverflowError, OSError):
        examples = PAST_EXAMPLES if side is Side.PAST else EXAMPLES
        raise Invalid(
            f"{option}: {text!r} is neither a duration nor a time. Give one such as {examples}."
        ) from None
    if len(set(readings)) > 1:
        both = " or ".join(f"'{shown(each.replace(microsecond=0))}'" for each in sorted(readings))
        advice = f"Give +{text} or '{text} ago'." if _seconds_in(text) else "Give its date."
        raise Invalid(f"{option}: {text!r} could mean {both}. {advice}")
    moment = readings[0]
    if _is_time_of_day(text) and _wall_time(moment).date() != _wall_time(after or now()).date():
        LOG.warning("%s: %r is taken as %s.", option, text, shown(moment))
    return moment


def period(
    since: str | None, until: str | None, side: Side
) -> tuple[datetime | None, datetime | None]:
    """Return --since and --until, for a list of things that lie on that `side` of now.

    A bare duration is always how long ago. Where the list suggests the opposite, it is refused.
    """

    def side_of(text: str, of_duration: Side, otherwise: Side) -> Side:
        if side is Side.PAST:
            return side
        return otherwise if _seconds_in(text) is None else of_duration

    if since is None:
        start = None
    else:
        start = parse(since, "--since", side_of(since, Side.PAST, Side.EITHER))
    if until is None:
        return start, None
    _refuse_unclear_day(until, "--until", takes_date=True)
    before = now() if side is Side.PAST else None
    end = parse(until, "--until", side_of(until, Side.EITHER, side), after=start, before=before)
    if end == start:
        raise Invalid("--until: it is the same as --since. A date means the start of that day.")
    return start, end


def window(start: str | None, end: str | None) -> tuple[datetime | None, datetime | None]:
    """Return --start and --end in whole seconds. A start of now is None."""
    is_now = start is None or start.strip().lower() == "now"
    first = None if start is None or is_now else parse(start, "--start").replace(microsecond=0)
    if end is None:
        return first, None
    if start and first and _is_added(end) and not _from_now(start.strip(), Side.FUTURE):
        raise _unclear_origin(end, "the start")
    _refuse_unclear_day(end, "--end")
    return first, parse(end, "--end", after=first).replace(microsecond=0)


def moved_end(text: str, start: datetime, end: datetime) -> datetime:
    """Return the new --end, in whole seconds, of a window that runs from `start` to `end`."""
    _refuse_unclear_day(text, "--end")
    last_day = datetime.combine(end.astimezone().date(), time.max).astimezone()
    moved = parse(text, "--end", after=start if start > now() else None, before=last_day)
    if moved < end and _is_added(text):
        raise _unclear_origin(text, "the present end")
    return moved.replace(microsecond=0)


def expiry(text: str, option: str) -> datetime:
    """Return the time at which something runs out."""
    _refuse_unclear_day(text, option, takes_date=True)
    return parse(text, option)


def shown(moment: datetime | str) -> str:
    """Return a time that has a zone in the local one, in a form that `parse` takes back."""
    local = (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone()
    if not (local.second or local.microsecond):
        return local.isoformat(" ", "minutes")
    is_in_ms = local.microsecond and not local.microsecond % 1000
    return local.isoformat(" ", "milliseconds" if is_in_ms else "auto")


def _seconds_in(text: str) -> float | None:
    """Return a duration such as 30d or 1h30m in seconds, or None. Each number needs a unit."""
    text = text.strip().replace("D", "d").replace("H", "h")  # a capital M might mean months
    if not _DURATION.fullmatch(text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text))


def _from_now(text: str, side: Side) -> list[datetime]:
    """Return the readings of `now`, or of a duration from it. Any other text has none."""
    if text.lower() == "now":
        return [now()]
    match = _FROM_NOW.fullmatch(text)
    if not match or (seconds := _seconds_in(match["length"])) is None:
        return []
    signs = [sign for key, sign in (("ahead", 1), ("back", -1), ("ago", -1)) if match[key]]
    if len(signs) > 1:
        return []
    return [now() + timedelta(seconds=sign * seconds) for sign in signs or side.value]


def _on_the_calendar(
    text: str, option: str, side: Side, after: datetime | None, before: datetime | None
) -> list[datetime]:
    """Return the readings of a day, a time of day or both. Raise ValueError for any other text."""
    if _BASIC_ISO.fullmatch(text.lower()):
        moments = [datetime.fromisoformat(text.upper())]
    elif text and (match := _DAY_AND_TIME.fullmatch(text.lower())):
        zone = re.sub("z|utc|gmt", "Z", match["zone"] or "")
        of_day = time.fromisoformat(f"{match['hour'] or '':0>2}{match['rest'] or ''}{zone}")
        if match["year"]:
            day = date(int(match["year"]), int(match["month"]), int(match["day"]))
            moments = [datetime.combine(day, of_day)]
        elif match["word"] in _DAYS_FROM_TODAY:
            day = _wall_time(now()).date() + timedelta(_DAYS_FROM_TODAY[match["word"]])
            moments = [datetime.combine(day, of_day)]
        else:
            moments = _recurrences(match["word"], of_day, side, after, before)
    else:
        raise ValueError(text)
    return [each.astimezone(UTC) if each.tzinfo else _with_zone(each, option) for each in moments]


def _recurrences(
    weekday: str | None, of_day: time, side: Side, after: datetime | None, before: datetime | None
) -> list[datetime]:
    """Return the wall times that a weekday or a time of day may mean.

    One that is only just on the wrong side counts too: whoever types 9:00 at 9:05, or `friday` on
    a Friday, may not mean tomorrow or next week.
    """

    def around(moment: datetime) -> tuple[datetime, datetime]:
        days = (moment.date() + timedelta(each) for each in range(-7, 8))
        named = (day for day in days if _WEEKDAYS[day.weekday()].startswith(weekday or ""))
        found = [datetime.combine(day, of_day) for day in named]
        return max(e for e in found if e <= moment), min(e for e in found if e > moment)

    origin = _wall_time(after or now())
    last, following = around(origin)
    if side is Side.EITHER and not after:
        return [last, following]
    meant, other = (last, following) if side is Side.PAST and not after else (following, last)
    is_near = other.date() == origin.date() if weekday else abs(other - origin) <= _NEAR_MISS
    if is_near and other != (after and origin):  # 9:00 to 9:00 is a whole day
        return [meant, other]
    if side is Side.FUTURE and after and after < now():
        return [meant, around(_wall_time(now()))[1]]
    if before and (after or side is Side.FUTURE):
        return [meant, max(meant, around(_wall_time(before))[0])]
    return [meant]


def _wall_time(moment: datetime) -> datetime:
    return moment.astimezone().replace(tzinfo=None)


def _with_zone(moment: datetime, option: str) -> datetime:
    """Return the time with the local zone, or raise Invalid if a change of clocks hides it."""
    if moment.date() in (date.min, date.max):  # they stand for "ever", and no zone reaches them
        return moment.replace(tzinfo=UTC)
    first, second = (moment.replace(fold=fold).astimezone() for fold in (0, 1))
    if first != second:
        is_repeated = first.replace(tzinfo=None) == moment
        what = "comes twice" if is_repeated else "does not exist"
        example = min(first, second) if is_repeated else max(first, second)
        raise Invalid(
            f"{option}: {moment:%Y-%m-%d %H:%M} {what} here, since the clocks change. "
            f"Give its offset, as in '{shown(example)}'."
        )
    return first


def _refuse_unclear_day(text: str, option: str, *, takes_date: bool = False) -> None:
    """Raise Invalid for an end that is only a day, since it may or may not include that day."""
    day = text.strip().lower()
    is_word = day in _DAYS_FROM_TODAY or any(e.startswith(day) for e in _WEEKDAYS if day[2:])
    is_date = (match := _DAY_AND_TIME.fullmatch(day)) and match["year"] and not match["hour"]
    if is_word or (is_date and not takes_date):
        raise Invalid(
            f"{option}: {day!r} could mean the start or the end of that day. "
            f"Give a time too, as in '{day} 0:00' or '{day} 23:59'."
        )


def _is_time_of_day(text: str) -> bool:
    match = _DAY_AND_TIME.fullmatch(text.lower())
    return bool(match and not (match["year"] or match["word"]))


def _is_added(text: str) -> bool:
    """Return True for +2h and 2h, which unlike `in 2h` do not say what they are added to."""
    return _seconds_in(text.strip().removeprefix("+")) is not None


def _unclear_origin(text: str, origin: str) -> Invalid:
    length = text.strip().removeprefix("+")
    return Invalid(
        f"--end: {text!r} could count from {origin} or from now. "
        f"Give --for {length}, or --end 'in {length}'."
    )
