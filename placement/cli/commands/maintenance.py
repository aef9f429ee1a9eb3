"""The `placement maintenance` commands."""

import argparse
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from placement.cli import lookup, maintenance_words, times, typed
from placement.cli.bases import FleetCommand, Record, Row, WideListing, add_domain_option
from placement.cli.terminal import printable
from placement.model.descriptions import hostlists
from placement.model.errors import Invalid, PlacementError

if TYPE_CHECKING:
    from placement.client import shapes

_COLUMNS = ("name", "hosts", "start", "end", "state", "reason", "host_count", "unknown_hosts")


class _OfOne(Record):
    """A command that prints a window, and those whom it affects."""

    columns = (
        *(*_COLUMNS, "consumer_count", "ending_first_count", "consumers"),
        *("reservation_count", "reservations", "domain"),
    )

    def row(self, found: "shapes.MaintenanceImpact", arguments: argparse.Namespace) -> Row:
        self._found = found
        return _row(found, arguments)

    def drawing(self) -> Iterable[str]:
        return map(printable, maintenance_words.impact(self._found))


class Create(_OfOne):
    """Withhold hosts for a window of time. Times are in the local zone unless they give one.

    It says who is on those hosts, and which reservations it puts at risk. No claim is released.

    Example: placement maintenance create bios --hosts 'compute-[1-4]' --start 'tue 9:00' --for 8h
    Example: placement maintenance create fan --hosts compute-2 --reason 'a broken fan'
    Example: placement maintenance create power --domain b1/r1 --for 2h
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("name", metavar="NAME", help="a maintenance window's name")
        hosts = "the hosts to withhold, such as 'compute-[1-8]'; may be repeated"
        where = parser.add_mutually_exclusive_group(required=True).add_argument
        where("--hosts", action="append", metavar="LIST", help=hosts)
        add_domain_option(where, "whichever hosts the map makes part")
        add(
            "--start",
            metavar="TIME",
            help=f"when it starts, such as {times.EXAMPLES} (default: now)",
        )
        end = parser.add_mutually_exclusive_group().add_argument
        end(
            "--for",
            dest="length",
            type=times.window_length,
            metavar="DURATION",
            help="how long it lasts, such as 8h",
        )
        end("--end", "--until", metavar="TIME", help="when it ends (default: when it is deleted)")
        add("--reason", metavar="TEXT", help="shown wherever the window is, to tenants too")
        add("--replace", action="store_true", help="take the place of a window of this name")
        add("--dry-run", action="store_true", help="show whom it would affect, and store nothing")

    def record(self, arguments: argparse.Namespace) -> Row:
        from placement.client import Conflict

        request = _request(arguments)
        if arguments.hosts:
            request["hosts"] = ",".join(arguments.hosts)
            lookup.require_hosts(self.client, hostlists.expand(request["hosts"]))
        else:
            request["domain"] = arguments.domain
        try:
            found = self.client.set_maintenance(arguments.name, request)
        except Conflict as error:
            raise PlacementError(
                f"There is a maintenance window {arguments.name} already. "
                "Give another name, or --replace to change it."
            ) from error
        if arguments.dry_run:
            self.warn("This is a dry run. Nothing was stored.")
        return self.row(found, arguments)


class List(WideListing):
    """List the maintenance windows, in the order of their starts.

    Example: placement maintenance list
    """

    columns = (*_COLUMNS, "domain")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        return [_row(each, arguments) for each in self.client.list_maintenance()]


class Show(_OfOne):
    """Show a maintenance window, who is on its hosts, and which reservations it puts at risk.

    Example: placement maintenance show bios
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="a maintenance window's name")

    def record(self, arguments: argparse.Namespace) -> Row:
        return self.row(self.client.get_maintenance(arguments.name), arguments)


class Delete(FleetCommand):
    """Delete maintenance windows. One that is open ends at once.

    Example: placement maintenance delete bios
    """

    full_name = "maintenance delete"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "names",
            nargs="+",
            action=typed.Items,
            metavar="NAME",
            help="a maintenance window's name",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        self.change({name: name for name in parsed_args.names}, self.client.delete_maintenance)


def _request(arguments: argparse.Namespace) -> "shapes.MaintenanceRequest":
    start, end = times.window(arguments.start, arguments.end)
    if arguments.length:
        try:
            end = (start or times.now()) + timedelta(seconds=arguments.length)
        except OverflowError:
            raise Invalid("--for: it is far too long.") from None
    request: shapes.MaintenanceRequest = {
        "end": end and end.replace(microsecond=0),
        "reason": arguments.reason,
        "replace": arguments.replace,
        "dry_run": arguments.dry_run,
    }
    if start:
        request["start"] = start
    return request


def _row(window: Mapping[str, Any], arguments: argparse.Namespace) -> Row:
    """Return a window's cells. Only a table has its times in the local zone."""
    local = {key: window[key] and times.shown(window[key]) for key in ("start", "end")}
    return {**window, **(local if arguments.formatter == "table" else {})}
