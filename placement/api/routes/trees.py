"""Whole trees and the whole fleet, for operators."""

import dataclasses
import functools
from collections.abc import Callable

from placement.api import extensions
from placement.api.http import grammar, paging
from placement.api.http.call import Call
from placement.api.http.endpoints import READERS_AND_TENANTS, Json, Reply, Routes
from placement.api.http.parameters import DOMAIN, Parameter, Query
from placement.api.routes import cpus, inventories, maintenance, states
from placement.model.errors import Invalid, OutOfScope
from placement.model.fleet.overview import InventoryUsage, Member, Root, TreeQuery, TreeSummary
from placement.model.fleet.providers import MAX_CAPACITY
from placement.model.fleet.states import OUTAGES_OF_PARTS
from placement.model.identity import ANYONE
from placement.service.provider_side import retiring
from placement.service.reads import usage
from placement.service.reads.trees import find_summaries, find_whole_trees

route = Routes(extension=extensions.TREES)

_RULE = "placement:trees"
_MAX_NAMES = 1000
_FILTERS = (
    Parameter("name", f"The root's name. Repeat it for up to {_MAX_NAMES} trees.", "compute-1"),
    Parameter("in_tree", "Any provider of the tree.", "3f2b8c1e-6d47-4a90-b5e3-92c07d1a48f6"),
    Parameter("pool", "The pool that the host is in.", "pinned"),
    DOMAIN,
    Parameter("search", "Part of any provider's name, in upper or lower case.", "gpu"),
    *paging.PARAMETERS,
)
_FORCE = Parameter("force", "`true` frees what is claimed or booked of the tree.", "true")


@route("GET /trees", f"{_RULE}:list", allow=READERS_AND_TENANTS, query=_FILTERS)
def list_trees(call: Call) -> Reply:
    """List whole trees, with all that their providers have."""
    query = call.query()
    size, filters = paging.size(query), _parse_filters(query)
    found = call.db.read(
        find_whole_trees, call.worker.cache, filters, size + 1, query.last("marker")
    )
    page, next_link = paging.split(call, found, size, lambda tree: tree.root.name)
    sees = call.sees(u for _, members in page for e in members if e.cpus for u in e.cpus[-1])
    views = [
        _root_view(root) | {"providers": [_provider_view(each, sees) for each in members]}
        for root, members in page
    ]
    return Reply({"trees": views, "next": next_link})


@route("GET /trees/summary", f"{_RULE}:list", allow=READERS_AND_TENANTS, query=_FILTERS)
def list_tree_summaries(call: Call) -> Reply:
    """List trees, each with its state and its sums."""
    query = call.query()
    size = paging.size(query)
    found = call.db.read(find_summaries, _parse_filters(query), size + 1, query.last("marker"))
    page, next_link = paging.split(call, found, size, lambda tree: tree.root.name)
    return Reply({"trees": [*map(_summary_view, page)], "next": next_link})


@route("DELETE /trees/{uuid}", f"{_RULE}:delete", query=(_FORCE,))
def retire_tree(call: Call, uuid: str) -> Reply:
    """Retire a host: delete its whole tree in one transaction."""
    force = grammar.flag("force", call.query().last("force"))
    if call.owner() != ANYONE:
        raise OutOfScope("A caller that is kept to its own consumers cannot retire a host.")
    done = call.write(retiring.retire, uuid, force=force)
    return Reply(dict(zip(("providers", "consumers", "reservations"), done, strict=True)))


@route(
    "GET /fleet/usage", "placement:fleet:usage", extension=extensions.FLEET_USAGE, query=(DOMAIN,)
)
def show_fleet_usage(call: Call) -> Reply:
    """Show capacity and use by pool and class, and the most that still fits one NUMA node."""
    views = [
        dataclasses.asdict(each)
        | {key: _capped(getattr(each, key)) for key in ("capacity", "free", "available")}
        for each in call.db.read(usage.by_pool, call.worker.cache, call.query().last("domain"))
    ]
    return Reply({"usage": views})


def _parse_filters(query: Query) -> TreeQuery:
    if len(query.all("name")) > _MAX_NAMES:
        raise Invalid(f"name: at most {_MAX_NAMES} can be given.")
    in_tree = grammar.optional_uuid(query, "in_tree")
    return TreeQuery(query.all("name"), in_tree, *map(query.last, ("pool", "search", "domain")))


def _root_view(root: Root) -> Json:
    return {"uuid": root.uuid, "name": root.name, "pool": root.pool, "domain": root.domain}


def _provider_view(member: Member, sees: Callable[[str], bool]) -> Json:
    return {
        "uuid": member.uuid,
        "name": member.name,
        "parent_provider_uuid": member.parent_uuid,
        "generation": member.generation,
        "inventories": {name: _inventory_view(each) for name, each in member.inventories.items()},
        "traits": member.traits,
        "aggregates": member.aggregates,
        "status": states.view(member.status),
        "cpus": member.cpus and cpus.view(sees, *member.cpus),
        **member.location._asdict(),
        "gpu_ids": member.gpu_ids,
    }


@functools.lru_cache(maxsize=256)
def _inventory_view(inventory_usage: InventoryUsage) -> Json:
    inventory, capacity, used, booked, free = inventory_usage
    fields = inventories.view(inventory)
    return fields | {"capacity": capacity, "used": used, "booked": booked, "free": free}


def _summary_view(tree: TreeSummary) -> Json:
    return _root_view(tree.root) | {
        "sharing": tree.is_sharing,
        "enabled": tree.status.enabled,
        "state": tree.status.shown_state,
        "effective_state": tree.status.effective_state,
        "maintenance": tree.status.maintenance and maintenance.view(tree.status.maintenance),
        "marked_disabled": tree.status.is_marked,
        "parts_out_of_service": {
            why.value: tree.parts_out_of_service[why] for why in OUTAGES_OF_PARTS
        },
        "resources": {
            name: {"capacity": _capped(each.capacity), "used": each.used, "booked": each.booked}
            | {"free": _capped(each.free)}
            for name, each in tree.sums.items()
        },
    }


def _capped(total: int) -> int:
    """Return a sum of capacities, capped to 64 bits as each single capacity is."""
    return min(total, MAX_CAPACITY)
