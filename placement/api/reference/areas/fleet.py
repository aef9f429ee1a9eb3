"""Whole trees, the fleet's usage, and monitoring."""

from placement.api.reference.areas import pools, states
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import (
    AGGREGATE,
    CLASS,
    CONSUMER_UUID,
    GENERATION,
    NEXT_PAGE,
    PROVIDER_UUID,
    RESERVATION_UUID,
    TRAIT,
    array,
    choice,
    count,
    flag,
    keyed,
    nullable,
    number,
    record,
    text,
    uuid,
)
from placement.api.routes import monitoring, trees
from placement.model.errors import NoRoom, ProviderInUse, Unavailable
from placement.model.fleet.providers import MAX_AMOUNT

area = Area(
    "The fleet",
    "For operators and their tools: many trees in one call, sums by pool, and monitoring. Each "
    "page is of one moment.",
    meanings={
        **states.area.meanings,
        **{name: pools.area.meanings[name] for name in pools.CPU_IDS if name != "reserved"},
        "trees": "In the order of their roots' names.",
        "name": "The provider's name. A tree has that of its root.",
        "pool": "The pool that the host is in, or null.",
        "domain": "The lowest domain that the host is in, or null.",
        "providers": "Each one comes before those beneath it.",
        "aggregates": "The uuids of the provider's aggregates.",
        "status": "As the provider's status route gives it.",
        "cpus": "Null unless the provider reports its cores.",
        "numa_node_id": "The kernel's id of the NUMA node that it is or lies under, if known.",
        "pci_address": "The address of the PCI device that it is or lies under, if known.",
        "gpu_ids": "What CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES calls this GPU, if known.",
        "free": "What can still be given out: not allocated or booked, never below 0, and under "
        "`full_cores_only` only whole cores. It counts whatever the provider's state.",
        "sharing": "Whether the root is a sharing provider.",
    },
)

_POOL = nullable(text("pinned"))
_ROOT = {"uuid": PROVIDER_UUID, "name": text("compute-1"), "pool": _POOL}
_ROOT |= {"domain": nullable(text("b1/r1"))}
_FULLNESS = {"capacity": count(16), "used": count(4), "booked": count(0), "free": count(12)}
_INVENTORY = record(
    total=count(16, least=1),
    reserved=count(0),
    min_unit=count(1, least=1),
    max_unit=count(MAX_AMOUNT, least=1),
    step_size=count(1, least=1),
    allocation_ratio=number(1.0),
    **_FULLNESS,
)
_RESERVED_IDS = array(count(0)) | {"description": pools.area.meanings["reserved"]}
_PROVIDER = record(
    uuid=PROVIDER_UUID,
    name=text("compute-1"),
    parent_provider_uuid=nullable(PROVIDER_UUID) | {"examples": [None]},
    generation=GENERATION,
    inventories=keyed(CLASS, _INVENTORY),
    traits=array(TRAIT),
    aggregates=array(uuid(AGGREGATE, "aggregate")),
    status=states.STATUS,
    cpus=nullable(record(**pools.CPU_IDS | {"reserved": _RESERVED_IDS})),
    numa_node_id=nullable(count(1)),
    pci_address=nullable(text("0000:3b:00.0")),
    gpu_ids=array(text("GPU-8932f937-d72c-4106-c12f-20bd9faed9f6")),
)
_TREE = record(**_ROOT, providers=array(_PROVIDER))
_SUMMARY = record(
    **_ROOT,
    sharing=flag(False),
    enabled=flag(True),
    state=states.STATUS["properties"]["state"],
    effective_state=states.STATUS["properties"]["effective_state"],
    maintenance=states.STATUS["properties"]["maintenance"],
    marked_disabled=flag(False),
    parts_out_of_service=record(disabled=count(0), down=count(0), missing=count(0)),
    resources=keyed(CLASS, record(**_FULLNESS)),
)
_USAGE = record(
    pool=_POOL,
    resource_class=CLASS,
    **_FULLNESS,
    hosts=count(1),
    largest_on_one_node=count(8),
    available=count(12),
)

area.describe(trees.list_trees, Answer(200, "A page.", record(trees=array(_TREE), next=NEXT_PAGE)))
area.describe(
    trees.list_tree_summaries,
    Answer(200, "A page.", record(trees=array(_SUMMARY), next=NEXT_PAGE)),
    meanings={
        "resources": "The sums over the tree, by resource class.",
        "marked_disabled": "Whether the root has the trait `COMPUTE_STATUS_DISABLED`.",
        "parts_out_of_service": "The providers beneath the root that are themselves out of "
        "service. Each counts once, as the first of disabled, missing and down.",
        "disabled": "How many are disabled, or have the trait `COMPUTE_STATUS_DISABLED`.",
        "down": "How many have a heartbeat of their own that has run out.",
        "missing": "How many the agent no longer finds.",
    },
)
area.describe(
    trees.retire_tree,
    Answer(
        200,
        "The tree is gone.",
        record(
            providers=count(3), consumers=array(CONSUMER_UUID), reservations=array(RESERVATION_UUID)
        ),
    ),
    notes="By force, a consumer that also holds part of another host keeps all that it has outside "
    "this tree. One that would be left with only sharing providers is released whole. A "
    "reservation loses its copies there, and is cancelled if it has no others.",
    errors={
        ProviderInUse: "Part of the tree is claimed or booked, and `force` is not set.",
        NoRoom: "What a consumer would keep no longer meets its inventory's unit rules.",
    },
    meanings={
        "uuid": "The uuid of the tree's root.",
        "providers": "How many were deleted.",
        "consumers": "Those whose share of the tree was released.",
        "reservations": "Those that lost copies.",
    },
)
area.describe(
    trees.show_fleet_usage,
    Answer(200, "The usage.", record(usage=array(_USAGE))),
    meanings={
        "usage": "By pool and then class. Trees in no pool, sharing providers too, come last.",
        "capacity": "The sum of capacities, with those of disabled and down hosts.",
        "available": "The part of `free` that `/schedule` could give now: not on a provider that "
        "is disabled, in maintenance, down or missing.",
        "hosts": "How many hosts have the class. Sharing providers do not count.",
        "largest_on_one_node": "The most that a `single-numa-node` request could get from one "
        "tree now. A pool whose `topology_policy` is weaker takes no such request, and has 0.",
    },
)
area.describe(
    monitoring.check_health,
    Answer(200, "The database answers.", record(status=choice("ok"))),
    errors={
        Unavailable: "The database is down, is silent for 2 seconds, or waits for its standby."
    },
    meanings={"status": "Always `ok`."},
    notes="HEAD and OPTIONS get the same status.",
)
area.describe(
    monitoring.show_metrics,
    Answer(200, "Prometheus's text format.", text("placement_database_up 1.0")),
)
