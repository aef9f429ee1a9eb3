"""Typed times. It is Tuesday 2027-01-05, just after 00:30 in Berlin, and so still Monday in UTC."""

import argparse
from datetime import UTC, datetime, timedelta

import pytest

from placement.cli import times
from placement.model.errors import Invalid
from tests.support.processes.zones import in_berlin  # noqa: F401

pytestmark = pytest.mark.usefixtures("in_berlin")
NOW = datetime(2027, 1, 4, 23, 30, 0, 1, UTC)


@pytest.fixture
def _stopped_clock(monkeypatch):
    monkeypatch.setattr(times, "now", lambda: NOW)


def extend(text):
    """Of a reservation that began yesterday, and ends on Friday at 17:00."""
    return [times.moved_end(text, NOW - timedelta(1), datetime(2027, 1, 8, 16, tzinfo=UTC))]


READERS = {
    "history": lambda since, until=None: times.period(since, until, times.Side.PAST),
    "list": lambda since, until=None: times.period(since, until, times.Side.FUTURE),
    "create": lambda start, end=None: times.window(start, end),
    "extend": extend,
    "expires": lambda text: [times.expiry(text, "--expires")],
}
ABSOLUTE = {
    "2027-01-05 09:00": "01-05 09:00",
    " 2027-7-5  9:00 ": "07-05 09:00",
    "2027-01-05T09:00:00": "01-05 09:00",
    "2027-01-05": "01-05 00:00",
    "2027-01-05 23:30 UTC": "01-06 00:30",
    "2027-01-05t09:00z": "01-05 10:00",
    "2027-01-05T09:00:00.250Z": "01-05 10:00",
    "2027-01-05 09:00-05:00": "01-05 15:00",
    "2027-01-05 9:00 +0900": "01-05 01:00",
    "20270105T0900Z": "01-05 10:00",
    "2027-10-31 02:30+01:00": "10-31 02:30",
    "today": "01-05 00:00",
    "Yesterday 9:00": "01-04 09:00",
    "tomorrow at 9:00": "01-06 09:00",
    "+2h": "01-05 02:30",
    "in 1d": "01-06 00:30",
    "2h ago": "01-04 22:30",
    "-1w": "12-29 00:30",
}


def local(moments):
    return " to ".join(f"{each.astimezone():%m-%d %H:%M}" for each in moments if each)


@pytest.mark.usefixtures("_stopped_clock")
@pytest.mark.parametrize(("text", "meant"), ABSOLUTE.items())
def test_a_time_means_the_same_everywhere_and_can_be_typed_back(text, meant):
    for command in "history", "list", "create":
        found = READERS[command](text)

        assert local(found) == meant
        assert times.parse(times.shown(found[0]), "--start") == found[0]


@pytest.mark.usefixtures("_stopped_clock")
@pytest.mark.parametrize(
    ("command", "texts", "meant"),
    [
        ("history", ["7d"], "12-29 00:30"),
        ("list", ["7d"], "12-29 00:30"),
        ("create", ["7d"], "01-12 00:30"),
        ("expires", ["7d"], "01-12 00:30"),
        ("expires", ["9999-12-31"], "12-31 01:00"),
        ("history", ["friday"], "01-01 00:00"),
        ("history", ["tuesday"], "01-05 00:00"),
        ("history", ["17:30"], "01-04 17:30"),
        ("history", ["2d", "1d"], "01-03 00:30 to 01-04 00:30"),
        ("history", [None, "sun 9:00"], "01-03 09:00"),
        ("history", ["yesterday 9:00", "17:00"], "01-04 09:00 to 01-04 17:00"),
        ("history", ["2026-03-01", "2026-04-01"], "03-01 00:00 to 04-01 00:00"),
        ("list", ["2d", "fri 9:00"], "01-03 00:30 to 01-08 09:00"),
        ("list", [None, "+7d"], "01-12 00:30"),
        ("create", ["17:30"], "01-05 17:30"),
        ("create", ["Tuesday 9:00"], "01-05 09:00"),
        ("create", ["fri 22:00", "6:00"], "01-08 22:00 to 01-09 06:00"),
        ("create", ["fri 9:00", "9:00"], "01-08 09:00 to 01-09 09:00"),
        ("create", ["fri 9:00", "wed 9:00"], "01-08 09:00 to 01-13 09:00"),
        ("create", ["2027-03-27 22:00", "6:00"], "03-27 22:00 to 03-28 06:00"),
        ("create", ["now", "+2h"], "01-05 02:30"),
        ("create", ["+1h", "+3h"], "01-05 01:30 to 01-05 03:30"),
        ("create", ["9:00", "in 1d"], "01-05 09:00 to 01-06 00:30"),
        ("extend", ["fri 18:00"], "01-08 18:00"),
        ("extend", ["+1w"], "01-12 00:30"),
        ("extend", ["in 2h"], "01-05 02:30"),
    ],
)
def test_a_time_that_names_no_date_lies_where_its_option_looks(command, texts, meant):
    assert local(READERS[command](*texts)) == meant


NO_TIMES = [
    *("05/01/2027", "05-01-2027", "27-01-05", "2027-13-01", "2027-02-30", "20270105", "jan 5"),
    *("9", "", "soon", "24:00", "5:30pm", "2027-01-05 9.30", "1M", "999999999w", "+2h ago"),
    *("2027-01-05+09:00", "2027-01-05 09:00 UTC+2", "2027-01-05 09:00 EST", "tomorrow 9:00 UTC"),
    *("next friday", "2027-01-05 09:00-17:00", "0001-01-01T00:00+05:00"),
]


@pytest.mark.usefixtures("_stopped_clock")
@pytest.mark.parametrize(
    ("command", "texts", "words"),
    [
        ("create", ["0:00"], "'2027-01-05 00:00+01:00' or '2027-01-06 00:00+01:00'"),
        ("create", ["0:30"], "Give its date"),
        ("create", ["tuesday"], "'2027-01-05 00:00+01:00' or '2027-01-12 00:00+01:00'"),
        ("create", ["fri 17:00", "fri 9:00"], "'2027-01-08 09:00+01:00' or '2027-01-15 09:00"),
        ("create", ["tomorrow 9:00", "+2d"], "from the start or from now. Give --for 2d"),
        ("create", ["tomorrow 9:00", "friday"], "the start or the end of that day"),
        ("create", [None, "2027-01-08"], "the start or the end of that day"),
        ("create", ["2027-03-28 02:30"], "does not exist here"),
        ("create", ["2027-10-30 22:00", "2:30"], "comes twice here"),
        ("history", ["1:00"], "'2027-01-04 01:00+01:00' or '2027-01-05 01:00+01:00'"),
        ("history", ["tue 9:00"], "'2026-12-29 09:00+01:00' or '2027-01-05 09:00+01:00'"),
        ("history", ["30d", "fri 9:00"], "'2026-12-11 09:00+01:00' or '2027-01-01 09:00+01:00'"),
        ("history", ["30d", "yesterday"], "the start or the end of that day"),
        ("history", ["2027-01-04", "2027-01-04"], "the same as --since"),
        ("list", ["friday"], "'2027-01-01 00:00+01:00' or '2027-01-08 00:00+01:00'"),
        ("list", ["yesterday 9:00", "17:00"], "'2027-01-04 17:00+01:00' or '2027-01-05 17:00"),
        ("list", ["7d", "fri 9:00"], "'2027-01-01 09:00+01:00' or '2027-01-08 09:00+01:00'"),
        ("list", [None, "7d"], "Give +7d or '7d ago'"),
        ("extend", ["18:00"], "'2027-01-05 18:00+01:00' or '2027-01-08 18:00+01:00'"),
        ("extend", ["+2h"], "from the present end or from now"),
        ("expires", ["friday"], "the start or the end of that day"),
        *(("history", [text], "neither a duration nor a time") for text in NO_TIMES),
    ],
)
def test_what_could_mean_another_day_is_refused(command, texts, words):
    with pytest.raises(Invalid) as refusal:
        READERS[command](*texts)

    assert words in str(refusal.value)


@pytest.mark.usefixtures("_stopped_clock")
@pytest.mark.parametrize(
    ("command", "texts", "said"),
    [
        ("history", ["17:30"], ["--since: '17:30' is taken as 2027-01-04 17:30+01:00."]),
        ("create", ["9:00", "5:00"], ["--end: '5:00' is taken as 2027-01-06 05:00+01:00."]),
        ("create", ["fri 9:00", "17:00"], []),
        ("expires", ["17:30"], []),
    ],
)
def test_a_time_of_day_that_falls_on_another_day_says_which(caplog, command, texts, said):
    READERS[command](*texts)

    assert caplog.messages == said


def test_a_duration_needs_a_unit_for_each_number():
    lengths = [times.window_length(text) for text in ("90s", "1h30m", " 1.5D ", "2w 1s")]

    assert lengths == [90, 5400, 129_600, 1_209_601]
    for text in "", "8", "1M", "-1h", "h", "1y", "1h x", "1h30", "2026.03":
        with pytest.raises(argparse.ArgumentTypeError):
            times.window_length(text)


def test_since_finds_the_same_team_in_every_command(api, run, data):
    api.provider("host", PGPU=8)
    wanted = "--resources PGPU=1 --project team"
    (placement,) = data(f"schedule {wanted} --claim")
    run(f"reservation create {wanted} --for 10m")
    run("consumer release", placement["consumer"])

    for command in "usage", "history", "reservation list":
        for since in "7d", f"{datetime.now() - timedelta(minutes=10):%Y-%m-%d %H:%M}":
            assert "team" in run(f"{command} -f value --since", since), (command, since)
