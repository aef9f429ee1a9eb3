"""Traits, and each provider's set of them."""

from marshmallow.fields import Nested

from placement.api import extensions, versions
from placement.api.http import grammar, paging
from placement.api.http.call import Call
from placement.api.http.endpoints import NO_CONTENT, REPORTERS, Json, Reply, Routes
from placement.api.http.parameters import Parameter
from placement.api.http.spooling import list_reply
from placement.api.schemas import bodies, core
from placement.api.schemas.fields import CustomSymbol
from placement.model import clock
from placement.model.errors import Invalid
from placement.model.fleet.providers import CatalogEntry, NameList
from placement.model.fleet.trait_changes import TraitChange
from placement.service.provider_side import custom_names, traits
from placement.service.reads import catalog, trait_history
from placement.service.reads.catalog import TRAITS
from placement.service.reads.providers import traits_of

route = Routes()

_OF_PROVIDER = "/resource_providers/{uuid}/traits"
_PROVIDER_RULE = "placement:resource_providers:traits"
_SINCE = versions.TRAITS
_FILTERS = (
    Parameter("name", "`in:A,B` or `startswith:PREFIX`.", "startswith:CUSTOM_"),
    Parameter(
        "associated", "`true` for traits that some provider has, `false` for the rest.", "true"
    ),
)


@route("GET /traits", "placement:traits:list", since=_SINCE, query=_FILTERS)
def list_traits(call: Call) -> Reply:
    """List the standard and the custom traits."""
    query = call.query()
    name, associated = query.last("name"), query.last("associated")
    operator, colon, operand = (name or "").partition(":")
    if name is not None and not (colon and operator in ("in", "startswith")):
        raise Invalid("name: expected in:NAME1,NAME2 or startswith:PREFIX.")
    if associated is not None and associated.lower() not in ("true", "false"):
        raise Invalid("associated: must be true or false.")
    return call.read_list(
        catalog.list_entries,
        TRAITS,
        list_reply("traits", _names),
        among=operand.split(",") if operator == "in" else None,
        prefix=operand if operator == "startswith" else "",
        used=None if associated is None else associated.lower() == "true",
    )


@route("GET /traits/{name}", "placement:traits:show", since=_SINCE, media_type=None)
def show_trait(call: Call, name: str) -> Reply:
    """Check that a trait exists."""
    return Reply(
        status=204, modified_at=call.db.read_autocommit(catalog.get, TRAITS, name).modified_at
    )


@route("PUT /traits/{name}", "placement:traits:update", allow=REPORTERS, since=_SINCE)
def ensure_trait(call: Call, name: str) -> Reply:
    """Create a custom trait, unless it exists."""
    bodies.check(CustomSymbol(), name, "name")
    entry, is_new = call.write(traits.ensure, name, call.settings.traits)
    return Reply(None, 201 if is_new else 204, entry.modified_at, location=f"/traits/{name}")


@route("DELETE /traits/{name}", "placement:traits:delete", since=_SINCE)
def delete_trait(call: Call, name: str) -> Reply:
    """Delete a custom trait that no provider has."""
    call.write(custom_names.delete, TRAITS, name)
    return NO_CONTENT


@route(f"GET {_OF_PROVIDER}", f"{_PROVIDER_RULE}:list", since=_SINCE)
def list_provider_traits(call: Call, uuid: str) -> Reply:
    """List a provider's traits."""
    return _reply(call.db.read_autocommit(traits_of, uuid))


@route(
    f"PUT {_OF_PROVIDER}",
    f"{_PROVIDER_RULE}:update",
    allow=REPORTERS,
    since=_SINCE,
    body=Nested(core.ProviderTraits),
)
def replace_provider_traits(call: Call, uuid: str) -> Reply:
    """Replace a provider's traits."""
    body = call.body()
    names, generation = set(body["traits"]), body["resource_provider_generation"]
    return _reply(_replace(call, uuid, names, generation))


@route(f"DELETE {_OF_PROVIDER}", f"{_PROVIDER_RULE}:delete", allow=REPORTERS, since=_SINCE)
def delete_provider_traits(call: Call, uuid: str) -> Reply:
    """Take every trait from a provider."""
    _replace(call, uuid, set(), None)
    return NO_CONTENT


@route(
    f"GET {_OF_PROVIDER}/history",
    f"{_PROVIDER_RULE}:history",
    extension=extensions.TRAIT_HISTORY,
    query=paging.PARAMETERS,
)
def list_trait_changes(call: Call, uuid: str) -> Reply:
    """List the changes to a provider's traits, newest first."""
    query = call.query()
    size, marker = paging.size(query), query.last("marker")
    before = None if marker is None else grammar.bigint("marker", marker)
    kept = call.settings.traits.history_length
    found = call.db.read_autocommit(trait_history.page, uuid, kept, size + 1, before)
    page, next_link = paging.split(call, found, size, lambda change: change.generation)
    return Reply({"history": [_change_view(each) for each in page], "next": next_link})


def _replace(call: Call, uuid: str, names: set[str], generation: int | None) -> NameList:
    return call.write(traits.replace, uuid, names, generation, call.settings.traits)


def _change_view(change: TraitChange) -> Json:
    return {
        "resource_provider_generation": change.generation,
        "changed_at": clock.iso(change.changed_at),
        "added": change.added,
        "removed": change.removed,
        **(change.author._asdict() if change.author else {}),
    }


def _reply(found: NameList) -> Reply:
    body = {"traits": found.names, "resource_provider_generation": found.generation}
    return Reply(body, modified_at=found.modified_at)


def _names(entries: list[CatalogEntry]) -> list[str]:
    return [each.name for each in entries]
