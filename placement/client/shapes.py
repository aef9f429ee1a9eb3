# Written by `make api-ref` from api-ref/openapi.json and tests/support/reference/shape_names.py.
"""The JSON that the client sends and receives. The API reference says what each member means."""

from datetime import datetime
from typing import Any, NotRequired, TypedDict

Amounts = dict[str, int]  # by resource class


class Link(TypedDict):
    """As in `GET / 200 versions.links`."""

    rel: str
    href: str


class Version(TypedDict):
    """As in `GET / 200 versions`."""

    id: str
    min_version: str
    max_version: str
    status: str
    links: list[Link]


class Extension(TypedDict):
    """As in `GET /extensions 200 extensions`."""

    name: str
    description: str
    routes: list[str]


class Owner(TypedDict):
    """As in `GET /identity 200 schedules_for`."""

    project_id: str | None
    user_id: str | None


class Identity(TypedDict):
    """As in `GET /identity 200`."""

    user_id: str
    project_id: str | None
    roles: list[str]
    schedules_for: Owner


class Provider(TypedDict):
    """As in `GET /resource_providers/{uuid} 200`."""

    uuid: str
    name: str
    generation: int
    parent_provider_uuid: str | None
    root_provider_uuid: str
    links: list[Link]


class OfProvider(TypedDict):
    """Part of `GET /resource_providers/{uuid}/traits 200`."""

    resource_provider_generation: int


class Inventory(TypedDict):
    """As in `GET /resource_providers/{uuid}/inventories 200 inventories`."""

    total: int
    reserved: NotRequired[int]
    min_unit: NotRequired[int]
    max_unit: NotRequired[int]
    step_size: NotRequired[int]
    allocation_ratio: NotRequired[float]


class ProviderInventory(Inventory, OfProvider):
    """As in `GET /resource_providers/{uuid}/inventories/{resource_class} 200`."""


class Inventories(OfProvider):
    """As in `GET /resource_providers/{uuid}/inventories 200`."""

    inventories: dict[str, Inventory]


class Traits(OfProvider):
    """As in `GET /resource_providers/{uuid}/traits 200`."""

    traits: list[str]


class TraitChange(OfProvider):
    """As in `GET /resource_providers/{uuid}/traits/history 200 history`."""

    changed_at: str
    added: list[str]
    removed: list[str]
    user_id: str
    project_id: str | None
    request_id: str


class Aggregates(OfProvider):
    """As in `GET /resource_providers/{uuid}/aggregates 200`."""

    aggregates: list[str]


class Usages(OfProvider):
    """As in `GET /resource_providers/{uuid}/usages 200`."""

    usages: Amounts


class CpuIds(TypedDict):
    """As in `GET /trees 200 trees.providers.cpus`."""

    cores: list[list[int]]
    reserved: list[int]
    assigned: dict[str, str]
    assigned_to_others: NotRequired[str]
    offline: list[int]
    missing: list[int]


class Cpus(CpuIds, OfProvider):
    """As in `GET /resource_providers/{uuid}/cpus 200`."""


class MaintenanceWindow(TypedDict):
    """As in `GET /resource_providers/{uuid}/status 200 maintenance`."""

    name: str
    start: str
    end: str | None
    reason: str | None
    state: str


class Status(TypedDict):
    """As in `GET /resource_providers/{uuid}/status 200`."""

    enabled: bool
    reason: str | None
    disabled_for: list[str]
    state: str
    effective_state: str
    last_seen: str | None
    reporter: str | None
    waiting: str | None
    withheld_by: str | None
    maintenance: MaintenanceWindow | None


class MaintenanceRequest(TypedDict):
    """As in `PUT /maintenance/{name} body`."""

    hosts: NotRequired[str]
    domain: NotRequired[str]
    start: NotRequired[datetime | str]
    end: NotRequired[datetime | str | None]
    reason: NotRequired[str | None]
    replace: NotRequired[bool]
    dry_run: NotRequired[bool]


class Maintenance(MaintenanceWindow):
    """As in `GET /maintenance 200 maintenance`."""

    hosts: str
    domain: str | None
    host_count: int
    unknown_hosts: list[str]


class AffectedConsumer(TypedDict):
    """As in `GET /maintenance/{name} 200 consumers`."""

    uuid: str
    name: str | None
    project_id: str
    user_id: str
    host: str
    firm_end: str | None
    ends_first: bool


class AffectedReservation(TypedDict):
    """As in `GET /maintenance/{name} 200 reservations`."""

    uuid: str
    project_id: str
    user_id: str
    copies: int
    start: str
    end: str


class MaintenanceImpact(Maintenance):
    """As in `GET /maintenance/{name} 200`."""

    consumers: list[AffectedConsumer]
    consumer_count: int
    ending_first_count: int
    reservations: list[AffectedReservation]
    reservation_count: int


class PoolSettings(TypedDict):
    """As in `PUT /pools/{name} body`."""

    hosts: str
    cpu_manager_policy: NotRequired[str]
    kube_reserved_cpu: NotRequired[str | None]
    system_reserved_cpu: NotRequired[str | None]
    reserved_cpus: NotRequired[str | None]
    topology_policy: NotRequired[str]
    full_cores_only: NotRequired[bool]
    memory_manager_policy: NotRequired[str]
    reserved_memory: NotRequired[list[str] | None]
    topology_scope: NotRequired[str]


class Pool(PoolSettings):
    """As in `GET /pools 200 pools`."""

    name: str
    aggregate: str
    host_count: int
    member_count: int
    waiting: dict[str, str]
    similar_hosts: dict[str, str]


class Allocation(TypedDict):
    """As in `GET /allocation_candidates 200 allocation_requests.allocations`."""

    resources: Amounts
    generation: NotRequired[int]
    consumer_generation: NotRequired[int]


class ProviderAllocations(OfProvider):
    """As in `GET /resource_providers/{uuid}/allocations 200`."""

    allocations: dict[str, Allocation]


class Claim(TypedDict):
    """As in `PUT /allocations/{consumer_uuid} body`."""

    allocations: dict[str, Allocation]
    project_id: NotRequired[str]
    user_id: NotRequired[str]
    consumer_generation: NotRequired[int | None]
    consumer_type: NotRequired[str]
    mappings: NotRequired[dict[str, list[str]]]


class Candidate(TypedDict):
    """As in `GET /allocation_candidates 200 allocation_requests`."""

    allocations: dict[str, Allocation]
    mappings: dict[str, list[str]]


class Fill(TypedDict):
    """As in `GET /allocation_candidates 200 provider_summaries.resources`."""

    capacity: int
    used: int


class ProviderSummary(TypedDict):
    """As in `GET /allocation_candidates 200 provider_summaries`."""

    resources: dict[str, Fill]
    traits: list[str]
    parent_provider_uuid: str | None
    root_provider_uuid: str


class Candidates(TypedDict):
    """As in `GET /allocation_candidates 200`."""

    allocation_requests: list[Candidate]
    provider_summaries: dict[str, ProviderSummary]


class Step(TypedDict):
    """As in `POST /schedule 200 explanation.steps`."""

    constraint: str
    hosts_left: int
    lower_bound: NotRequired[bool]


class Explanation(TypedDict):
    """As in `POST /schedule 200 explanation`."""

    fits: bool
    steps: list[Step]
    blocked_by: str | None
    ever_fits: bool | None
    near_misses: list[str]
    hint: NotRequired[str]


class Group(TypedDict):
    """As in `POST /schedule body groups`."""

    resources: Amounts
    required: NotRequired[list[str]]
    forbidden: NotRequired[list[str]]
    preferred: NotRequired[list[str]]
    unsplit: NotRequired[list[str]]
    same_parent: NotRequired[list[str]]


class NewConsumer(TypedDict):
    """As in `POST /schedule body consumers`."""

    uuid: str
    project_id: str
    user_id: str
    consumer_type: NotRequired[str]
    name: NotRequired[str]


class Slice(TypedDict):
    """As in `POST /schedule body slice`."""

    size: int
    within: str


class Container(TypedDict):
    """As in `POST /schedule body containers`."""

    name: str
    resources: Amounts
    init: NotRequired[bool]
    sidecar: NotRequired[bool]


class Wanted(TypedDict):
    """Part of `POST /schedule body`."""

    groups: NotRequired[dict[str, Group]]
    topology_policy: NotRequired[str]
    strategy: NotRequired[str]
    affinity: NotRequired[str]
    pool: NotRequired[str]
    member_of: NotRequired[list[str]]
    root_required: NotRequired[list[str]]
    in_tree: NotRequired[str]
    hosts: NotRequired[list[str]]
    same_aggregate: NotRequired[list[str]]
    domain: NotRequired[str]
    within: NotRequired[str]
    apart: NotRequired[str]
    slice: NotRequired[Slice]
    count: NotRequired[bool]


class ScheduleRequest(Wanted):
    """As in `POST /schedule body`."""

    containers: NotRequired[list[Container]]
    gang: NotRequired[str]
    project_id: NotRequired[str]
    limit: NotRequired[int]
    ttl: NotRequired[int]
    duration: NotRequired[int]
    movable: NotRequired[bool]
    preemptible: NotRequired[bool]
    preempt: NotRequired[bool]
    reservation: NotRequired[str]
    consumers: NotRequired[list[NewConsumer]]


class Host(TypedDict):
    """As in `POST /schedule 200 placements.host`."""

    uuid: str
    name: str


class Locations(TypedDict):
    """Part of `POST /schedule 200 placements`."""

    numa_node_ids: dict[str, list[int]]
    pci_addresses: dict[str, list[str]]


class Placement(Candidate, Locations):
    """As in `POST /schedule 200 placements`."""

    host: Host
    domain: str | None
    numa_nodes: dict[str, list[str]]
    preferred_met: list[str]
    score: float
    consumer: NotRequired[str]
    gang: NotRequired[str | None]
    cpus: NotRequired[dict[str, str]]
    victim_count: NotRequired[int]
    victims: NotRequired[list[str]]


class Schedule(TypedDict):
    """As in `POST /schedule 200`."""

    placements: list[Placement]
    explanation: NotRequired[Explanation]
    how_many: NotRequired[int]
    how_many_exact: NotRequired[bool]
    unknown_hosts: NotRequired[list[str]]


class Hold(TypedDict):
    """As in `POST /schedule 202`."""

    ready_at: str
    lapses_at: str
    victim_count: int
    victims: NotRequired[list[str]]
    unknown_hosts: NotRequired[list[str]]


class Waiter(TypedDict):
    """As in `GET /holds 200 holds`."""

    consumer: str
    project_id: str
    user_id: str
    host: Host | None
    ready_at: str
    lapses_at: str
    victim_count: int


class RefusedHosts(TypedDict):
    """As in `POST /schedule/verdicts 200 refused`."""

    cause: str
    reason: str
    hosts: list[str]


class Verdicts(TypedDict):
    """As in `POST /schedule/verdicts 200`."""

    fitting: dict[str, float]
    refused: list[RefusedHosts]


class Evictable(TypedDict):
    """As in `POST /schedule/victims body hosts.candidates`."""

    uuid: str
    frees: NotRequired[dict[str, int]]
    budgets: NotRequired[list[str]]
    required: NotRequired[bool]


class Eviction(TypedDict):
    """As in `POST /schedule/victims body hosts`."""

    candidates: list[Evictable]
    short: NotRequired[dict[str, int]]
    most_violations: NotRequired[int]
    earlier: NotRequired[list[list[Container]]]


class VictimsRequest(TypedDict):
    """As in `POST /schedule/victims body`."""

    containers: list[Container]
    project_id: NotRequired[str]
    promised: NotRequired[Amounts]
    budgets: NotRequired[dict[str, int]]
    hosts: dict[str, Eviction]


class HostVictims(TypedDict):
    """As in `POST /schedule/victims 200 hosts`."""

    victims: list[str]
    violations: int


class Victims(TypedDict):
    """As in `POST /schedule/victims 200`."""

    hosts: dict[str, HostVictims]


class MemoryBlocks(TypedDict):
    """As in `POST /reports/pods body memory`."""

    numa_nodes: list[int]
    resources: Amounts


class Correction(TypedDict):
    """As in `POST /reports/pods 200`."""

    changes: list[str]
    warnings: list[str]
    unclaimed: list[str]


class ReservationRequest(Wanted):
    """As in `POST /reservations body`."""

    uuid: NotRequired[str]
    project_id: str
    user_id: str
    copies: NotRequired[int]
    start: NotRequired[datetime | str]
    end: NotRequired[datetime | str]
    duration: NotRequired[int]
    earliest: NotRequired[bool]
    dry_run: NotRequired[bool]


class Copy(Placement):
    """As in `POST /reservations 200 placements`."""

    at_risk: str | None


class Reservation(TypedDict):
    """As in `POST /reservations/{reservation_uuid}/heal 200`."""

    uuid: str | None
    project_id: str
    user_id: str
    start: str
    end: str
    now: str
    state: str
    at_risk: str | None
    placements: list[Copy]
    healed: NotRequired[int]
    how_many: NotRequired[int]
    how_many_exact: NotRequired[bool]
    unknown_hosts: NotRequired[list[str]]


class Notice(TypedDict):
    """As in `GET /consumers 200 consumers.notice`."""

    reason: str


class Destination(Placement):
    """As in `GET /consumers 200 consumers.moving_to`."""

    since: str


class Consumer(Locations):
    """As in `GET /consumers 200 consumers`."""

    uuid: str
    project_id: str
    user_id: str
    consumer_type: str
    consumer_generation: int
    created_at: str
    updated_at: str
    ttl: int | None
    expires_at: str | None
    notice: Notice | None
    preemptible: bool
    reservation: str | None
    name: str | None
    gang: str | None
    request: ScheduleRequest | None
    hosts: list[Host]
    allocations: dict[str, Allocation]
    cpus: dict[str, str]
    moving_to: Destination | None


class Fixed(TypedDict):
    """As in `POST /plans body fixed`."""

    consumers: NotRequired[list[str]]
    projects: NotRequired[list[str]]
    consumer_types: NotRequired[list[str]]


class HostsToEmpty(TypedDict):
    """As in `POST /plans body empty`."""

    hosts: NotRequired[list[str]]
    domain: NotRequired[str]


class PlanRequest(TypedDict):
    """As in `POST /plans body`."""

    room_for: NotRequired[ScheduleRequest]
    copies: NotRequired[int]
    empty: NotRequired[HostsToEmpty]
    max_moves: NotRequired[int]
    fixed: NotRequired[Fixed]


_Move = TypedDict("_Move", {"from": Host})


class Move(_Move):
    """As in `POST /plans 200 moves`."""

    consumer: str
    name: str | None
    generation: int
    project_id: str
    consumer_type: str
    resources: Amounts
    to: Host
    allocations: dict[str, Allocation]
    gain: int


class Stuck(TypedDict):
    """As in `POST /plans 200 stuck`."""

    consumer: str
    name: str | None
    host: Host
    reason: str
    certain: bool


class Plan(TypedDict):
    """As in `POST /plans 200`."""

    achieved: bool
    moves: list[Move]
    stopped_by: str | None
    how_many: NotRequired[int]
    how_many_exact: NotRequired[bool]
    how_many_before: NotRequired[int]
    stuck: NotRequired[list[Stuck]]


class Fullness(TypedDict):
    """As in `GET /trees/summary 200 trees.resources`."""

    capacity: int
    used: int
    booked: int
    free: int


class Holding(Inventory, Fullness):
    """As in `GET /trees 200 trees.providers.inventories`."""


class TreeProvider(TypedDict):
    """As in `GET /trees 200 trees.providers`."""

    uuid: str
    name: str
    parent_provider_uuid: str | None
    generation: int
    inventories: dict[str, Holding]
    traits: list[str]
    aggregates: list[str]
    status: Status
    cpus: CpuIds | None
    numa_node_id: int | None
    pci_address: str | None
    gpu_ids: list[str]


class TreeRoot(TypedDict):
    """Part of `GET /trees 200 trees`."""

    uuid: str
    name: str
    pool: str | None
    domain: str | None


class Tree(TreeRoot):
    """As in `GET /trees 200 trees`."""

    providers: list[TreeProvider]


class PartsOutOfService(TypedDict):
    """As in `GET /trees/summary 200 trees.parts_out_of_service`."""

    disabled: int
    down: int
    missing: int


class TreeSummary(TreeRoot):
    """As in `GET /trees/summary 200 trees`."""

    sharing: bool
    enabled: bool
    state: str
    effective_state: str
    maintenance: MaintenanceWindow | None
    marked_disabled: bool
    parts_out_of_service: PartsOutOfService
    resources: dict[str, Fullness]


class PoolUsage(Fullness):
    """As in `GET /fleet/usage 200 usage`."""

    pool: str | None
    resource_class: str
    hosts: int
    largest_on_one_node: int
    available: int


class Retirement(TypedDict):
    """As in `DELETE /trees/{uuid} 200`."""

    providers: int
    consumers: list[str]
    reservations: list[str]


class Domain(TypedDict):
    """As in `GET /topology 200 domains`."""

    path: list[str]
    hosts: str


class Topology(TypedDict):
    """As in `GET /topology 200`."""

    levels: list[str]
    domains: list[Domain]


class Room(Fullness):
    """As in `GET /topology/usage 200 domains.resources`."""

    available: int


class DomainUsage(TypedDict):
    """As in `GET /topology/usage 200 domains`."""

    domain: str
    level: str
    hosts: int
    unknown_hosts: int
    resources: dict[str, Room]


class TopologyUsage(TypedDict):
    """As in `GET /topology/usage 200`."""

    levels: list[str]
    domains: list[DomainUsage]
    hosts_in_no_domain: int


class Change(TypedDict):
    """As in `POST /fleet/apply 200 changes`."""

    action: str
    kind: str
    name: str
    host: str | None
    details: list[str]


class Applied(TypedDict):
    """As in `POST /fleet/apply 200`."""

    changes: list[Change]
    overruled: list[Change]
    left: list[Change]


class ReportSettings(TypedDict):
    """As in `GET /reports/settings 200`."""

    pool: str | None
    cpu_manager_policy: str
    kube_reserved_cpu: str | None
    system_reserved_cpu: str | None
    reserved_cpus: str | None
    topology_policy: str
    full_cores_only: bool
    memory_manager_policy: str
    reserved_memory: list[str]
    topology_scope: str
    similar_hosts: dict[str, str]


class ReportedCpus(TypedDict):
    """As in `POST /reports body providers.cpus`."""

    cores: list[list[int]]
    reserved: NotRequired[list[int]]
    caches: NotRequired[list[list[int]]]
    unusable: NotRequired[list[int]]


class ReportedProvider(TypedDict):
    """As in `POST /reports body providers`."""

    name: str
    parent: NotRequired[str | None]
    inventories: NotRequired[dict[str, Inventory | None]]
    traits: NotRequired[list[str]]
    cpus: NotRequired[ReportedCpus]
    distances: NotRequired[dict[str, int]]
    gpu_ids: NotRequired[list[str]]


class ReportedExport(TypedDict):
    """As in `POST /reports body exports`."""

    name: str
    size: int | None
    aliases: NotRequired[list[str]]
    file_system: NotRequired[str]
    has_disk: NotRequired[bool]
    protocol: NotRequired[str]
    fsids: NotRequired[dict[str, str]]
    is_own: NotRequired[bool]
    apart_from: NotRequired[list[str]]


class Report(TypedDict):
    """As in `POST /reports body`."""

    reporter: str
    ttl: int
    providers: list[ReportedProvider]
    exports: NotRequired[list[ReportedExport] | None]
    policy_error: NotRequired[str | None]


class ReportOutcome(TypedDict):
    """As in `POST /reports 200`."""

    changes: list[Change]
    warnings: list[str]
    waiting: str | None
    settled: bool


class Quota(TypedDict):
    """As in `GET /quotas 200 quotas`."""

    project_id: str
    limits: Amounts
    used: Amounts
    borrow: Amounts
    borrowed: Amounts


class QuotaRefusal(TypedDict):
    """As in `POST /schedule 409 errors.quota`."""

    project_id: str
    resource_class: str
    limit: int
    used: int
    wanted: int
    borrow: NotRequired[bool]


class PastClaim(TypedDict):
    """As in `GET /history/claims 200 claims`."""

    consumer: str
    project_id: str
    user_id: str
    consumer_type: str
    host: str
    resources: Amounts
    start: str
    end: str
    ended_by: str
    claimed_by: str | None
    caller: str | None
    preemptible: bool


class UnitHours(TypedDict):
    """As in `GET /history/usage 200 usages`."""

    project_id: NotRequired[str]
    user_id: NotRequired[str]
    pool: NotRequired[str | None]
    day: NotRequired[str]
    resource_class: str
    unit_hours: float
    booked_hours: float
    preemptible_hours: float


class UsageReport(TypedDict):
    """As in `GET /history/usage 200`."""

    usages: list[UnitHours]
    incomplete_until: str | None


class Subject(TypedDict):
    """As in `GET /events 200 events.subject`."""

    name: str
    uuid: str | None


class Event(TypedDict):
    """As in `GET /events 200 events`."""

    time: str
    kind: str
    subject: Subject
    caller: str | None
    request_id: str | None
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    summary: str
    cursor: str


class EventPage(TypedDict):
    """As in `GET /events 200`."""

    events: list[Event]
    cursor: str
    more: bool
