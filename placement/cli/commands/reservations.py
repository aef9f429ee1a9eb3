"""The `placement reservation` commands."""

import argparse
import getpass
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, cast

from placement.cli import claiming, explanations, lookup, schedule_options, times, typed
from placement.cli.bases import FleetCommand, Record, Row, WideListing, add_domain_option
from placement.cli.commands import queries
from placement.model.errors import Invalid, PlacementError

if TYPE_CHECKING:
    from placement.client import NoFit, shapes

_COLUMNS = (
    *("uuid", "project_id", "user_id", "start", "end", "state"),
    *("copies", "claimed", "resources", "hosts", "at_risk"),
)


class _OfOne(Record):
    """A command that prints a reservation with its placements."""

    columns: tuple[str, ...] = (*_COLUMNS, "placements", "domain")

    def must_fit(self) -> bool:
        return True

    def row(self, reservation: "shapes.Reservation", arguments: argparse.Namespace) -> Row:
        copies = reservation["placements"]
        names = lookup.names_of(self.client, (u for each in copies for u in each["allocations"]))
        by_name = [queries.allocations_by_name(each["allocations"], names) for each in copies]
        return _row(reservation, arguments) | {
            "placements": [dict(sorted(e.items())) for e in by_name]
        }

    def refusal(self, error: "NoFit", words: str) -> PlacementError:
        print(*explanations.lines(error.explanation), sep="\n", file=self.app.stderr)
        return PlacementError(words)


class Create(_OfOne):
    """Book resources for a window of time. Times are in the local zone unless they give one.

    What is booked is closed to all other claims from now on, and not only during the window.

    Example: placement reservation create --resources FPGA_CONTEXT=1 --start 'tuesday 9:00' --for 8h
    Example: placement reservation create --resources PGPU=8 --for 2d --earliest
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        schedule_options.add_wanted(parser, needs_resources=True)
        group = parser.add_argument_group("window")
        group.add_argument(
            "--start",
            metavar="TIME",
            help=f"when it starts, such as {times.EXAMPLES} (default: now)",
        )
        add = group.add_mutually_exclusive_group(required=True).add_argument
        add(
            "--for",
            dest="length",
            type=times.window_length,
            metavar="DURATION",
            help="how long it lasts, such as 8h",
        )
        add("--end", "--until", metavar="TIME", help="when it ends")
        add = group.add_argument
        add("--earliest", action="store_true", help="start later if it must, as soon as all fits")
        add = parser.add_argument_group("reservation").add_argument
        add("--copies", type=int, default=1, metavar="N", help="how many placements (default: 1)")
        add("--project", metavar="ID", help=claiming.PROJECT_HELP)
        add("--user", metavar="ID", help="who books (default: your user name)")
        add("--uuid", help="the reservation's, which makes a repeat of the command harmless")
        add("--dry-run", action="store_true", help="show what it would book, and book nothing")

    def record(self, arguments: argparse.Namespace) -> Row:
        from placement.client import NoFit

        try:
            return self.row(self.client.create_reservation(self._request(arguments)), arguments)
        except NoFit as error:
            raise self.refusal(error, f"Nothing was booked. {claiming.when(error)}") from error

    def _request(self, arguments: argparse.Namespace) -> "shapes.ReservationRequest":
        request = schedule_options.wanted_of(self.client, arguments)
        start, end = times.window(arguments.start, arguments.end)
        request |= {"start": start} if start else {}
        request |= {"end": end} if end else {"duration": arguments.length}
        owner = claiming.owner(self.client, arguments.project, arguments.user, getpass.getuser)
        request |= dict(zip(("project_id", "user_id"), owner, strict=True))
        request |= {key: getattr(arguments, key) for key in ("copies", "earliest", "dry_run")}
        request |= {"uuid": arguments.uuid} if arguments.uuid else {}
        return cast("shapes.ReservationRequest", request)


class List(WideListing):
    """List reservations in the order of their starts. Only --since finds those that have ended.

    Example: placement reservation list --host compute-1 --until +7d
    """

    columns = (*_COLUMNS, "domain")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("--project", metavar="ID", help="only this project's")
        add("--user", metavar="ID", help="only this user's")
        add("--host", metavar="NAME", help="only those that book some of this host")
        add("--provider", metavar="NAME", help="only those that book this very provider")
        add("--pool", help="only those that book some of this pool's hosts")
        add_domain_option(add, "only those that book some of the hosts")
        add("--since", metavar="TIME", help="only those that end after this, such as 7d or +1d")
        add("--until", metavar="TIME", help="only those that start before this, such as +7d")
        add("--at-risk", action="store_const", const=True, help="only those that are at risk")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        given = vars(arguments)
        filters = {key: given[key] for key in ("host", "provider", "pool", "domain", "at_risk")}
        since, until = times.period(arguments.since, arguments.until, times.Side.FUTURE)
        filters |= {"since": since, "until": until}
        found = self.client.reservations(
            project_id=arguments.project, user_id=arguments.user, page_size=1000, **filters
        )
        return (_row(each, arguments) for each in found)


class Show(_OfOne):
    """Show a reservation, with the providers of each copy.

    Example: placement reservation show 7d0c1c52-9a3e-4b61-8f27-c5e1a6d3b904
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("reservation", metavar="UUID", help="the reservation's uuid")

    def record(self, arguments: argparse.Namespace) -> Row:
        return self.row(self.client.get_reservation(arguments.reservation), arguments)


class Extend(_OfOne):
    """Move a reservation's end. With --end it can also be made earlier.

    Example: placement reservation extend 7d0c1c52-9a3e-4b61-8f27-c5e1a6d3b904 --for 2h
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("reservation", metavar="UUID", help="the reservation's uuid")
        add = parser.add_mutually_exclusive_group(required=True).add_argument
        more = "how much longer, such as 2h"
        add("--for", "--by", dest="length", type=times.window_length, metavar="DURATION", help=more)
        add("--end", "--until", metavar="TIME", help=f"such as {times.EXAMPLES}")

    def record(self, arguments: argparse.Namespace) -> Row:
        from placement.client import NoFit

        old = self.client.get_reservation(arguments.reservation)
        start, end = (datetime.fromisoformat(old[key]) for key in ("start", "end"))
        try:
            if arguments.length:
                end += timedelta(seconds=arguments.length)
            else:
                end = times.moved_end(arguments.end, start, end)
            return self.row(self.client.set_reservation_end(arguments.reservation, end), arguments)
        except OverflowError:
            raise Invalid("--for: it is far too long.") from None
        except NoFit as error:
            raise self.refusal(error, f"It still ends at {times.shown(old['end'])}.") from error


class Heal(Show):
    """Book a reservation's unclaimed copies that are at risk anew, for the same window and request.

    It fails if some are still at risk afterwards. Those stay as they are.

    Example: placement reservation heal 7d0c1c52-9a3e-4b61-8f27-c5e1a6d3b904
    """

    columns = (*_COLUMNS, "placements", "healed", "domain")

    def record(self, arguments: argparse.Namespace) -> Row:
        found = self.client.heal_reservation(arguments.reservation)
        if found["at_risk"]:
            copies = found["placements"]
            is_claimed = any(each["at_risk"] and "consumer" in each for each in copies)
            why = (
                "A claimed copy stays where it is"
                if is_claimed
                else "There is no room or quota for more"
            )
            raise PlacementError(
                f"Copies booked anew: {found['healed']}. {why}, so it is still at risk. "
                f"{found['at_risk']}"
            )
        return self.row(found, arguments)


class Cancel(FleetCommand):
    """Cancel reservations. Their claims with a lease get notice, and the others are released.

    Example: placement reservation cancel 7d0c1c52-9a3e-4b61-8f27-c5e1a6d3b904
    """

    full_name = "reservation cancel"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "reservations",
            nargs="+",
            action=typed.Items,
            metavar="UUID",
            help="a reservation's uuid",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        uuids = {each: each for each in parsed_args.reservations}
        self.change(uuids, self.client.cancel_reservation)


def _row(reservation: "shapes.Reservation", arguments: argparse.Namespace) -> dict[str, Any]:
    """Return a reservation's cells. Only a table has its times in the local zone."""
    copies, amounts = reservation["placements"], Counter[str]()
    for allocation in (own for each in copies[:1] for own in each["allocations"].values()):
        amounts.update(allocation["resources"])
    local = {"start": times.shown(reservation["start"]), "end": times.shown(reservation["end"])}
    return {
        **reservation,
        **(local if arguments.formatter == "table" else {}),
        "copies": len(copies),
        "claimed": sum("consumer" in each for each in copies),
        "resources": dict(sorted(amounts.items())),
        "hosts": sorted({each["host"]["name"] for each in copies}),
        "domain": list(dict.fromkeys(each["domain"] for each in copies if each["domain"])),
    }
