"""The name of each type in placement/client/shapes.py, and where the API reference describes it.

A place is a route, then `body` or a status, and then any members to descend through. A type with
several places has the members of all, and requires those that all require.
"""

from collections.abc import Sequence
from typing import NamedTuple


class Shape(NamedTuple):
    places: Sequence[str]
    bases: Sequence[str]
    only: Sequence[str]  # for a base that no route has by itself: the members that it takes


def at(*places: str, bases: str = "", only: str = "") -> Shape:
    return Shape(places, bases.split(), only.split())


_PROVIDER = "GET /resource_providers/{uuid}"
_RESERVATION = "/reservations/{reservation_uuid}"

# The type of each member that the reference gives as any object, by its name, unless it is a dict.
OPEN_OBJECTS = {"request": "ScheduleRequest"}

SHAPES = {
    # Discovery and identity
    "Link": at("GET / 200 versions.links"),
    "Version": at("GET / 200 versions"),
    "Extension": at("GET /extensions 200 extensions"),
    "Owner": at("GET /identity 200 schedules_for"),
    "Identity": at("GET /identity 200"),
    # Providers
    "Provider": at(f"{_PROVIDER} 200"),
    "OfProvider": at(f"{_PROVIDER}/traits 200", only="resource_provider_generation"),
    "Inventory": at(
        f"{_PROVIDER}/inventories 200 inventories",
        "POST /fleet/apply body trees.inventories",
        "POST /reports body providers.inventories",
    ),
    "ProviderInventory": at(
        f"{_PROVIDER}/inventories/{{resource_class}} 200", bases="Inventory OfProvider"
    ),
    "Inventories": at(f"{_PROVIDER}/inventories 200", bases="OfProvider"),
    "Traits": at(f"{_PROVIDER}/traits 200", bases="OfProvider"),
    "TraitChange": at(f"{_PROVIDER}/traits/history 200 history", bases="OfProvider"),
    "Aggregates": at(f"{_PROVIDER}/aggregates 200", bases="OfProvider"),
    "Usages": at(f"{_PROVIDER}/usages 200", bases="OfProvider"),
    "CpuIds": at("GET /trees 200 trees.providers.cpus"),
    "Cpus": at(f"{_PROVIDER}/cpus 200", bases="CpuIds OfProvider"),
    "Status": at(f"{_PROVIDER}/status 200"),
    # Maintenance and pools
    "MaintenanceRequest": at("PUT /maintenance/{name} body"),
    "MaintenanceWindow": at(f"{_PROVIDER}/status 200 maintenance"),
    "Maintenance": at("GET /maintenance 200 maintenance", bases="MaintenanceWindow"),
    "AffectedConsumer": at("GET /maintenance/{name} 200 consumers"),
    "AffectedReservation": at("GET /maintenance/{name} 200 reservations"),
    "MaintenanceImpact": at("GET /maintenance/{name} 200", bases="Maintenance"),
    "PoolSettings": at("PUT /pools/{name} body"),
    "Pool": at("GET /pools 200 pools", bases="PoolSettings"),
    # Allocations and candidates
    "Allocation": at(
        "GET /allocation_candidates 200 allocation_requests.allocations",
        "GET /allocations/{consumer_uuid} 200 allocations",
        f"{_PROVIDER}/allocations 200 allocations",
    ),
    "ProviderAllocations": at(f"{_PROVIDER}/allocations 200", bases="OfProvider"),
    "Claim": at("PUT /allocations/{consumer_uuid} body", "GET /allocations/{consumer_uuid} 200"),
    "Candidate": at("GET /allocation_candidates 200 allocation_requests"),
    "Fill": at("GET /allocation_candidates 200 provider_summaries.resources"),
    "ProviderSummary": at("GET /allocation_candidates 200 provider_summaries"),
    "Candidates": at("GET /allocation_candidates 200"),
    # Scheduling
    "Step": at("POST /schedule 200 explanation.steps"),
    "Explanation": at("POST /schedule 200 explanation"),
    "Group": at("POST /schedule body groups"),
    "NewConsumer": at("POST /schedule body consumers"),
    "Slice": at("POST /schedule body slice"),
    "Container": at("POST /schedule body containers"),
    "Wanted": at(
        "POST /schedule body",
        only="groups topology_policy strategy affinity pool member_of root_required in_tree hosts "
        "same_aggregate domain within apart slice count",
    ),
    "ScheduleRequest": at("POST /schedule body", "POST /plans body room_for", bases="Wanted"),
    "Host": at("POST /schedule 200 placements.host"),
    "Locations": at("POST /schedule 200 placements", only="numa_node_ids pci_addresses"),
    "Placement": at("POST /schedule 200 placements", bases="Candidate Locations"),
    "Schedule": at("POST /schedule 200"),
    "Hold": at("POST /schedule 202"),
    "Waiter": at("GET /holds 200 holds"),
    # Pods
    "RefusedHosts": at("POST /schedule/verdicts 200 refused"),
    "Verdicts": at("POST /schedule/verdicts 200"),
    "Evictable": at("POST /schedule/victims body hosts.candidates"),
    "Eviction": at("POST /schedule/victims body hosts"),
    "VictimsRequest": at("POST /schedule/victims body"),
    "HostVictims": at("POST /schedule/victims 200 hosts"),
    "Victims": at("POST /schedule/victims 200"),
    "MemoryBlocks": at("POST /reports/pods body memory"),
    "Correction": at("POST /reports/pods 200"),
    # Reservations and consumers
    "ReservationRequest": at("POST /reservations body", bases="Wanted"),
    "Copy": at("POST /reservations 200 placements", bases="Placement"),
    "Reservation": at(f"POST {_RESERVATION}/heal 200", "POST /reservations 200"),
    "Notice": at("GET /consumers 200 consumers.notice"),
    "Destination": at("GET /consumers 200 consumers.moving_to", bases="Placement"),
    "Consumer": at("GET /consumers 200 consumers", bases="Locations"),
    # Plans
    "Fixed": at("POST /plans body fixed"),
    "HostsToEmpty": at("POST /plans body empty"),
    "PlanRequest": at("POST /plans body"),
    "Move": at("POST /plans 200 moves"),
    "Stuck": at("POST /plans 200 stuck"),
    "Plan": at("POST /plans 200"),
    # The fleet
    "Fullness": at("GET /trees/summary 200 trees.resources"),
    "Holding": at("GET /trees 200 trees.providers.inventories", bases="Inventory Fullness"),
    "TreeProvider": at("GET /trees 200 trees.providers"),
    "TreeRoot": at("GET /trees 200 trees", only="uuid name pool domain"),
    "Tree": at("GET /trees 200 trees", bases="TreeRoot"),
    "PartsOutOfService": at("GET /trees/summary 200 trees.parts_out_of_service"),
    "TreeSummary": at("GET /trees/summary 200 trees", bases="TreeRoot"),
    "PoolUsage": at("GET /fleet/usage 200 usage", bases="Fullness"),
    "Retirement": at("DELETE /trees/{uuid} 200"),
    "Domain": at("GET /topology 200 domains"),
    "Topology": at("GET /topology 200"),
    "Room": at("GET /topology/usage 200 domains.resources", bases="Fullness"),
    "DomainUsage": at("GET /topology/usage 200 domains"),
    "TopologyUsage": at("GET /topology/usage 200"),
    # Fleet files and reports
    "Change": at("POST /fleet/apply 200 changes"),
    "Applied": at("POST /fleet/apply 200"),
    "ReportSettings": at("GET /reports/settings 200"),
    "ReportedCpus": at("POST /reports body providers.cpus"),
    "ReportedProvider": at("POST /reports body providers"),
    "ReportedExport": at("POST /reports body exports"),
    "Report": at("POST /reports body"),
    "ReportOutcome": at("POST /reports 200"),
    # Quotas and history
    "Quota": at("GET /quotas 200 quotas"),
    "QuotaRefusal": at("POST /schedule 409 errors.quota"),
    "PastClaim": at("GET /history/claims 200 claims"),
    "UnitHours": at("GET /history/usage 200 usages"),
    "UsageReport": at("GET /history/usage 200"),
    # Events
    "Subject": at("GET /events 200 events.subject"),
    "Event": at("GET /events 200 events"),
    "EventPage": at("GET /events 200"),
}
