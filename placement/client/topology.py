"""The routes for the map of racks, blocks and switches."""

from typing import cast

from placement.client import shapes
from placement.client.core import Core


class TopologyRoutes(Core):
    def get_topology(self) -> shapes.Topology:
        """Return the map. If the fleet has none, it has no levels and no domains."""
        return cast(shapes.Topology, self.request("GET", "/topology"))

    def set_topology(self, topology: shapes.Topology) -> shapes.Topology:
        """Replace the whole map, and return it."""
        return cast(shapes.Topology, self.request("PUT", "/topology", topology))

    def delete_topology(self) -> None:
        self.set_topology({"levels": [], "domains": []})

    def topology_usage(self, domain: str | None = None) -> shapes.TopologyUsage:
        """Return the hosts and the room of every domain, or of one and of those beneath it."""
        answer = self.request("GET", "/topology/usage", query={"domain": domain})
        return cast(shapes.TopologyUsage, answer)
