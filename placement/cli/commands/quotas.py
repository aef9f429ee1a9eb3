"""The `placement quota` commands."""

import argparse
import functools
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from placement.cli import suggestions, typed
from placement.cli.bases import FleetCommand, Listing, Row
from placement.model.errors import Invalid, NotFound, listed

if TYPE_CHECKING:
    from placement.client import shapes


_OF_A_BORROW = "borrow", "borrowed"


class _Quotas(Listing):
    columns = ("project_id", "resource_class", "limit", "used", "free", *_OF_A_BORROW)

    def rows_of(self, quotas: Sequence["shapes.Quota"]) -> list[Row]:
        """Return a row for each class. Even a borrow of 0 brings in the columns for borrows."""
        self.optional_columns = () if any(each["borrow"] for each in quotas) else _OF_A_BORROW
        return [row for quota in quotas for row in _rows(quota)]


class List(_Quotas):
    """List every limit and borrow, with how much of it is in use.

    Example: placement quota list
    """

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        return self.rows_of(self.client.list_quotas())


class Show(_Quotas):
    """Show a project's limits and borrows, with how much of each is in use.

    Example: placement quota show research
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "project", nargs="?", metavar="PROJECT", help="the project's id (default: the token's)"
        )

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        if not (project := arguments.project or self.client.identity()["project_id"]):
            raise Invalid("Name a project, since the token has none.")
        return self.rows_of([self.client.get_quota(project)])


class Set(FleetCommand):
    """Limit what a project holds or borrows of some classes. The rest of its quota stays.

    Preemptible claims count only against a class's borrow or, if it has none, against its limit.

    Example: placement quota set research PGPU=16 VCPU=200
    Example: placement quota set research --borrow PGPU=32
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("project", metavar="PROJECT", help="the project's id")
        amounts = functools.partial(typed.resources, least=0)
        parser.add_argument(
            "limits",
            nargs="*",
            type=amounts,
            metavar="CLASS=N",
            help="the most that it may hold of a class",
        )
        parser.add_argument(
            "--borrow",
            action="append",
            default=[],
            type=amounts,
            metavar="CLASS=N",
            help="the most that its preemptible claims may hold; repeat it or use commas",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        limits = typed.amounts_of(chain.from_iterable(parsed_args.limits), "The command")
        borrow = typed.amounts_of(chain.from_iterable(parsed_args.borrow), "--borrow")
        if not (limits or borrow):
            raise Invalid("Give a limit such as PGPU=16, or --borrow PGPU=32, or both.")
        quota = self.client.update_quota(parsed_args.project, limits, borrow=borrow)
        for verb, bound, most, held in (
            ("holds", "limit", limits, quota["used"]),
            ("has borrowed", "borrow", borrow, quota["borrowed"]),
        ):
            for name in (name for name in sorted(most) if held[name] > most[name]):
                self.warn(
                    f"The project {verb} {held[name]} {name}, which is over the {bound}. It keeps "
                    f"them, and gets no more until it is under the {bound}."
                )


class Delete(FleetCommand):
    """Remove a project's limits or borrows on some classes, or its whole quota.

    Example: placement quota delete research VCPU
    Example: placement quota delete research --borrow PGPU
    """

    full_name = "quota delete"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("project", metavar="PROJECT", help="the project's id")
        parser.add_argument(
            "classes",
            nargs="*",
            action=typed.Items,
            type=typed.symbol,
            metavar="CLASS",
            help="those whose limit goes; with no class here or in --borrow, the whole quota does",
        )
        parser.add_argument(
            "--borrow",
            action=typed.Items,
            type=typed.symbol,
            metavar="CLASS",
            help="remove this class's borrow, so that preemptible claims count against its limit",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        project = parsed_args.project
        limits, borrow = (dict.fromkeys(e or ()) for e in (parsed_args.classes, parsed_args.borrow))
        if not (limits or borrow):
            self.client.delete_quota(project)
            return
        quota = self.client.get_quota(project)
        for bound, named, present in (
            ("limit", limits, quota["limits"]),
            ("borrow", borrow, quota["borrow"]),
        ):
            if others := named.keys() - present.keys():
                hint = suggestions.did_you_mean(others, present)
                raise NotFound(f"Project {project} has no {bound} on {listed(others)}.{hint}")
        self.client.update_quota(project, limits, borrow=borrow)


def _rows(quota: "shapes.Quota") -> Iterator[Row]:
    for name in sorted(quota["limits"] | quota["borrow"]):
        limit, used = quota["limits"].get(name), quota["used"].get(name)
        yield {
            "project_id": quota["project_id"],
            "resource_class": name,
            "limit": limit,
            "used": used,
            "free": None if limit is None else max(0, limit - quota["used"][name]),
            "borrow": quota["borrow"].get(name),
            "borrowed": quota["borrowed"].get(name),
        }
