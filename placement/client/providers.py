"""The routes for providers, with their inventories, traits, aggregates, CPU ids and status."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from placement.client import shapes
from placement.client.core import Core, given, path


def _provider_path(uuid: str, *rest: str) -> str:
    return path("resource_providers", uuid, *rest)


class ProviderRoutes(Core):
    """The methods for providers.

    A `set_` method for inventories, traits or aggregates takes the generation that the caller read.
    An `update_` method reads it itself, passes the current value to `change`, and writes the result
    if it differs. After a conflict it starts again, so `change` may be called more than once.
    """

    def list_providers(
        self,
        *,
        name: str | None = None,
        uuid: str | None = None,
        in_tree: str | None = None,
        resources: str | None = None,
        required: Sequence[str] = (),
        member_of: Sequence[str] = (),
    ) -> list[shapes.Provider]:
        query = given(
            name=name,
            uuid=uuid,
            in_tree=in_tree,
            resources=resources,
            required=required,
            member_of=member_of,
        )
        found = self.request("GET", "/resource_providers", query=query)
        return cast(list[shapes.Provider], found["resource_providers"])

    def find_provider(self, name: str) -> shapes.Provider | None:
        """Return the provider with this name, or None."""
        return next(iter(self.list_providers(name=name)), None)

    def get_provider(self, uuid: str) -> shapes.Provider:
        return cast(shapes.Provider, self.request("GET", _provider_path(uuid)))

    def create_provider(
        self, name: str, *, uuid: str | None = None, parent: str | None = None
    ) -> shapes.Provider:
        body = given(name=name, uuid=uuid, parent_provider_uuid=parent)
        return cast(shapes.Provider, self.request("POST", "/resource_providers", body))

    def rename_provider(self, uuid: str, name: str) -> shapes.Provider:
        return cast(shapes.Provider, self.request("PUT", _provider_path(uuid), {"name": name}))

    def move_provider(self, uuid: str, name: str, parent: str | None) -> shapes.Provider:
        """Put a provider under `parent`, or make it a root. The API requires its name too."""
        body = {"name": name, "parent_provider_uuid": parent}
        return cast(shapes.Provider, self.request("PUT", _provider_path(uuid), body))

    def delete_provider(self, uuid: str, *, force: bool = False) -> None:
        """Delete a provider. With `force`, the copies of reservations that book it go too."""
        self.request("DELETE", _provider_path(uuid), query={"force": "true" if force else None})

    def get_inventories(self, uuid: str) -> shapes.Inventories:
        return cast(shapes.Inventories, self.request("GET", _provider_path(uuid, "inventories")))

    def set_inventories(
        self, uuid: str, inventories: Mapping[str, shapes.Inventory], generation: int
    ) -> shapes.Inventories:
        return cast(
            shapes.Inventories, self._replace(uuid, "inventories", dict(inventories), generation)
        )

    def update_inventories(
        self,
        uuid: str,
        change: Callable[[dict[str, shapes.Inventory]], Mapping[str, shapes.Inventory]],
    ) -> shapes.Inventories:
        def changed(old: dict[str, shapes.Inventory]) -> object:
            return dict(change({name: each.copy() for name, each in old.items()}))

        return cast(shapes.Inventories, self._update(uuid, "inventories", dict, changed))

    def delete_inventories(self, uuid: str) -> None:
        self.request("DELETE", _provider_path(uuid, "inventories"))

    def get_inventory(self, uuid: str, resource_class: str) -> shapes.ProviderInventory:
        address = _provider_path(uuid, "inventories", resource_class)
        return cast(shapes.ProviderInventory, self.request("GET", address))

    def add_inventory(
        self, uuid: str, resource_class: str, inventory: shapes.Inventory
    ) -> shapes.ProviderInventory:
        body = {**inventory, "resource_class": resource_class}
        return cast(
            shapes.ProviderInventory,
            self.request("POST", _provider_path(uuid, "inventories"), body),
        )

    def set_inventory(
        self, uuid: str, resource_class: str, inventory: shapes.Inventory, generation: int
    ) -> shapes.ProviderInventory:
        address = _provider_path(uuid, "inventories", resource_class)
        body = {**inventory, "resource_provider_generation": generation}
        return cast(shapes.ProviderInventory, self.request("PUT", address, body))

    def delete_inventory(self, uuid: str, resource_class: str) -> None:
        self.request("DELETE", _provider_path(uuid, "inventories", resource_class))

    def get_provider_traits(self, uuid: str) -> shapes.Traits:
        return cast(shapes.Traits, self.request("GET", _provider_path(uuid, "traits")))

    def set_provider_traits(
        self, uuid: str, traits: Iterable[str], generation: int
    ) -> shapes.Traits:
        return cast(shapes.Traits, self._replace(uuid, "traits", sorted(traits), generation))

    def update_provider_traits(
        self, uuid: str, change: Callable[[set[str]], Iterable[str]]
    ) -> shapes.Traits:
        return cast(shapes.Traits, self._update_names(uuid, "traits", change))

    def delete_provider_traits(self, uuid: str) -> None:
        self.request("DELETE", _provider_path(uuid, "traits"))

    def trait_history(
        self, uuid: str, *, page_size: int | None = None
    ) -> Iterator[shapes.TraitChange]:
        return self.pages(
            _provider_path(uuid, "traits", "history"), "history", {"limit": page_size}
        )

    def get_aggregates(self, uuid: str) -> shapes.Aggregates:
        return cast(shapes.Aggregates, self.request("GET", _provider_path(uuid, "aggregates")))

    def set_aggregates(
        self, uuid: str, aggregates: Iterable[str], generation: int
    ) -> shapes.Aggregates:
        return cast(
            shapes.Aggregates, self._replace(uuid, "aggregates", sorted(aggregates), generation)
        )

    def update_aggregates(
        self, uuid: str, change: Callable[[set[str]], Iterable[str]]
    ) -> shapes.Aggregates:
        return cast(shapes.Aggregates, self._update_names(uuid, "aggregates", change))

    def get_cpus(self, uuid: str) -> shapes.Cpus:
        return cast(shapes.Cpus, self.request("GET", _provider_path(uuid, "cpus")))

    def set_cpus(
        self, uuid: str, cores: Iterable[Iterable[int]], reserved: Iterable[int] = ()
    ) -> shapes.Cpus:
        body = {"cores": [sorted(core) for core in cores], "reserved": sorted(reserved)}
        return cast(shapes.Cpus, self.request("PUT", _provider_path(uuid, "cpus"), body))

    def get_status(self, uuid: str) -> shapes.Status:
        return cast(shapes.Status, self.request("GET", _provider_path(uuid, "status")))

    def set_status(self, uuid: str, *, enabled: bool, reason: str | None = None) -> shapes.Status:
        """Enable a provider whatever its reasons, or disable it for one more reason."""
        body = given(enabled=enabled, reason=reason)
        return cast(shapes.Status, self.request("PUT", _provider_path(uuid, "status"), body))

    def resolve_reason(self, uuid: str, reason: str) -> shapes.Status:
        """Remove one reason for which a provider is disabled. The last one enables it."""
        body = {"enabled": True, "resolved": reason}
        return cast(shapes.Status, self.request("PUT", _provider_path(uuid, "status"), body))

    def heartbeat(
        self, uuid: str, ttl: int, *, reporter: str | None = None, waiting: str | None = None
    ) -> None:
        """Keep a provider up for another `ttl` seconds.

        `reporter` identifies the sending machine, so that a second one is refused. `waiting` says
        why the host has not yet applied its pool's policy.
        """
        body = given(ttl=ttl, reporter=reporter, waiting=waiting)
        self.request("POST", _provider_path(uuid, "heartbeat"), body, repeatable=True)

    def delete_heartbeat(self, uuid: str) -> None:
        self.request("DELETE", _provider_path(uuid, "heartbeat"))

    def decide_export(
        self, uuid: str, *, separate: bool = False, same_as: str | None = None
    ) -> shapes.Status:
        """Say whether an export is the same space as another, and return its status.

        With neither option, what was said of it is forgotten.
        """
        body = given(separate=separate, same_as=same_as)
        return cast(shapes.Status, self.request("PUT", _provider_path(uuid, "export"), body))

    def get_provider_usages(self, uuid: str) -> shapes.Usages:
        return cast(shapes.Usages, self.request("GET", _provider_path(uuid, "usages")))

    def get_provider_allocations(self, uuid: str) -> shapes.ProviderAllocations:
        return cast(
            shapes.ProviderAllocations, self.request("GET", _provider_path(uuid, "allocations"))
        )

    def _replace(self, uuid: str, part: str, value: object, generation: int) -> Any:
        body = {part: value, "resource_provider_generation": generation}
        return self.request("PUT", _provider_path(uuid, part), body)

    def _update_names(
        self, uuid: str, part: str, change: Callable[[set[str]], Iterable[str]]
    ) -> Any:
        return self._update(uuid, part, sorted, lambda old: sorted(set(change(set(old)))))

    def _update(
        self,
        uuid: str,
        part: str,
        normalize: Callable[[Any], object],
        change: Callable[[Any], object],
    ) -> Any:
        """Read one part of a provider, write it back if `change` alters it, and return it.

        `normalize` puts the value that was read into the form that `change` returns.
        """

        def attempt() -> Any:
            read = self.request("GET", _provider_path(uuid, part))
            desired = change(read[part])
            if desired == normalize(read[part]):
                return read
            return self._replace(uuid, part, desired, read["resource_provider_generation"])

        return self.retry_on_conflict(attempt)
