"""The classes in which the files of areas/ describe their routes, and the texts they share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from placement.api import versions
from placement.api.http.endpoints import Handler, Json
from placement.api.versions import Microversion
from placement.model.errors import Conflict, QuotaExceeded, StaleProvider
from placement.model.fleet.providers import MAX_AMOUNT

# What a field or a path placeholder means, by its name. An area or a route can override these.
MEANINGS = {
    "uuid": "The provider's uuid.",
    "parent_provider_uuid": "The provider directly above, or null for a root.",
    "root_provider_uuid": "The top of the provider's tree, which for a root is itself.",
    "generation": "The provider's generation.",
    "resource_provider": "The provider that gives the resources.",
    "resource_provider_generation": "The provider's generation. A write sends the one last read.",
    "links": "Paths of the thing itself and of its parts.",
    "rel": "What the link leads to.",
    "href": "A path on this server, with any prefix that the service is mounted under.",
    "next": "The path and query of the next page, or null on the last.",
    "traits": "Names of traits.",
    "resource_class": "The name of a resource class.",
    "resources": "Amounts by resource class.",
    "inventories": "Inventories by resource class.",
    "total": "How much the provider has.",
    "reserved": "How much of the total is never allocated. 0 unless given.",
    "min_unit": "The least that one allocation may take. 1 unless given.",
    "max_unit": f"The most that one allocation may take. {MAX_AMOUNT} unless given.",
    "step_size": "An allocation is a multiple of this. 1 unless given.",
    "allocation_ratio": "The factor by which the rest is overcommitted. 1.0 unless given.",
    "capacity": "`(total - reserved) * allocation_ratio`, rounded down.",
    "used": "The sum of all allocations.",
    "booked": "What is set aside and not claimed: the most that reservations have at any one "
    "time, and the idle units that are held for claims which have preempted others.",
    "allocations": "What is taken from each provider.",
    "mappings": "The providers that serve each group, by its suffix.",
    "consumer_uuid": "The consumer's uuid, which the client chooses.",
    "consumer_generation": "The consumer's generation. A write sends null for a new consumer.",
    "consumer_type": "What kind of thing the consumer is, such as `INSTANCE`.",
    "project_id": "The project that owns the consumer.",
    "user_id": "The user who owns the consumer.",
}

# Errors that routes of several areas give.
FEW_CPUS: dict[type[Exception], str] = {Conflict: "There would be more `PCPU` than CPU ids."}
OVER_QUOTA: dict[type[Exception], str] = {QuotaExceeded: "A project would pass its quota."}
STALE: dict[type[Exception], str] = {
    StaleProvider: "`resource_provider_generation` is not the current one."
}


@dataclass(frozen=True)
class Answer:
    """One successful response of a route."""

    status: int
    description: str
    body: Json | None = None
    since: Microversion = versions.FIRST
    until: Microversion | None = None
    location: bool = False  # it has a Location header
    cache_headers: bool = False  # it has them without a JSON body, which implies them


@dataclass(frozen=True)
class Description:
    """What the reference says of one route, beyond what the route table knows."""

    answers: tuple[Answer, ...]
    notes: str
    errors: Mapping[type[Exception], str]
    example: Any
    older_examples: Mapping[Microversion, Any]  # by the version that replaced that body
    meanings: Mapping[str, str]


@dataclass
class Area:
    """A chapter of the reference, which is a tag in the OpenAPI document."""

    title: str
    introduction: str
    meanings: Mapping[str, str] = field(default_factory=dict)
    routes: dict[Handler, Description] = field(default_factory=dict)

    def describe(
        self,
        handler: Handler,
        *answers: Answer,
        notes: str = "",
        errors: Mapping[type[Exception], str] | None = None,
        example: Any = None,
        older_examples: Mapping[Microversion, Any] | None = None,
        meanings: Mapping[str, str] | None = None,
    ) -> None:
        known = {**MEANINGS, **self.meanings, **(meanings or {})}
        self.routes[handler] = Description(
            answers, notes, errors or {}, example, older_examples or {}, known
        )
