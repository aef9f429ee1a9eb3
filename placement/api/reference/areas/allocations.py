"""Allocations, and the reshaper."""

from placement.api import versions
from placement.api.http.endpoints import Json
from placement.api.reference.descriptions import OVER_QUOTA, Answer, Area
from placement.api.reference.json_schema import (
    CONSUMER_UUID,
    GENERATION,
    PROVIDER_UUID,
    RESOURCES,
    count,
    either,
    keyed,
    record,
    text,
)
from placement.api.reference.microversions import since
from placement.api.reference.sample_fleet import (
    GENERAL_HOST,
    INSTANCE,
    NEW_PROVIDER,
    SECOND_INSTANCE,
)
from placement.api.routes import allocations, reshaper
from placement.model.errors import (
    ConcurrentUpdate,
    Invalid,
    InventoryInUse,
    NoRoom,
    NotFound,
    UnknownReshapedProvider,
)
from placement.model.holdings.moves import Moving

area = Area(
    "Allocations",
    "A consumer is whatever holds resources: a virtual machine, a pod or a job. It exists for as "
    "long as it has allocations. A write changes all that it names or nothing, and capacity is "
    "never given out twice.",
)

_HELD = record(
    allocations=keyed(PROVIDER_UUID, record(resources=RESOURCES, generation=GENERATION)),
    project_id=since(versions.KEYED_ALLOCATIONS, text("research")),
    user_id=since(versions.KEYED_ALLOCATIONS, text("batch")),
    consumer_generation=since(versions.CONSUMER_GENERATIONS, count(1)),
    consumer_type=since(versions.CONSUMER_TYPES, text("INSTANCE")),
)
_NOTHING = record(allocations=record())
_OF_CONSUMER = record(
    resources=RESOURCES, consumer_generation=since(versions.CONSUMER_GENERATIONS, count(1))
)
_GIVEN = record(
    allocations=keyed(CONSUMER_UUID, _OF_CONSUMER), resource_provider_generation=GENERATION
)

_CPUS = {"resources": {"VCPU": 4}}
_OWNERS: Json = {"project_id": "research", "user_id": "batch"}
_TAKEN = {"allocations": {GENERAL_HOST: _CPUS}} | _OWNERS
_CLAIM = _TAKEN | {"consumer_generation": None, "consumer_type": "INSTANCE"}
_CLAIM_MEANINGS = {
    "generation": "Ignored, so that what was read can be sent back.",
    "mappings": "Ignored, so that a candidate can be claimed as it came.",
}
_CLAIM_ERRORS: dict[type[Exception], str] = {
    **OVER_QUOTA,
    Invalid: "A provider or a class does not exist.",
    NoRoom: "An inventory is missing, lacks the room, or does not give out that amount.",
    ConcurrentUpdate: "A generation is not the current one.",
    Moving: "A consumer is moving, and so can only be released.",
}

area.describe(
    allocations.show_allocations,
    Answer(
        200,
        "What the consumer holds. For an unknown one there is only an empty `allocations`.",
        either(_HELD, _NOTHING),
    ),
    meanings={"consumer_type": "The consumer's type, or `unknown` if it has none."},
)
area.describe(
    allocations.replace_allocations,
    Answer(204, "Written."),
    notes=f"From {versions.CONSUMER_GENERATIONS.number}, empty `allocations` release everything.",
    errors=_CLAIM_ERRORS,
    example=_CLAIM,
    older_examples={
        versions.KEYED_ALLOCATIONS: _OWNERS
        | {"allocations": [{"resource_provider": {"uuid": GENERAL_HOST}, **_CPUS}]},
        versions.CONSUMER_GENERATIONS: _TAKEN,
    },
    meanings=_CLAIM_MEANINGS,
)
area.describe(
    allocations.delete_allocations,
    Answer(204, "Released."),
    notes="For a consumer that waits after `preempt`, it gives up the room of the whole request.",
    errors={NotFound: "The consumer holds nothing."},
)
area.describe(
    allocations.replace_many_allocations,
    Answer(204, "Written."),
    notes="The body is keyed by consumer, and empty `allocations` release all that one holds. "
    "So one request can hand resources from one consumer to another.",
    errors=_CLAIM_ERRORS,
    example={SECOND_INSTANCE: _CLAIM},
    meanings=_CLAIM_MEANINGS,
)
area.describe(
    allocations.list_provider_allocations,
    Answer(200, "The allocations.", _GIVEN),
    meanings={"allocations": "What each consumer takes from the provider."},
)
area.describe(
    reshaper.reshape,
    Answer(204, "Written."),
    notes="This moves inventory that is in use, as when a host's CPUs go to its NUMA nodes.",
    errors=_CLAIM_ERRORS
    | {
        UnknownReshapedProvider: "A provider in `inventories` does not exist.",
        InventoryInUse: "An inventory that would be removed still has allocations.",
    },
    example={
        "inventories": {
            GENERAL_HOST: {
                "inventories": {"MEMORY_MB": {"total": 131072, "reserved": 4096}},
                "resource_provider_generation": 4,
            },
            NEW_PROVIDER: {
                "inventories": {"VCPU": {"total": 32}},
                "resource_provider_generation": 0,
            },
        },
        "allocations": {
            INSTANCE: _CLAIM | {"allocations": {NEW_PROVIDER: _CPUS}, "consumer_generation": 1}
        },
    },
    meanings=_CLAIM_MEANINGS
    | {
        "inventories": "All the inventories afterwards: by provider, then by class.",
        "allocations": "All the allocations afterwards: by consumer, then by provider.",
    },
)
