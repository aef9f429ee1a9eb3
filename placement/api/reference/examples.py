"""The example requests, each of which works on the sample fleet, etc/fleet.yaml.

Every route has one. It needs an entry here only if the defaults below do not suit it.
"""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from placement.api import routes, versions
from placement.api.http.endpoints import Endpoint
from placement.api.reference import areas, sample_fleet
from placement.api.reference.descriptions import Description
from placement.api.reference.microversions import before
from placement.api.versions import Microversion


@dataclass(frozen=True)
class Example:
    """One request. `all_examples` fills in what an entry leaves out."""

    route: str = ""  # the handler's name
    name: str = ""  # the same as `route` for a route's first example
    title: str = ""
    after: tuple[str, ...] = ()  # the names of the examples to run first, in order
    target: str = ""  # what replaces the path's first placeholder
    query: Mapping[str, str] = field(default_factory=dict)
    body: Any = None
    version: Microversion = versions.LATEST
    status: int = 0
    excerpt: Any = None  # shown in place of an answer that is too long

    @property
    def endpoint(self) -> Endpoint:
        return next(each for each in routes.ALL if each.handler.__name__ == self.route)

    @property
    def path(self) -> str:
        path = self.endpoint.path.replace("{resource_class}", "VCPU")
        return re.sub(r"{\w+}", self.target or _TARGETS.get(path.split("/")[1], ""), path)


# What a path's placeholder is by default, by the path's first segment.
_TARGETS = {
    "resource_providers": sample_fleet.GENERAL_HOST,
    "trees": sample_fleet.uuid_of("compute-4"),
    "resource_classes": sample_fleet.NEW_CLASS,
    "traits": "CUSTOM_LIQUID_COOLED",
    "allocations": sample_fleet.INSTANCE,
    "consumers": sample_fleet.JOB,
    "reservations": sample_fleet.RESERVATION,
    "quotas": "research",
    "pools": "pinned",
    "maintenance": "firmware",
}

_NEW_PROVIDER = Example(after=("create_provider",), target=sample_fleet.NEW_PROVIDER)
_SECOND_HOST = Example(target=sample_fleet.uuid_of("general-02"))
_DISABLED_HOST = Example(target=sample_fleet.uuid_of("general-03"))
_FPGA = Example(target=sample_fleet.uuid_of("compute-2:fpga0"))
_CLASS = Example(after=("create_class",))
_CLAIMED = Example(after=("replace_allocations",))
_SCHEDULED = Example(after=("schedule",))
_MOVING = Example(after=("schedule", "begin_move"))
_RESERVED = Example(after=("create_reservation",))
_LIMITED = Example(after=("replace_quota",))
_MAPPED = Example(after=("replace_topology",))
_PLANNED = Example(after=("replace_maintenance",))
_VCPU = {"name": "VCPU", "links": [{"rel": "self", "href": "/resource_classes/VCPU"}]}
_RESEARCH = {"project_id": "research"}
_SHARED_CPUS = {"resources": "VCPU:4,MEMORY_MB:8192"}
_TOO_WIDE = {
    "groups": {"app": {"resources": {"PCPU": 10}}},
    "topology_policy": "single-numa-node",
}
_ALL_OF_A_HOST = {"groups": {"app": {"resources": {"PCPU": 14}}}, "hosts": ["compute-1"]}
_BORROWER = {"uuid": sample_fleet.JOB, "user_id": "batch"} | _RESEARCH
_OWNER = {"uuid": sample_fleet.LARGE_JOB, "project_id": "production", "user_id": "batch"}

_FIRST = {
    "show_openapi": Example(excerpt={"openapi": "3.1.0"}),
    "show_docs": Example(excerpt="<!doctype html>"),
    "show_ui": Example(excerpt="<!doctype html>"),
    "show_metrics": Example(excerpt="placement_database_up 1.0"),
    "decide_export": Example(
        after=("report_host",), target=sample_fleet.uuid_of("export:192.0.2.5:/data")
    ),
    "list_providers": Example(query={"name": "compute-1"}),
    "update_provider": _NEW_PROVIDER,
    "delete_provider": _NEW_PROVIDER,
    "replace_inventories": _SECOND_HOST,
    "update_inventory": _DISABLED_HOST,
    "delete_inventory": _DISABLED_HOST,
    "delete_inventories": _DISABLED_HOST,
    # The whole list depends on the release of os-resource-classes.
    "list_classes": Example(excerpt={"resource_classes": [_VCPU]}),
    "show_class": Example(target="VCPU"),
    "rename_class": replace(_CLASS, version=before(versions.ENSURE_CLASS)),
    "delete_class": _CLASS,
    "list_traits": Example(query={"associated": "true"}),
    "show_trait": Example(target="CUSTOM_FUNCTION_SSL"),
    "delete_trait": Example(after=("ensure_trait",)),
    "replace_provider_traits": _FPGA,
    "delete_provider_traits": _FPGA,
    "list_trait_changes": replace(_FPGA, after=("replace_provider_traits",), query={"limit": "1"}),
    "show_status": _DISABLED_HOST,
    "set_status": _SECOND_HOST,
    "beat": _SECOND_HOST,
    "stop_monitoring": replace(_SECOND_HOST, after=("beat",)),
    "list_candidates": Example(query=_SHARED_CPUS | {"limit": "1"}),
    "explain_candidates": Example(query={"resources": "PCPU:10"}),
    "show_allocations": _CLAIMED,
    "delete_allocations": _CLAIMED,
    "list_provider_allocations": _CLAIMED,
    "reshape": Example(after=("create_provider", "replace_allocations")),
    "show_provider_usages": _CLAIMED,
    "show_project_usages": replace(_CLAIMED, query=_RESEARCH),
    "list_consumers": replace(_SCHEDULED, query=_RESEARCH),
    "show_consumer": _SCHEDULED,
    "renew_lease": _SCHEDULED,
    "list_holds": Example(after=("schedule-preemptible", "schedule-preempt")),
    "plan_moves": _SCHEDULED,
    "begin_move": _SCHEDULED,
    "finish_move": _MOVING,
    "cancel_move": _MOVING,
    "resize_consumer": _SCHEDULED,
    "list_reservations": replace(_RESERVED, query=_RESEARCH),
    "show_reservation": _RESERVED,
    "move_reservation_end": _RESERVED,
    "heal_reservation": _RESERVED,
    "cancel_reservation": _RESERVED,
    "correct_pods": Example(after=("adopt_pod",)),
    "list_quotas": _LIMITED,
    "show_quota": Example(after=("replace_quota", "schedule")),
    "update_quota": _LIMITED,
    "delete_quota": _LIMITED,
    "list_past_claims": Example(after=("replace_allocations", "delete_allocations")),
    "list_events": Example(after=("replace_quota", "update_quota"), query={"last": "1"}),
    "show_past_usage": replace(_CLAIMED, query={"since": "2026-01-01"}),
    "show_topology": _MAPPED,
    "show_topology_usage": replace(_MAPPED, query={"domain": "b1/r1"}),
    "list_maintenance": _PLANNED,
    "show_maintenance": Example(after=("schedule", "replace_maintenance")),
    "delete_maintenance": _PLANNED,
    "show_cpus": Example(target=sample_fleet.uuid_of("compute-1:numa0")),
    "replace_cpus": _DISABLED_HOST,
    "list_trees": Example(query={"name": "general-01"}),
    "list_tree_summaries": Example(query={"limit": "1"}),
    "show_report_settings": Example(query={"host": "compute-1"}),
}

# Further examples. Each is its route's first one, with these changes.
_FURTHER: dict[str, dict[str, dict[str, Any]]] = {
    "ensure_class": {
        "again": {"title": "A second time", "after": ("ensure_class",), "status": 204}
    },
    "ensure_trait": {
        "again": {"title": "A second time", "after": ("ensure_trait",), "status": 204}
    },
    "list_candidates": {
        "older": {"version": before(versions.KEYED_ALLOCATIONS), "query": _SHARED_CPUS}
    },
    "show_project_usages": {"older": {"version": before(versions.CONSUMER_TYPES)}},
    "schedule": {
        "dry-run": {
            "title": "A dry run that counts",
            "body": {
                "groups": {"app": {"resources": {"PCPU": 4}}},
                "topology_policy": "single-numa-node",
                "strategy": "pack",
                "limit": 1,
                "count": True,
            },
        },
        "no-fit": {"title": "A dry run that does not fit", "body": _TOO_WIDE},
        "refused": {
            "title": "A claim that does not fit",
            "body": _TOO_WIDE
            | {"consumers": [{"uuid": sample_fleet.LARGE_JOB, "user_id": "batch"} | _RESEARCH]},
            "status": 409,
        },
        "preemptible": {
            "title": "A claim whose room may be taken back",
            "body": _ALL_OF_A_HOST | {"preemptible": True, "ttl": 600, "consumers": [_BORROWER]},
        },
        "preempt": {
            "title": "A claim that takes it back",
            "after": ("schedule-preemptible",),
            "body": _ALL_OF_A_HOST | {"preempt": True, "consumers": [_OWNER]},
            "status": 202,
        },
    },
    "create_reservation": {
        "dry-run": {
            "title": "A dry run that counts",
            "body": {
                "project_id": "research",
                "user_id": "batch",
                "groups": {"app": {"resources": {"FPGA_CONTEXT": 1}}},
                "duration": 3600,
                "dry_run": True,
                "count": True,
            },
            "status": 200,
        }
    },
}


@functools.cache
def all_examples() -> dict[str, Example]:
    """Return every example by its name, in the order of the page."""
    return {
        example.name: example
        for area in areas.ALL
        for handler, described in area.routes.items()
        for example in _examples_of(handler.__name__, described)
    }


def _examples_of(route: str, described: Description) -> Iterator[Example]:
    first = replace(
        _FIRST.get(route, Example()),
        route=route,
        name=route,
        body=described.example,
        status=described.answers[0].status,
    )
    yield first
    older = {
        f"before-{end.number}": {"version": before(end), "body": body}
        for end, body in described.older_examples.items()
    }
    for suffix, changes in (_FURTHER.get(route, {}) | older).items():
        yield replace(first, name=f"{route}-{suffix}", **changes)
