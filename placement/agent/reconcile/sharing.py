"""The sharing providers that stand for network exports. Any host that mounts one may write it."""

from collections.abc import Mapping

from placement.agent.reconcile.plan import resized
from placement.agent.reconcile.recorded import (
    ensure_root,
    inventories_from_json,
    inventories_to_json,
)
from placement.agent.storage.discovery import DISK_GB, is_same_size
from placement.client import Client, shapes
from placement.model.applying import uuid_of
from placement.model.names import SHARES_VIA_AGGREGATE
from placement.model.providers import Inventory

# The uuids of all exports' aggregates start with this. An agent keeps no files, so this is how it
# knows which of its host's aggregates it may leave.
_AGGREGATE_PREFIX = "e4b0f75d-"


def _export_aggregate(export: str) -> str:
    """Return the uuid of the aggregate that joins an export to the hosts that mount it."""
    return _AGGREGATE_PREFIX + uuid_of(export)[len(_AGGREGATE_PREFIX) :]


class SharingProviders:
    """Keeps one host's exports, and its membership of their aggregates, up to date."""

    def __init__(self, client: Client, hostname: str) -> None:
        self._client, self._hostname = client, hostname
        self._published_sizes: dict[str, int] = {}

    def reconcile(self, exports: Mapping[str, int | None]) -> list[str]:
        """Publish the exports, update the host's aggregates to match, and return the warnings.

        An export whose size is unknown is not written, and the host neither joins nor leaves its
        aggregate.
        """
        measured = {name: size for name, size in exports.items() if size}
        warnings = [line for name, size in measured.items() for line in self._publish(name, size)]
        joined, mounted = (
            set(map(_export_aggregate, measured)),
            set(map(_export_aggregate, exports)),
        )

        def memberships(current: set[str]) -> set[str]:
            left = {each for each in current if each.startswith(_AGGREGATE_PREFIX)} - mounted
            return (current - left) | joined

        self._client.update_aggregates(uuid_of(self._hostname), memberships)
        return warnings

    def _publish(self, name: str, size: int) -> list[str]:
        """Create or resize one export's sharing provider, and return the warnings."""
        client, uuid = self._client, uuid_of(name)
        ensure_root(client, name)
        client.update_provider_traits(uuid, lambda current: current | {SHARES_VIA_AGGREGATE})
        client.update_aggregates(uuid, lambda current: current | {_export_aggregate(name)})
        warnings: list[str] = []

        def sized(current: dict[str, shapes.Inventory]) -> dict[str, shapes.Inventory]:
            warnings.clear()
            old, new = inventories_from_json(current).get(DISK_GB), Inventory(size)
            if old:
                # Publish a size only once, or hosts that see different sizes would overwrite each
                # other for ever.
                if self._published_sizes.get(name) == size or is_same_size(old.total, size):
                    return current
                used = client.get_provider_usages(uuid)["usages"].get(DISK_GB, 0)
                new = resized(f"{DISK_GB} of {name}", old, size, old.reserved, used, warnings)
            return current | inventories_to_json({DISK_GB: new})

        client.update_inventories(uuid, sized)
        self._published_sizes[name] = 0 if warnings else size
        return warnings
