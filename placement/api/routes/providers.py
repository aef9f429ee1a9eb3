"""Resource providers."""

import functools
import uuid as uuids

from marshmallow.fields import Nested

from placement.api import extensions, versions
from placement.api.http import grammar
from placement.api.http.call import Call
from placement.api.http.endpoints import (
    NO_CONTENT,
    READERS_AND_TENANTS,
    REPORTERS,
    Json,
    Reply,
    Routes,
)
from placement.api.http.parameters import Parameter
from placement.api.http.spooling import list_reply
from placement.api.schemas import core
from placement.model.errors import OutOfScope
from placement.model.fleet.providers import Provider
from placement.model.identity import ANYONE
from placement.model.requests.queries import UNSUFFIXED, ProviderQuery
from placement.service.provider_side import providers, retiring
from placement.service.reads import providers as reads

route = Routes()

_FORCE = Parameter(
    "force",
    "`true` also deletes the copies of reservations that book it, and releases their claims.",
    "true",
    extension=extensions.RESERVATIONS,
)
_UUID = "9d4e7c10-3b6a-4f58-a2c9-71e0b85d4f23"
_FILTERS = (
    Parameter("name", "The provider's exact name.", "compute-1"),
    Parameter("uuid", "The provider's uuid.", _UUID),
    Parameter(
        "member_of",
        "An aggregate that the provider itself is in, or with `!` is not. `in:A,B` takes either.",
        _UUID,
        since=versions.PROVIDERS_BY_AGGREGATE,
    ),
    Parameter(
        "resources",
        "Amounts by class that the provider itself has room for.",
        "VCPU:2,MEMORY_MB:1024",
        since=versions.PROVIDERS_BY_RESOURCES,
    ),
    Parameter("in_tree", "Any provider of the same tree.", _UUID, since=versions.NESTING),
    Parameter(
        "required",
        "Traits that the provider has, or with `!` lacks. `in:A,B` takes either.",
        "HW_NUMA_ROOT",
        since=versions.PROVIDERS_BY_TRAIT,
    ),
)
_LINKS = {
    "inventories": versions.FIRST,
    "usages": versions.FIRST,
    "aggregates": versions.AGGREGATES,
    "traits": versions.TRAITS,
    "allocations": versions.ALLOCATIONS_LINK,
}


@route(
    "GET /resource_providers",
    "placement:resource_providers:list",
    allow=READERS_AND_TENANTS,
    query=_FILTERS,
)
def list_providers(call: Call) -> Reply:
    """List the providers that pass every filter."""
    query = call.query()
    filters = ProviderQuery(
        grammar.group(query, UNSUFFIXED, call.settings.limits),
        query.last("name") or None,
        grammar.optional_uuid(query, "uuid"),
    )
    reply = list_reply("resource_providers", functools.partial(_views, call))
    return call.read_list(reads.list_providers, filters, reply)


@route(
    "POST /resource_providers",
    "placement:resource_providers:create",
    allow=REPORTERS,
    body=Nested(core.NewProvider),
)
def create_provider(call: Call) -> Reply:
    """Create a provider, as a root or beneath a parent."""
    body = call.body()
    provider = call.write(
        providers.create,
        body.get("uuid") or str(uuids.uuid4()),
        body["name"],
        body.get("parent_provider_uuid"),
        call.settings.limits,
    )
    if call.version < versions.CREATE_RETURNS_PROVIDER:
        return Reply(status=201, location=_path(provider))
    return _reply(call, provider, location=_path(provider))


@route("GET /resource_providers/{uuid}", "placement:resource_providers:show")
def show_provider(call: Call, uuid: str) -> Reply:
    """Show one provider."""
    return _reply(call, call.db.read_autocommit(reads.get_provider, uuid))


@route(
    "PUT /resource_providers/{uuid}",
    "placement:resource_providers:update",
    allow=REPORTERS,
    body=Nested(core.ProviderChange),
)
def update_provider(call: Call, uuid: str) -> Reply:
    """Rename a provider, or move it with its subtree to another parent."""
    body = call.body_for_provider(uuid)
    provider = call.write(
        providers.update,
        uuid,
        body["name"],
        body.get("parent_provider_uuid", providers.Keep.PARENT),
        call.settings.limits,
        may_leave_parent=call.version >= versions.REPARENTING,
    )
    return _reply(call, provider)


@route(
    "DELETE /resource_providers/{uuid}",
    "placement:resource_providers:delete",
    allow=REPORTERS,
    query=(_FORCE,),
)
def delete_provider(call: Call, uuid: str) -> Reply:
    """Delete a provider that has no children and no allocations."""
    # Not `call.query`, since OpenStack Placement lets any key pass here.
    if not grammar.flag("force", call.request.args.get("force")):
        call.write(providers.delete, uuid)
    elif call.owner() == ANYONE:
        call.write(retiring.delete_by_force, uuid)
    else:
        raise OutOfScope("A caller that is kept to its own project cannot delete by force.")
    return NO_CONTENT


def _path(provider: Provider) -> str:
    return f"/resource_providers/{provider.uuid}"


def _reply(call: Call, provider: Provider, location: str | None = None) -> Reply:
    return Reply(_views(call, [provider])[0], modified_at=provider.modified_at, location=location)


def _views(call: Call, found: list[Provider]) -> list[Json]:
    parts = [part for part, since in _LINKS.items() if call.version >= since]
    nested = call.version >= versions.NESTING
    views = []
    for provider in found:
        href = call.href(_path(provider))
        links = [{"rel": "self", "href": href}, *({"rel": p, "href": f"{href}/{p}"} for p in parts)]
        view: Json = {
            "uuid": provider.uuid,
            "name": provider.name,
            "generation": provider.generation,
            "links": links,
        }
        if nested:
            view["parent_provider_uuid"] = provider.parent_uuid
            view["root_provider_uuid"] = provider.root_uuid
        views.append(view)
    return views
