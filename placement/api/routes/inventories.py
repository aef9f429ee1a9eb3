"""A provider's inventories."""

import dataclasses

from marshmallow.fields import Nested

from placement.api import versions
from placement.api.http.call import Call
from placement.api.http.endpoints import NO_CONTENT, REPORTERS, Json, Reply, Routes
from placement.api.schemas import core
from placement.model.errors import Invalid, InventoryNotFound
from placement.model.fleet.providers import INVENTORY_FIELDS, Inventories, Inventory
from placement.service.provider_side import inventories
from placement.service.reads.providers import inventories_of

route = Routes()

_ALL = "/resource_providers/{uuid}/inventories"
_ONE = _ALL + "/{resource_class}"
_RULE = "placement:resource_providers:inventories"


@route(f"GET {_ALL}", f"{_RULE}:list")
def list_inventories(call: Call, uuid: str) -> Reply:
    """List a provider's inventories."""
    return _reply_with_all(call.db.read_autocommit(inventories_of, uuid))


@route(f"PUT {_ALL}", f"{_RULE}:update", allow=REPORTERS, body=Nested(core.ProviderInventories))
def replace_inventories(call: Call, uuid: str) -> Reply:
    """Write a provider's inventories."""
    body = call.body_for_provider(uuid)
    with call.checking_provider_first(uuid, body["resource_provider_generation"]):
        generation, by_class = parse_all(call, body)
    return _reply_with_all(call.write(inventories.replace, uuid, by_class, generation))


@route(f"POST {_ALL}", f"{_RULE}:create", allow=REPORTERS, body=Nested(core.NewInventory))
def create_inventory(call: Call, uuid: str) -> Reply:
    """Give a provider an inventory of one more class."""
    body = call.body_for_provider(uuid)
    name = body["resource_class"]
    with call.checking_provider_first(uuid):
        inventory = parse(call, name, body)
    reply = _reply_with_one(call.write(inventories.add, uuid, name, inventory), name)
    location = _ONE.format(uuid=uuid, resource_class=name)
    return dataclasses.replace(reply, status=201, location=location)


@route(
    f"DELETE {_ALL}",
    f"{_RULE}:delete",
    allow=REPORTERS,
    since=versions.DELETE_INVENTORIES,
    too_early_status=405,
)
def delete_inventories(call: Call, uuid: str) -> Reply:
    """Delete a provider's inventories, if nothing is allocated from them."""
    call.write(inventories.replace, uuid, {}, None)
    return NO_CONTENT


@route(f"GET {_ONE}", f"{_RULE}:show")
def show_inventory(call: Call, uuid: str, resource_class: str) -> Reply:
    """Show a provider's inventory of one class."""
    found = call.db.read_autocommit(inventories_of, uuid)
    if resource_class not in found.by_class:
        raise InventoryNotFound(uuid, resource_class)
    return _reply_with_one(found, resource_class)


@route(f"PUT {_ONE}", f"{_RULE}:update", allow=REPORTERS, body=Nested(core.InventoryChange))
def update_inventory(call: Call, uuid: str, resource_class: str) -> Reply:
    """Replace a provider's inventory of one class."""
    body = call.body_for_provider(uuid)
    generation = body["resource_provider_generation"]
    with call.checking_provider_first(uuid, generation):
        inventory = parse(call, resource_class, body)
    found = call.write(inventories.change, uuid, resource_class, inventory, generation)
    return _reply_with_one(found, resource_class)


@route(f"DELETE {_ONE}", f"{_RULE}:delete", allow=REPORTERS)
def delete_inventory(call: Call, uuid: str, resource_class: str) -> Reply:
    """Delete a provider's inventory of one class, if nothing is allocated from it."""
    call.write(inventories.remove, uuid, resource_class)
    return NO_CONTENT


def parse_all(call: Call, body: Json) -> tuple[int, dict[str, Inventory]]:
    """Return the body's provider generation, and its inventories by class."""
    by_class = {name: parse(call, name, fields) for name, fields in body["inventories"].items()}
    return body["resource_provider_generation"], by_class


def parse(call: Call, resource_class: str, body: Json) -> Inventory:
    inventory = Inventory(**{name: body[name] for name in INVENTORY_FIELDS if name in body})
    if inventory.reserved > inventory.total:
        raise Invalid(f"{resource_class}: reserved must not be greater than total.")
    if not inventory.capacity and call.version < versions.FULLY_RESERVED:
        raise Invalid(
            f"{resource_class}: total, reserved and allocation_ratio leave no capacity, which "
            f"needs microversion {versions.FULLY_RESERVED.number} or later."
        )
    return inventory


def view(inventory: Inventory) -> Json:
    return {name: getattr(inventory, name) for name in INVENTORY_FIELDS}


def _reply_with_all(found: Inventories) -> Reply:
    views = {name: view(inventory) for name, inventory in found.by_class.items()}
    return Reply(
        {"resource_provider_generation": found.generation, "inventories": views},
        modified_at=max(found.modified_at.values(), default=None),
    )


def _reply_with_one(found: Inventories, name: str) -> Reply:
    body = view(found.by_class[name]) | {"resource_provider_generation": found.generation}
    return Reply(body, modified_at=found.modified_at[name])
