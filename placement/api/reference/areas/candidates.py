"""Allocation candidates."""

from placement.api import versions
from placement.api.reference.areas.providers import FILTER_HISTORY
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import (
    CLASS,
    PROVIDER_UUID,
    RESOURCES,
    TRAIT,
    array,
    count,
    keyed,
    nullable,
    record,
    text,
)
from placement.api.reference.microversions import changed, since
from placement.api.routes.candidates import handlers as candidates
from placement.model.errors import BadQueryValue, MissingQueryValue, RepeatedQueryKey

area = Area(
    "Allocation candidates",
    "A candidate is one way in which a request fits now. Asking reserves nothing: claim one by "
    "writing it as a consumer's allocations.",
    meanings={
        "allocation_requests": "The candidates.",
        "provider_summaries": "The providers that the candidates use, and from "
        f"{versions.NESTED_CANDIDATES.number} the rest of their trees.",
    },
)

_REQUEST = record(
    allocations=changed(
        versions.KEYED_ALLOCATIONS,
        old=array(record(resource_provider=record(uuid=PROVIDER_UUID), resources=RESOURCES)),
        new=keyed(PROVIDER_UUID, record(resources=RESOURCES)),
    ),
    mappings=since(versions.MAPPINGS, keyed(text("", title="suffix"), array(PROVIDER_UUID))),
)
_INVENTORIES = keyed(CLASS, record(capacity=count(120), used=count(8))) | {
    "description": f"Inventories by class. Before {versions.WHOLE_SUMMARIES.number}, only the "
    "classes that were asked for."
}
_SUMMARY = record(
    resources=_INVENTORIES,
    traits=since(versions.CANDIDATE_TRAITS, array(TRAIT)),
    parent_provider_uuid=since(
        versions.NESTED_CANDIDATES, nullable(PROVIDER_UUID) | {"examples": [None]}
    ),
    root_provider_uuid=since(versions.NESTED_CANDIDATES, PROVIDER_UUID),
)
_FOUND = record(
    allocation_requests=array(_REQUEST), provider_summaries=keyed(PROVIDER_UUID, _SUMMARY)
)
QUERY_ERRORS: dict[type[Exception], str] = {
    BadQueryValue: "Parts of the query contradict each other.",
    MissingQueryValue: "No group asks for resources.",
    RepeatedQueryKey: "`root_required` is given twice.",
}

area.describe(
    candidates.list_candidates,
    Answer(200, "The candidates. There are none if nothing fits.", _FOUND),
    notes="Keys with the same suffix, such as `resources_gpu` and `required_gpu`, make one group. "
    f"{FILTER_HISTORY}",
    errors=QUERY_ERRORS,
)
