"""The `Client` class, with the routes for versions, names, pools, fleet files and reports."""

from collections.abc import Mapping
from typing import Any, cast

from placement.client import shapes
from placement.client.core import flag, given, path
from placement.client.errors import NotFound
from placement.client.events import EventRoutes
from placement.client.fleet import FleetRoutes
from placement.client.maintenance import MaintenanceRoutes
from placement.client.moves import MoveRoutes
from placement.client.preemption import PreemptionRoutes
from placement.client.projects import ProjectRoutes
from placement.client.providers import ProviderRoutes
from placement.client.reservations import ReservationRoutes
from placement.client.topology import TopologyRoutes


class Client(
    ProviderRoutes,
    PreemptionRoutes,
    EventRoutes,
    FleetRoutes,
    MaintenanceRoutes,
    MoveRoutes,
    ProjectRoutes,
    ReservationRoutes,
    TopologyRoutes,
):
    """A client with a method for each route, at microversion 1.39.

    Threads may share one. It keeps its connections open until it is closed.
    """

    def versions(self) -> list[shapes.Version]:
        return cast(list[shapes.Version], self.request("GET", "/")["versions"])

    def extensions(self) -> list[shapes.Extension]:
        return cast(list[shapes.Extension], self.request("GET", "/extensions")["extensions"])

    def openapi(self) -> dict[str, Any]:
        return cast(dict[str, Any], self.request("GET", "/openapi.json"))

    def list_classes(self) -> list[str]:
        found = self.request("GET", "/resource_classes")["resource_classes"]
        return [each["name"] for each in found]

    def has_class(self, name: str) -> bool:
        return self._exists(path("resource_classes", name))

    def create_class(self, name: str) -> None:
        """Create a custom class. Unlike `ensure_class`, it raises Conflict if the class exists."""
        self.request("POST", "/resource_classes", {"name": name})

    def ensure_class(self, name: str) -> None:
        """Create a custom class, unless it exists."""
        self.request("PUT", path("resource_classes", name))

    def delete_class(self, name: str) -> None:
        self.request("DELETE", path("resource_classes", name))

    def list_traits(self, *, name: str | None = None, associated: bool | None = None) -> list[str]:
        """Return the names of traits.

        `name` is `startswith:PREFIX` or `in:A,B`. `associated` keeps only the traits that some
        provider has, or if False, those that none has.
        """
        query = {"name": name, "associated": flag(associated)}
        return cast(list[str], self.request("GET", "/traits", query=query)["traits"])

    def has_trait(self, name: str) -> bool:
        return self._exists(path("traits", name))

    def ensure_trait(self, name: str) -> None:
        """Create a custom trait, unless it exists."""
        self.request("PUT", path("traits", name))

    def delete_trait(self, name: str) -> None:
        self.request("DELETE", path("traits", name))

    def list_pools(self, *, host: str | None = None) -> list[shapes.Pool]:
        """Return all pools, or only the one whose host list has the name `host`."""
        return cast(list[shapes.Pool], self.request("GET", "/pools", query={"host": host})["pools"])

    def get_pool(self, name: str) -> shapes.Pool:
        return cast(shapes.Pool, self.request("GET", path("pools", name)))

    def set_pool(self, name: str, settings: shapes.PoolSettings) -> shapes.Pool:
        return cast(shapes.Pool, self.request("PUT", path("pools", name), settings))

    def update_pool(
        self,
        name: str,
        settings: Mapping[str, object] | None = None,
        *,
        add_hosts: str | None = None,
        remove_hosts: str | None = None,
    ) -> shapes.Pool:
        """Change some of a pool's settings, add or remove host lists, and keep all else."""
        body = {**(settings or {}), **given(add_hosts=add_hosts, remove_hosts=remove_hosts)}
        return cast(shapes.Pool, self.request("PATCH", path("pools", name), body))

    def delete_pool(self, name: str) -> None:
        self.request("DELETE", path("pools", name))

    def apply_fleet(self, fleet: dict[str, Any], *, dry_run: bool = False) -> list[dict[str, Any]]:
        """Make pools and trees match `fleet`, and return the changes.

        `fleet` has any of `pools`, `trees` and `topology`, as POST /fleet/apply takes them. With
        `dry_run`, nothing is written.
        """
        return cast(list[dict[str, Any]], self.apply(fleet, dry_run=dry_run)["changes"])

    def apply(
        self, fleet: dict[str, Any], *, dry_run: bool = False, prune: bool = False
    ) -> shapes.Applied:
        """Do as `apply_fleet` does, and also return what agents overruled and what was left.

        What others have set beside `fleet` is left, unless `prune` removes it.
        """
        options = {"dry_run": dry_run} | ({"prune": True} if prune else {})
        answer = self.request("POST", "/fleet/apply", fleet | options)
        return cast(shapes.Applied, {"overruled": [], "left": [], **answer})

    def get_report_settings(self, host: str) -> shapes.ReportSettings:
        """Return the pool and the CPU policy under which a host is to report."""
        answer = self.request("GET", "/reports/settings", query={"host": host})
        return cast(shapes.ReportSettings, answer)

    def report(self, report: shapes.Report) -> shapes.ReportOutcome:
        """Report all the hardware that a host has now, and return what that changed."""
        return cast(shapes.ReportOutcome, self.request("POST", "/reports", report, repeatable=True))

    def _exists(self, address: str) -> bool:
        try:
            self.request("GET", address)
        except NotFound:
            return False
        return True
