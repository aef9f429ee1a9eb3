"""The JSON that the client sends and receives. The API reference says what each member means."""

from datetime import datetime
from typing import NotRequired, Required, TypedDict

Amounts = dict[str, int]  # by resource class


class Version(TypedDict):
    id: str
    min_version: str
    max_version: str
    status: str


class Extension(TypedDict):
    name: str
    description: str
    routes: list[str]


class Provider(TypedDict):
    uuid: str
    name: str
    generation: int
    parent_provider_uuid: str | None
    root_provider_uuid: str


class OfProvider(TypedDict):
    """The member that every answer about one provider's contents has."""

    resource_provider_generation: int


class Inventory(TypedDict, total=False):
    """One inventory. A request needs only `total`, and an answer has every member."""

    total: Required[int]
    reserved: int
    min_unit: int
    max_unit: int
    step_size: int
    allocation_ratio: float


class ProviderInventory(Inventory, OfProvider):
    pass


class Inventories(OfProvider):
    inventories: dict[str, Inventory]


class Traits(OfProvider):
    traits: list[str]


class TraitChange(OfProvider):
    changed_at: str
    added: list[str]
    removed: list[str]
    user_id: str | None
    project_id: str | None
    request_id: str | None


class Aggregates(OfProvider):
    aggregates: list[str]


class Usages(OfProvider):
    usages: Amounts


class CpuIds(TypedDict):
    cores: list[list[int]]
    reserved: list[int]
    assigned: dict[str, str]  # a cpu list by consumer
    assigned_to_others: NotRequired[str]  # of the consumers that the caller may not see
    offline: list[int]


class Cpus(CpuIds, OfProvider):
    pass


class MaintenanceRequest(TypedDict, total=False):
    """It has either `hosts` or `domain`. A datetime without a zone is in UTC."""

    hosts: str
    domain: str
    start: datetime | str
    end: datetime | str | None
    reason: str | None
    replace: bool
    dry_run: bool


class MaintenanceWindow(TypedDict):
    """A window as the status of one of its hosts shows it."""

    name: str
    start: str
    end: str | None
    reason: str | None
    state: str


class Maintenance(MaintenanceWindow):
    hosts: str
    domain: str | None
    host_count: int
    unknown_hosts: list[str]


class AffectedConsumer(TypedDict):
    uuid: str
    name: str | None
    project_id: str
    user_id: str
    host: str
    firm_end: str | None
    ends_first: bool


class AffectedReservation(TypedDict):
    uuid: str
    project_id: str
    user_id: str
    copies: int
    start: str
    end: str


class MaintenanceImpact(Maintenance):
    """A window, with those whom it affects. The counts cover more than the lists may have."""

    consumers: list[AffectedConsumer]
    consumer_count: int
    ending_first_count: int
    reservations: list[AffectedReservation]
    reservation_count: int


class Status(TypedDict):
    enabled: bool
    reason: str | None
    disabled_for: list[str]
    state: str
    effective_state: str
    last_seen: str | None
    reporter: str | None
    withheld_by: str | None
    waiting: str | None
    maintenance: MaintenanceWindow | None


class PoolSettings(TypedDict, total=False):
    hosts: Required[str]
    cpu_manager_policy: str
    kube_reserved_cpu: str | None
    system_reserved_cpu: str | None
    reserved_cpus: str | None
    topology_policy: str
    full_cores_only: bool
    memory_manager_policy: str
    reserved_memory: list[str] | None
    topology_scope: str


class Pool(PoolSettings):
    """A pool as the service returns it, with every setting present."""

    name: str
    aggregate: str
    host_count: int
    member_count: int
    waiting: dict[str, str]
    similar_hosts: dict[str, str]


class Allocation(TypedDict):
    resources: Amounts
    generation: NotRequired[int]
    consumer_generation: NotRequired[int]


class ProviderAllocations(OfProvider):
    allocations: dict[str, Allocation]  # by consumer


class Claim(TypedDict, total=False):
    """A consumer's allocations. If it holds nothing, an answer has only `allocations`."""

    allocations: Required[dict[str, Allocation]]  # by provider
    project_id: str
    user_id: str
    consumer_generation: int | None
    consumer_type: str
    mappings: dict[str, list[str]]


class Candidate(TypedDict):
    allocations: dict[str, Allocation]
    mappings: dict[str, list[str]]


class Fill(TypedDict):
    """The capacity and usage of one class, in a candidate's provider summary."""

    capacity: int
    used: int


class ProviderSummary(TypedDict):
    resources: dict[str, Fill]
    traits: list[str]
    parent_provider_uuid: str | None
    root_provider_uuid: str


class Candidates(TypedDict):
    allocation_requests: list[Candidate]
    provider_summaries: dict[str, ProviderSummary]


class Step(TypedDict):
    """One constraint of a request, and how many hosts are left after it."""

    constraint: str
    hosts_left: int
    lower_bound: NotRequired[bool]


class Explanation(TypedDict):
    fits: bool
    steps: list[Step]
    blocked_by: str | None
    ever_fits: bool | None
    near_misses: list[str]
    hint: NotRequired[str]


class Group(TypedDict, total=False):
    resources: Required[Amounts]
    required: list[str]
    forbidden: list[str]
    preferred: list[str]
    unsplit: list[str]
    same_parent: list[str]


class NewConsumer(TypedDict):
    uuid: str
    project_id: str
    user_id: str
    consumer_type: NotRequired[str]
    name: NotRequired[str]


class Slice(TypedDict):
    size: int
    within: str  # a level


class Wanted(TypedDict, total=False):
    groups: dict[str, Group]  # required, unless there are `containers` or a `reservation`
    topology_policy: str
    strategy: str
    affinity: str
    pool: str
    member_of: list[str]
    root_required: list[str]
    in_tree: str
    hosts: list[str]
    same_aggregate: list[str]
    domain: str
    within: str
    apart: str
    slice: Slice
    count: bool


class Container(TypedDict):
    name: str
    resources: Amounts
    init: NotRequired[bool]
    sidecar: NotRequired[bool]


class ScheduleRequest(Wanted, total=False):
    containers: list[Container]
    reservation: str
    gang: str
    project_id: str
    limit: int
    ttl: int
    duration: int
    movable: bool
    preemptible: bool
    preempt: bool
    consumers: list[NewConsumer]


class Host(TypedDict):
    uuid: str
    name: str


class Locations(TypedDict):
    """Where each group of a claim lies in its host."""

    numa_node_ids: dict[str, list[int]]
    pci_addresses: dict[str, list[str]]


class Placement(Candidate, Locations):
    host: Host
    domain: str | None
    numa_nodes: dict[str, list[str]]
    preferred_met: list[str]
    score: float
    consumer: NotRequired[str]
    gang: NotRequired[str | None]
    cpus: NotRequired[dict[str, str]]  # a cpu list by group
    victim_count: NotRequired[int]  # in a dry run with `preempt`
    victims: NotRequired[list[str]]  # likewise, but not for a tenant


class Hold(TypedDict):
    """The room that is kept for a claim with `preempt`, while its victims leave."""

    ready_at: str
    lapses_at: str
    victim_count: int
    victims: NotRequired[list[str]]  # not for a tenant


class Waiter(TypedDict):
    consumer: str
    project_id: str
    user_id: str
    host: Host | None
    ready_at: str
    lapses_at: str
    victim_count: int


class Schedule(TypedDict):
    placements: list[Placement]
    explanation: NotRequired[Explanation]
    how_many: NotRequired[int]
    how_many_exact: NotRequired[bool]
    unknown_hosts: NotRequired[list[str]]


class RefusedHosts(TypedDict):
    cause: str
    reason: str
    hosts: list[str]


class Verdicts(TypedDict):
    fitting: dict[str, float]  # a score from 0 to 1, by the host's name
    refused: list[RefusedHosts]


class Evictable(TypedDict, total=False):
    uuid: Required[str]
    frees: dict[str, int]
    budgets: list[str]
    required: bool


class Eviction(TypedDict, total=False):
    candidates: Required[list[Evictable]]  # the least valuable first
    short: dict[str, int]
    most_violations: int
    earlier: list[list[Container]]


class VictimsRequest(TypedDict, total=False):
    containers: Required[list[Container]]
    hosts: Required[dict[str, Eviction]]
    project_id: str
    promised: Amounts
    budgets: dict[str, int]


class HostVictims(TypedDict):
    victims: list[str]
    violations: int


class Victims(TypedDict):
    hosts: dict[str, HostVictims]  # only those where the pod would then fit


class MemoryBlocks(TypedDict):
    numa_nodes: list[int]
    resources: Amounts


class Correction(TypedDict):
    changes: list[str]
    warnings: list[str]
    unclaimed: list[str]  # the pods that have exclusive CPUs, but no claim


class ReservationRequest(Wanted, total=False):
    uuid: str
    project_id: Required[str]
    user_id: Required[str]
    copies: int
    start: datetime | str
    end: datetime | str
    duration: int  # in seconds
    earliest: bool
    dry_run: bool


class Copy(Placement):
    at_risk: str | None


class Reservation(TypedDict):
    uuid: str  # None for a dry run that was given none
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
    reason: str


class Destination(Placement):
    """The new place of a consumer that is moving."""

    since: str


class Consumer(Locations):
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
    cpus: dict[str, str]  # a cpu list by provider
    moving_to: Destination | None


class Fixed(TypedDict, total=False):
    """What a plan must not move."""

    consumers: list[str]
    projects: list[str]
    consumer_types: list[str]


class HostsToEmpty(TypedDict, total=False):
    """It has either `hosts` or `domain`."""

    hosts: list[str]
    domain: str


class PlanRequest(TypedDict, total=False):
    """It has either `room_for`, which `copies` goes with, or `empty`."""

    room_for: ScheduleRequest
    copies: int
    empty: HostsToEmpty
    max_moves: int
    fixed: Fixed


# `from` is a keyword, which a class cannot have as a member.
_From = TypedDict("_From", {"from": Host})


class Move(_From):
    consumer: str
    generation: int
    name: str | None
    project_id: str
    consumer_type: str
    resources: Amounts
    to: Host
    allocations: dict[str, Allocation]
    gain: int


class Stuck(TypedDict):
    """A consumer that a plan leaves on the hosts to be emptied."""

    consumer: str
    name: str | None
    host: Host
    reason: str
    certain: bool


class Plan(TypedDict):
    """For `room_for` it has the three counts, and for `empty` it has `stuck`."""

    achieved: bool
    stopped_by: str | None
    moves: list[Move]
    how_many: NotRequired[int]
    how_many_exact: NotRequired[bool]
    how_many_before: NotRequired[int]
    stuck: NotRequired[list[Stuck]]


class Fullness(TypedDict):
    """The capacity and usage of one class, in a provider, a tree or a pool."""

    capacity: int
    used: int
    booked: int
    free: int


class Holding(Inventory, Fullness):
    """An inventory together with its capacity and usage."""


class TreeProvider(TypedDict):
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
    uuid: str
    name: str
    pool: str | None
    domain: str | None


class Tree(TreeRoot):
    providers: list[TreeProvider]  # parents first


class TreeSummary(TreeRoot):
    sharing: bool
    enabled: bool
    state: str
    effective_state: str
    maintenance: MaintenanceWindow | None
    marked_disabled: bool
    parts_out_of_service: dict[str, int]
    resources: dict[str, Fullness]


class PoolUsage(Fullness):
    pool: str | None
    resource_class: str
    hosts: int
    largest_on_one_node: int
    available: int


class Domain(TypedDict):
    """A domain of the lowest level."""

    path: list[str]
    hosts: str  # a host list


class Topology(TypedDict):
    levels: list[str]  # from the widest down
    domains: list[Domain]


class Room(Fullness):
    available: int


class DomainUsage(TypedDict):
    domain: str
    level: str
    hosts: int
    unknown_hosts: int
    resources: dict[str, Room]


class TopologyUsage(TypedDict):
    levels: list[str]
    domains: list[DomainUsage]  # parents first
    hosts_in_no_domain: int


class Retirement(TypedDict):
    """How many providers a retirement deleted, and the uuids of those who lost something."""

    providers: int
    consumers: list[str]
    reservations: list[str]


class Change(TypedDict):
    """One thing that a fleet file or a report has changed."""

    action: str
    kind: str
    name: str
    host: str | None
    details: list[str]


class Applied(TypedDict):
    changes: list[Change]
    overruled: list[Change]
    left: list[Change]


class ReportSettings(TypedDict):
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
    cores: list[list[int]]
    reserved: NotRequired[list[int]]
    caches: NotRequired[list[list[int]]]
    unusable: NotRequired[list[int]]


class ReportedProvider(TypedDict, total=False):
    name: Required[str]
    parent: str | None
    inventories: dict[str, Inventory | None]
    traits: list[str]
    cpus: ReportedCpus
    distances: dict[str, int]  # by the kernel's id of each NUMA node
    gpu_ids: list[str]


class ReportedExport(TypedDict):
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
    reporter: str
    ttl: int
    providers: list[ReportedProvider]
    exports: NotRequired[list[ReportedExport] | None]
    policy_error: NotRequired[str | None]


class ReportOutcome(TypedDict):
    changes: list[Change]
    warnings: list[str]
    waiting: str | None
    settled: bool


class Owner(TypedDict):
    project_id: str | None
    user_id: str | None


class Identity(TypedDict):
    user_id: str
    project_id: str | None
    roles: list[str]
    schedules_for: Owner


class Quota(TypedDict):
    project_id: str
    limits: Amounts
    used: Amounts
    borrow: Amounts  # the most that preemptible claims may hold, which then is not in `used`
    borrowed: Amounts


class QuotaRefusal(TypedDict):
    project_id: str
    resource_class: str
    limit: int
    used: int
    wanted: int
    borrow: NotRequired[bool]  # only if `limit` and `used` are those of a borrow


class PastClaim(TypedDict):
    consumer: str
    project_id: str
    user_id: str
    consumer_type: str
    host: str
    resources: Amounts
    start: str
    end: str
    ended_by: str  # release, change, expiry, preemption or retire
    claimed_by: str | None
    caller: str | None
    preemptible: bool


class UnitHours(TypedDict):
    """It has those of the first four keys by which the usage is grouped."""

    project_id: NotRequired[str]
    user_id: NotRequired[str]
    pool: NotRequired[str | None]
    day: NotRequired[str]
    resource_class: str
    unit_hours: float
    booked_hours: float
    preemptible_hours: float  # a part of `unit_hours`


class UsageReport(TypedDict):
    usages: list[UnitHours]
    incomplete_until: str | None
