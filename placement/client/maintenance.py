"""The routes for maintenance windows."""

from typing import cast

from placement.client import shapes
from placement.client.core import Core, path


class MaintenanceRoutes(Core):
    def list_maintenance(self) -> list[shapes.Maintenance]:
        """Return the windows in the order of their starts, with those that have lately ended."""
        return cast(list[shapes.Maintenance], self.request("GET", "/maintenance")["maintenance"])

    def get_maintenance(self, name: str) -> shapes.MaintenanceImpact:
        """Return a window, with the consumers and reservations on its hosts."""
        return cast(shapes.MaintenanceImpact, self.request("GET", path("maintenance", name)))

    def set_maintenance(
        self, name: str, request: shapes.MaintenanceRequest
    ) -> shapes.MaintenanceImpact:
        """Create or replace a window, and return what `get_maintenance` would."""
        answer = self.request("PUT", path("maintenance", name), request)
        return cast(shapes.MaintenanceImpact, answer)

    def delete_maintenance(self, name: str) -> None:
        self.request("DELETE", path("maintenance", name))
