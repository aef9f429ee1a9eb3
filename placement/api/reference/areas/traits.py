"""Traits."""

from placement.api.reference.common import REQUEST_ID
from placement.api.reference.descriptions import STALE, Answer, Area
from placement.api.reference.json_schema import (
    GENERATION,
    MOMENT,
    NEXT_PAGE,
    TRAIT,
    array,
    nullable,
    record,
    text,
)
from placement.api.routes import traits
from placement.model.errors import Conflict, Invalid, NotACapability, TraitFlapping, TraitsInUse

area = Area(
    "Traits",
    "A trait is a capability: it says what a provider can do, and no consumer's request changes "
    "it. The standard ones are fixed, and the name of any other starts with `CUSTOM_`.",
    meanings={"name": "The name of the trait."},
)

_OF_PROVIDER = record(traits=array(TRAIT), resource_provider_generation=GENERATION)
_CHANGE = record(
    resource_provider_generation=GENERATION,
    changed_at=MOMENT,
    added=array(TRAIT),
    removed=array(TRAIT | {"examples": ["HW_CPU_X86_SSE"]}),
    user_id=text("nova"),
    project_id=nullable(text("service")),
    request_id=REQUEST_ID,
)
_FROZEN: dict[type[Exception], str] = {
    TraitsInUse: "A class in `[traits] frozen_while_allocated` is allocated from the provider."
}

area.describe(traits.list_traits, Answer(200, "The traits.", record(traits=array(TRAIT))))
area.describe(traits.show_trait, Answer(204, "It exists.", cache_headers=True))
area.describe(
    traits.ensure_trait,
    Answer(201, "Created.", location=True, cache_headers=True),
    Answer(204, "It existed already.", location=True, cache_headers=True),
    errors={NotACapability: "The name is new, and matches `[traits] state_patterns`."},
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
    errors={
        **STALE,
        **_FROZEN,
        TraitFlapping: "A custom trait would be added past `[traits] max_flips_per_hour`.",
        Invalid: "A trait does not exist.",
        NotACapability: "`[traits] allow_compute_status_disabled` is off, and that trait is added.",
    },
    example={
        "traits": ["CUSTOM_FUNCTION_SSL", "HW_NIC_ACCEL_TLS"],
        "resource_provider_generation": 2,
    },
)
area.describe(
    traits.delete_provider_traits, Answer(204, "The provider has no traits now."), errors=_FROZEN
)
area.describe(
    traits.list_trait_changes,
    Answer(200, "A page of changes.", record(history=array(_CHANGE), next=NEXT_PAGE)),
    meanings={
        "history": "Of the last `[traits] history_length` changes, those on this page.",
        "resource_provider_generation": "The provider's generation after the change.",
        "changed_at": "When, by the database's clock.",
        "added": "The traits that the provider gained.",
        "removed": "The traits that it lost.",
        "user_id": "The user who made the change.",
        "project_id": "The project of that user's token.",
        "request_id": "Finds the request in the service's log.",
    },
)
