"""Usage."""

from placement.api import versions
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import (
    CLASS,
    GENERATION,
    choice,
    count,
    either,
    keyed,
    record,
    text,
)
from placement.api.reference.microversions import changed
from placement.api.routes import usages

area = Area(
    "Usages",
    "Sums of allocations.",
    meanings={
        "usages": "The amount in use, by resource class.",
        "consumer_count": "How many consumers the sums beside it cover.",
    },
)

_USED = keyed(CLASS, count(8))
_COUNTED = record(consumer_count=count(2, least=1)) | keyed(
    either(CLASS, choice("consumer_count")) | {"title": "class"}, count(8)
)
_BY_TYPE = keyed(text("INSTANCE", title="type"), _COUNTED) | {
    "description": "For each consumer type, the amount in use by resource class."
}

area.describe(
    usages.show_provider_usages,
    Answer(200, "The usage.", record(usages=_USED, resource_provider_generation=GENERATION)),
)
area.describe(
    usages.show_project_usages,
    Answer(
        200, "The usage.", record(usages=changed(versions.CONSUMER_TYPES, old=_USED, new=_BY_TYPE))
    ),
)
