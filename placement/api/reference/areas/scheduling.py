"""Scheduling, explanations, consumers and leases."""

from placement.api.reference import policies, sample_fleet
from placement.api.reference.common import EXPLANATION, EXPLANATION_MEANINGS
from placement.api.reference.descriptions import OVER_QUOTA, Answer, Area
from placement.api.reference.json_schema import (
    CONSUMER_UUID,
    GENERATION,
    MOMENT,
    NEXT_PAGE,
    PROVIDER_UUID,
    RESERVATION_UUID,
    RESOURCES,
    TRAIT,
    array,
    count,
    flag,
    keyed,
    nullable,
    number,
    optional,
    record,
    text,
    uuid,
)
from placement.api.routes import consumers, holds, schedule
from placement.api.routes.candidates import handlers as candidates
from placement.model.errors import (
    AtRisk,
    BadQueryValue,
    Conflict,
    ConsumerTaken,
    MissingQueryValue,
    NotActive,
    NotFound,
    QuotaNeeded,
    RepeatedQueryKey,
)
from placement.model.holdings.claims import Ending
from placement.model.requests.explanations import NoFit
from placement.model.requests.scheduling import MOST_COUNTED

area = Area(
    "Scheduling",
    "The service can choose a host itself, claim in the same call, and say why nothing fits.\n\n"
    + policies.SCHEDULING,
    meanings=EXPLANATION_MEANINGS
    | {
        "groups": "What one consumer needs, by the name of each group.",
        "containers": "In place of `groups`: a pod's containers in the order in which they start. "
        "They get the layout that the kubelet would give them. Unless `topology_policy` is given, "
        "that is under the policy of the host's pool, or without one under `single-numa-node`.",
        "sidecar": "Whether it is an init container that runs on beside the others.",
        "init": "Whether it is an init container, whose resources later containers reuse.",
        "required": "Traits that the group must have. A provider also has the traits of those "
        "above it, so the root's are those of any group that uses the host's own tree. Any other "
        "trait must be on all the providers of some class, and of each class that the host offers "
        "with that trait.",
        "forbidden": "Traits that neither the host's root, nor a provider of the group or one "
        "above it, may have.",
        "preferred": "Traits that rank a placement higher. They are never added to a provider.",
        "unsplit": "Classes of the group whose amount must come from one provider.",
        "same_parent": "Classes of the group whose providers must have one parent, such as a PCIe "
        "switch.",
        "domain": "In a request: a domain of the [topology](#area-topology), whose hosts alone may "
        "be chosen. In a placement: the lowest domain that its host is in, or null.",
        "within": "A level. All the consumers lie in one domain of it or, in a `slice`, each run.",
        "apart": "A level. Each consumer lies in another domain of it.",
        "slice": "Each run of `size` consumers, in order, lies in one domain.",
        "size": "How many consumers a slice has. It must divide their number.",
        "topology_policy": "How the groups must lie on NUMA nodes: one of the "
        "[topology policies](#area-scheduling). `none` unless given.",
        "strategy": "How the host is chosen: one of the [strategies](#area-scheduling). "
        "The default is `[placement] default_strategy`, which is `tight` unless it is set.",
        "same_aggregate": "Aggregates, of which any one must hold the hosts of all the consumers.",
        "count": "Whether a request without `consumers` is also to get `how_many`.",
        "how_many": f"How many such consumers would fit now, up to {MOST_COUNTED:,}.",
        "how_many_exact": "Whether `how_many` is exact. If not, it is a lower bound.",
        "unknown_hosts": "The names in `hosts` that no root has, if there are any.",
        "affinity": "Whether the consumers must share a host, or must not. `any` unless given.",
        "pool": "The name of the pool that the host must be in.",
        "member_of": "Aggregates of the host. An item can be `in:A,B`, or start with `!`.",
        "root_required": "Traits that the host's root must have, or with `!` must lack.",
        "in_tree": "Any provider of the one host that may be chosen.",
        "limit": "The most placements that a request without `consumers` gets. 5 unless given.",
        "ttl": "The seconds after which the claim ends unless it is renewed.",
        "duration": "The seconds until the claim's firm end, which no renewal passes. The claim "
        "can then use what is booked for later.",
        "movable": "With false, the consumers can be neither [moved](#area-moves) nor resized.",
        "preemptible": "Whether its room may be taken back by a claim with `preempt`. It needs a "
        "`ttl` of at most `[limits] max_preemptible_ttl`. A gang is so wholly or not at all.",
        "preempt": "Whether it may take the room of preemptible claims, if it fits nowhere else. "
        "The fewest of those are given notice, and then the newest.",
        "victim_count": "With `preempt`: how many consumers must leave first.",
        "victims": "Their uuids. A tenant is not told these.",
        "ready_at": "When the last of the victims' leases runs out. They may leave sooner.",
        "lapses_at": "When the room is no longer held, unless the request has claimed it.",
        "moving_to": "The second place that it holds while it [moves](#area-moves), or null. Its "
        "`hosts`, `allocations` and `cpus` are those of the old place.",
        "since": "When the move began.",
        "notice": "Set if its lease can no longer be renewed. It still lasts to `expires_at`.",
        "reason": "Why, in words.",
        "consumers": "New consumers, each of which gets all of `groups`.",
        "placements": "Best first, or one for each consumer in the order given. The consumers get "
        "their hosts in the order of the domains.",
        "host": "The root provider.",
        "hosts": "The roots of the trees that it has allocations in, sharing providers aside.",
        "name": "The name of the provider or the container. A consumer's name is the caller's own "
        "word for it, such as a job's id, and need not be unique.",
        "gang": "The uuid that the consumers of one `/schedule` call share, with those that join "
        "them. A consumer that is scheduled alone has one only under `affinity`, "
        "`same_aggregate`, `domain`, `within`, `apart` or `slice`.",
        "request": "The fields of the schedule request that placed it, without `consumers`. It is "
        "null if it came another way, or if a later write changed its total of some class.",
        "uuid": "Its uuid.",
        "numa_nodes": "The NUMA nodes that each group lies on. A host without any is one node.",
        "numa_node_ids": "The kernel's ids of each group's NUMA nodes, where they are known.",
        "pci_addresses": "The addresses of each group's PCI devices, where they are known.",
        "preferred_met": "The preferred traits that the groups have.",
        "score": "Higher is better. It only orders the placements of one request. It is below 0 "
        "on a host that awaits maintenance.",
        "consumer": "The consumer that now holds the placement.",
        "cpus": "Exclusive CPUs as kernel cpu lists, where the host reports CPU ids.",
        "created_at": "When it first claimed.",
        "updated_at": "When its allocations were last written.",
        "reservation": "The reservation of which it has a copy. A claim with `duration` makes one.",
        "expires_at": "When its lease runs out.",
    },
)

HOSTS_TO_CHOOSE = (
    "The names of the only roots that may be chosen. An unknown one is no error: it is listed in "
    "`unknown_hosts`, or named in the explanation of a refusal."
)
_GROUP = text("app", title="group")
HOST = record(uuid=PROVIDER_UUID, name=text("compute-1"))
ALLOCATIONS = keyed(PROVIDER_UUID, record(resources=RESOURCES))
_CPU_LIST = text("4,8,28,32")
_GANG = nullable(uuid(sample_fleet.GANG, "gang")) | {"examples": [None]}
_REQUEST = nullable({"type": "object"}) | {"examples": [None]}
_LOCATIONS = {
    "numa_node_ids": keyed(_GROUP, array(count(1))),
    "pci_addresses": keyed(_GROUP, array(text("0000:3b:00.0"))),
}
PLACEMENT = dict(
    host=HOST,
    domain=nullable(text("b1/r1")),
    allocations=ALLOCATIONS,
    mappings=keyed(_GROUP, array(PROVIDER_UUID)),
    numa_nodes=keyed(_GROUP, array(PROVIDER_UUID)),
    **_LOCATIONS,
    preferred_met=array(TRAIT),
    score=number(1.45),
    consumer=optional(CONSUMER_UUID),
    gang=optional(_GANG),
    cpus=optional(keyed(_GROUP, _CPU_LIST)),
)
COUNT = {"how_many": optional(count(12)), "how_many_exact": optional(flag(True))}
UNKNOWN_HOSTS = {"unknown_hosts": optional(array(text("compute-9")))}
CONSUMER = record(
    uuid=CONSUMER_UUID,
    project_id=text("research"),
    user_id=text("batch"),
    consumer_type=text("POD"),
    consumer_generation=GENERATION,
    created_at=MOMENT,
    updated_at=MOMENT,
    ttl=nullable(count(3600, least=1)),
    expires_at=nullable(MOMENT),
    notice=nullable(record(reason=text("Its reservation was cancelled."))) | {"examples": [None]},
    preemptible=flag(False),
    reservation=nullable(RESERVATION_UUID) | {"examples": [None]},
    name=nullable(text("job-4711")),
    gang=_GANG,
    request=_REQUEST,
    hosts=array(HOST),
    allocations=ALLOCATIONS,
    cpus=keyed(PROVIDER_UUID, _CPU_LIST),
    **_LOCATIONS,
    moving_to=nullable(record(**PLACEMENT, since=MOMENT)) | {"examples": [None]},
)

_VICTIMS = optional(array(CONSUMER_UUID))
area.describe(
    schedule.schedule,
    Answer(
        200,
        "The placements. If nothing fits a request without `consumers`: none, and why.",
        record(
            placements=array(
                record(**PLACEMENT, victim_count=optional(count(0)), victims=_VICTIMS)
            ),
            explanation=optional(EXPLANATION),
            **COUNT,
            **UNKNOWN_HOSTS,
        ),
    ),
    Answer(
        202,
        "With `preempt`: the victims have been given notice, and the room is held. Send the same "
        "request again until it gets 200, or give up by releasing one of its consumers.",
        record(
            ready_at=MOMENT,
            lapses_at=MOMENT,
            victim_count=count(1, least=1),
            victims=_VICTIMS,
            **UNKNOWN_HOSTS,
        ),
    ),
    meanings={
        "hosts": HOSTS_TO_CHOOSE,
        "groups": "What one consumer needs, by the name of each group. It is required, "
        "unless there are `containers` or a `reservation`.",
        "reservation": "A reservation in its window, of which each consumer gets one copy. They "
        "must have its project. Only `ttl`, `hosts`, `in_tree` and `movable` can go with it.",
        "gang": "In a request: a gang that the consumers join. They obey its `affinity`, "
        "`same_aggregate`, `domain`, `within`, `apart` and `slice` together with its living "
        "members. In a placement: the consumer's gang.",
        "project_id": "A consumer's project. Without `consumers`: the project whose quota the dry "
        "run obeys, which is the token's unless given.",
    },
    errors={
        NoFit: "The consumers do not all fit. Nothing is claimed.",
        ConsumerTaken: "A consumer holds allocations that another request gave it, or waits "
        "for those of another.",
        NotActive: "It is before or after the reservation's window.",
        AtRisk: "Too few of the reservation's unclaimed copies can be used or healed.",
        NotFound: "There is no such reservation, or the project has no consumer in that gang.",
        Conflict: "The gang's members no longer lie together as its rules ask, or it has been "
        "preempted.",
        QuotaNeeded: "A tenant would preempt for a class that its quota does not limit.",
        **OVER_QUOTA,
    },
    example={
        "groups": {"app": {"resources": {"PCPU": 4}, "preferred": ["HW_CPU_X86_AVX2"]}},
        "topology_policy": "single-numa-node",
        "ttl": 3600,
        "consumers": [{"uuid": sample_fleet.JOB, "project_id": "research", "user_id": "batch"}],
    },
)
_WAITER = record(
    consumer=CONSUMER_UUID,
    project_id=text("production"),
    user_id=text("batch"),
    host=nullable(HOST),
    ready_at=MOMENT,
    lapses_at=MOMENT,
    victim_count=count(1, least=1),
)
area.describe(
    holds.list_holds,
    Answer(
        200, "A page, in the order of their uuids.", record(holds=array(_WAITER), next=NEXT_PAGE)
    ),
    meanings={
        "holds": "One for each consumer of a request that has got a 202.",
        "consumer": "The consumer, which does not exist until its claim succeeds.",
        "host": "The root provider on which its room is held, or null if that has been retired.",
    },
)
_PROJECT, _USER = nullable(text("research")), text("batch")
_IDENTITY = record(
    user_id=_USER,
    project_id=_PROJECT,
    roles=array(text("tenant")),
    schedules_for=record(project_id=_PROJECT, user_id=nullable(_USER)),
)
area.describe(
    schedule.show_identity,
    Answer(200, "The caller.", _IDENTITY),
    meanings={
        "user_id": "A user, or the name of one of the service's own tokens.",
        "project_id": "A project.",
        "roles": "The token's roles.",
        "schedules_for": "The only project and user whose consumers it may schedule. Null is any.",
    },
)
area.describe(
    candidates.explain_candidates,
    Answer(200, "The explanation.", EXPLANATION),
    errors=dict.fromkeys(
        (BadQueryValue, MissingQueryValue, RepeatedQueryKey), "As for the candidates query."
    ),
)
area.describe(
    consumers.list_consumers,
    Answer(
        200, "A page, in the order of uuids.", record(consumers=array(CONSUMER), next=NEXT_PAGE)
    ),
    meanings={"consumers": "The consumers."},
)
area.describe(
    consumers.show_consumer,
    Answer(200, "The consumer.", CONSUMER),
    notes="A consumer whose allocations were not last written by `/schedule` has one group, whose "
    "name is empty.",
)
area.describe(
    consumers.renew_lease,
    Answer(200, "The consumer. A lease that has run out gives a 404 instead.", CONSUMER),
    errors={Conflict: "The consumer has no lease.", Ending: "The lease has been given notice."},
    example={"ttl": 3600},
)
