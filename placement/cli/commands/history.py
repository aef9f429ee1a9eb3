"""The `placement history` command, and the options that it shares with `placement usage`."""

import argparse
import contextlib
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from placement.cli import times
from placement.cli.bases import FleetCommand, Row, WideListing, add_domain_option
from placement.model.errors import Invalid

if TYPE_CHECKING:
    from placement.client import shapes


class History(WideListing):
    """List the claims that have ended, the oldest first.

    `placement consumer list` shows those that are still held.

    Example: placement history --project research --since 7d
    """

    columns = (
        *("consumer", "project_id", "user_id", "host", "resources"),
        *("start", "end", "ended_by", "claimed_by", "caller", "preemptible"),
    )
    optional_columns = ("preemptible",)

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_filters(parser.add_argument)
        parser.add_argument("--host", metavar="NAME", help="even one that has been retired")
        add_domain_option(parser.add_argument)

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        host, given = arguments.host, filters(arguments)
        found = list(
            self.client.past_claims(**given, host=host, domain=arguments.domain, page_size=1000)
        )
        if since := given["since"]:  # an empty period, which costs no sums
            warn_of_gap(self, self.client.usage_report(since, since), "This list is incomplete")
        if not found:
            self.warn_of_unknown([host])
        return found


def warn_of_gap(command: FleetCommand, report: "shapes.UsageReport", consequence: str) -> None:
    """Warn if the report's period begins before the history does."""
    if gap := report["incomplete_until"]:
        command.warn(
            f"{consequence}: claims that ended before {times.shown(gap)} "
            "are past `[history] days`, and no longer kept."
        )


def local_zone() -> str:
    """Return the IANA name of the local time zone, or raise Invalid if it has none."""
    import zoneinfo

    import tzlocal

    # A rule in TZ, or a mounted /etc/localtime, overrides the name that the system has.
    moments = [times.now() - timedelta(days) for days in range(0, 365, 7)]
    with contextlib.suppress(zoneinfo.ZoneInfoNotFoundError, ValueError):
        zone = zoneinfo.ZoneInfo(name := tzlocal.get_localzone_name() or "UTC")
        if all(e.astimezone(zone).utcoffset() == e.astimezone().utcoffset() for e in moments):
            return name
    raise Invalid(
        "--by day: the name of the local time zone is not known. Set it, as in TZ=Europe/Berlin."
    )


def add_filters(add: Callable[..., object]) -> None:
    add("--since", metavar="WHEN", help=f"such as {times.PAST_EXAMPLES}")
    add("--until", metavar="WHEN", help="likewise; a date means its start (default: now)")
    add("--project", metavar="ID", help="only this project's claims")
    add("--user", metavar="ID", help="only this user's claims")


def filters(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options of `add_filters` as the client's keyword arguments."""
    since, until = times.period(arguments.since, arguments.until, times.Side.PAST)
    return {
        "since": since,
        "until": until,
        "project_id": arguments.project,
        "user_id": arguments.user,
    }
