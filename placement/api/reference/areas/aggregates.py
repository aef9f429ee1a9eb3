"""Aggregates."""

from placement.api import versions
from placement.api.reference import sample_fleet
from placement.api.reference.descriptions import STALE, Answer, Area
from placement.api.reference.json_schema import AGGREGATE, GENERATION, array, record, uuid
from placement.api.reference.microversions import since
from placement.api.routes import aggregates
from placement.model.errors import Conflict

area = Area(
    "Aggregates",
    "An aggregate is a set of providers, known by a uuid that the client chooses. A provider with "
    "the trait `MISC_SHARES_VIA_AGGREGATE` offers its inventory to the others in its aggregates.",
    meanings={"aggregates": "The uuids of the aggregates."},
)

_AGGREGATES = Answer(
    200,
    "The provider's aggregates.",
    record(
        aggregates=array(uuid(AGGREGATE)),
        resource_provider_generation=since(versions.AGGREGATE_GENERATIONS, GENERATION),
    ),
)
_BOTH = [sample_fleet.STORAGE_AGGREGATE, sample_fleet.NEW_AGGREGATE]

area.describe(aggregates.list_aggregates, _AGGREGATES)
area.describe(
    aggregates.replace_aggregates,
    _AGGREGATES,
    errors=STALE | {Conflict: "An aggregate is that of a pool which does not name the provider."},
    example={"aggregates": _BOTH, "resource_provider_generation": 3},
    older_examples={versions.AGGREGATE_GENERATIONS: _BOTH},
)
