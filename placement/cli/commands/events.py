"""The `placement events` command."""

import argparse
import itertools
import json
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING

from placement.cli import times
from placement.cli.bases import FleetCommand
from placement.cli.terminal import printable
from placement.model.errors import Invalid, PlacementError
from placement.model.events.records import Kind

if TYPE_CHECKING:
    from placement.client import shapes

_SHOWN = 100  # of the newest, unless a start is given
_SHOWN_BEFORE_FOLLOWING = 10


class Events(FleetCommand):
    """Say what has changed and who changed it, the oldest first.

    Without --since or --after it shows the last 100 events, or with --follow the last 10.

    Example: placement events --host compute-1 --since 7d
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--follow", action="store_true", help="go on to print new events as they come")
        add("--host", metavar="NAME", help="only those of this host, even if it has been retired")
        add(
            "--kind",
            action="append",
            default=[],
            help="only those of this kind, such as quota.changed, or family, such as host; "
            "repeat it or use commas",
        )
        add("--since", metavar="WHEN", help=f"such as {times.PAST_EXAMPLES}")
        add("--after", metavar="CURSOR", help="only those after the event with this cursor")
        add(
            "-f",
            "--format",
            choices=("text", "json"),
            default="text",
            help="a sentence for each event, or a line of JSON (default: text)",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        try:
            for event in self._events(parsed_args):
                print(
                    _line(event, parsed_args.format), file=self.app.stdout, flush=parsed_args.follow
                )
        except KeyboardInterrupt:
            if not parsed_args.follow:
                raise

    def _events(self, arguments: argparse.Namespace) -> Iterable["shapes.Event"]:
        since, _ = times.period(arguments.since, None, times.Side.PAST)
        kind, host, after = (
            sorted(Kind.named(arguments.kind, "--kind")),
            arguments.host,
            arguments.after,
        )
        if since or after is not None:
            found = self.client.events(after=after, since=since, kind=kind, host=host)
        else:
            most = _SHOWN_BEFORE_FOLLOWING if arguments.follow else _SHOWN
            page = self.client.list_events(kind=kind, host=host, last=most + 1)
            if len(page["events"]) > most and not arguments.follow:
                self.warn(f"These are the last {most} events. --since shows earlier ones.")
            # More may have been stored than the service has put in order yet.
            rest = (
                self.client.events(after=page["cursor"], kind=kind, host=host)
                if page["more"]
                else ()
            )
            found, after = itertools.chain(page["events"][-most:], rest), page["cursor"]
        is_empty = True
        for event in found:
            after, is_empty = event["cursor"], False
            yield event
        if is_empty and host and not self.client.list_events(host=host, last=1)["events"]:
            self._explain_silence(host)
        if arguments.follow:
            yield from self.client.follow_events(
                after=after, since=since, kind=kind, host=host, on_outage=self._warn_of_outage
            )

    def _explain_silence(self, host: str) -> None:
        """Say why a host may have no events at all, unless it exists."""
        if set(host) & set("[,"):
            raise Invalid(f"--host takes one host, and not a host list such as {host}.")
        self.warn_of_unknown([host])

    def _warn_of_outage(self, error: PlacementError) -> None:
        cause = str(error).removesuffix(".")
        self.warn(f"{cause}. Trying again until it answers, and no event will be missed.")


def _line(event: "shapes.Event", form: str) -> str:
    if form == "json":
        return json.dumps(event)  # in ASCII, so no name can act on a terminal
    time = datetime.fromisoformat(event["time"]).astimezone().isoformat(" ", "seconds")
    return f"{time}  {printable(event['summary'])}"
