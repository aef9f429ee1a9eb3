"""The `placement quota` commands."""

import argparse
import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from placement.cli import suggestions, typed
from placement.cli.bases import FleetCommand, Listing, Row
from placement.model.errors import Invalid, NotFound, listed

if TYPE_CHECKING:
    from placement.client import shapes


class List(Listing):
    """List every limit, with how much of it is in use.

    Example: placement quota list
    """

    columns = ("project_id", "resource_class", "limit", "used", "free")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        return [row for quota in self.client.list_quotas() for row in _rows(quota)]


class Show(Listing):
    """Show a project's limits, with how much of each is in use.

    Example: placement quota show research
    """

    columns = List.columns

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("project", nargs="?", metavar="PROJECT", help="default: the token's")

    def rows(self, arguments: argparse.Namespace) -> Iterable[Row]:
        if not (project := arguments.project or self.client.identity()["project_id"]):
            raise Invalid("Name a project, since the token has none.")
        return list(_rows(self.client.get_quota(project)))


class Set(FleetCommand):
    """Limit what a project holds of some classes. Its other limits stay.

    Example: placement quota set research PGPU=16 VCPU=200
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("project", metavar="PROJECT")
        limits = functools.partial(typed.resources, least=0)
        parser.add_argument("limits", nargs="+", type=limits, metavar="CLASS=N")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        limits = typed.amounts_of(
            (pair for each in parsed_args.limits for pair in each), "The command"
        )
        for row in _rows(self.client.update_quota(parsed_args.project, limits)):
            if row["resource_class"] in limits and row["used"] > row["limit"]:
                self.warn(
                    f"The project holds {row['used']} {row['resource_class']}, which is over the "
                    "limit. It keeps them, and gets no more until it is under the limit."
                )


class Delete(FleetCommand):
    """Remove a project's limits on some classes, or its whole quota.

    Example: placement quota delete research VCPU
    """

    full_name = "quota delete"

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("project", metavar="PROJECT")
        parser.add_argument(
            "classes",
            nargs="*",
            action=typed.Items,
            type=typed.symbol,
            metavar="CLASS",
            help="default: all",
        )

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        project, classes = parsed_args.project, set(parsed_args.classes)
        if not classes:
            self.client.delete_quota(project)
            return
        limits = self.client.get_quota(project)["limits"]
        if others := classes - limits.keys():
            hint = suggestions.did_you_mean(others, limits)
            raise NotFound(f"Project {project} has no limit on {listed(others)}.{hint}")
        self.client.update_quota(project, dict.fromkeys(classes))


def _rows(quota: "shapes.Quota") -> Iterator[Row]:
    for name, limit in quota["limits"].items():
        used = quota["used"][name]
        figures = {"limit": limit, "used": used, "free": max(0, limit - used)}
        yield {"project_id": quota["project_id"], "resource_class": name, **figures}
