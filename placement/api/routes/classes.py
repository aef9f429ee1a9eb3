"""Resource classes."""

import functools

from marshmallow.fields import Nested

from placement.api import versions
from placement.api.http.call import Call
from placement.api.http.endpoints import NO_CONTENT, REPORTERS, Json, Reply, Routes
from placement.api.http.spooling import list_reply
from placement.api.schemas import bodies, core
from placement.api.schemas.fields import CustomSymbol
from placement.model.fleet.providers import CatalogEntry
from placement.service.provider_side import custom_names
from placement.service.reads import catalog
from placement.service.reads.catalog import CLASSES

route = Routes(since=versions.CUSTOM_CLASSES)

_RULE = "placement:resource_classes"
_NAME = Nested(core.ClassName)


@route("GET /resource_classes", f"{_RULE}:list")
def list_classes(call: Call) -> Reply:
    """List the standard and the custom resource classes."""
    reply = list_reply("resource_classes", functools.partial(_views, call))
    return call.read_list(catalog.list_entries, CLASSES, reply)


@route("POST /resource_classes", f"{_RULE}:create", allow=REPORTERS, body=_NAME)
def create_class(call: Call) -> Reply:
    """Create a custom resource class that does not exist yet."""
    name = call.body()["name"]
    call.write(custom_names.create, CLASSES, name)
    return Reply(status=201, location=_path(name))


@route("GET /resource_classes/{name}", f"{_RULE}:show")
def show_class(call: Call, name: str) -> Reply:
    """Show one resource class."""
    entry = call.db.read_autocommit(catalog.get, CLASSES, name)
    return Reply(_view(call, entry), modified_at=entry.modified_at)


@route(
    "PUT /resource_classes/{name}", f"{_RULE}:update", allow=REPORTERS, since=versions.ENSURE_CLASS
)
def ensure_class(call: Call, name: str) -> Reply:
    """Create a custom resource class, unless it exists."""
    _, is_new = call.write(custom_names.ensure, CLASSES, bodies.check(CustomSymbol(), name, "name"))
    return Reply(status=201 if is_new else 204, location=_path(name))


@route("PUT /resource_classes/{name}", f"{_RULE}:update", allow=REPORTERS, body=_NAME)
def rename_class(call: Call, name: str) -> Reply:
    """Rename a custom resource class."""
    return Reply(_view(call, call.write(custom_names.rename_class, name, call.body()["name"])))


@route("DELETE /resource_classes/{name}", f"{_RULE}:delete")
def delete_class(call: Call, name: str) -> Reply:
    """Delete a custom resource class that no provider has."""
    call.write(custom_names.delete, CLASSES, name)
    return NO_CONTENT


def _path(name: str) -> str:
    return f"/resource_classes/{name}"


def _views(call: Call, entries: list[CatalogEntry]) -> list[Json]:
    return [_view(call, each) for each in entries]


def _view(call: Call, entry: CatalogEntry) -> Json:
    return {"name": entry.name, "links": [{"rel": "self", "href": call.href(_path(entry.name))}]}
