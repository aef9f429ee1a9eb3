"""Traits."""

from placement.api.reference.descriptions import STALE, Answer, Area
from placement.api.reference.shapes import (
    GENERATION,
    TRAIT,
    array,
    record,
)
from placement.api.routes import traits
from placement.model.errors import (
    Conflict,
    Invalid,
)

area = Area(
    "Traits",
    "A trait is a capability: it says what a provider can do, and no consumer's request changes "
    "it. The standard ones are fixed, and the name of any other starts with `CUSTOM_`.",
    terms={"name": "The name of the trait."},
)

_OF_PROVIDER = record(traits=array(TRAIT), resource_provider_generation=GENERATION)

area.describe(traits.list_traits, Answer(200, "The traits.", record(traits=array(TRAIT))))
area.describe(traits.show_trait, Answer(204, "It exists.", dated=True))
area.describe(
    traits.ensure_trait,
    Answer(201, "Created.", location=True, dated=True),
    Answer(204, "It existed already.", location=True, dated=True),
)
area.describe(
    traits.delete_trait,
    Answer(204, "Deleted."),
    errors={Invalid: "The trait is a standard one.", Conflict: "A provider has the trait."},
)
area.describe(traits.list_provider_traits, Answer(200, "The provider's traits.", _OF_PROVIDER))
area.describe(
    traits.replace_provider_traits,
    Answer(200, "The provider's traits.", _OF_PROVIDER),
    errors=STALE | {Invalid: "A trait does not exist."},
    example={"traits": ["HW_CPU_X86_AVX2"], "resource_provider_generation": 2},
)
area.describe(traits.delete_provider_traits, Answer(204, "The provider has no traits now."))
