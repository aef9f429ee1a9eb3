"""Resource providers."""

from placement.api import versions
from placement.api.reference import sample_fleet
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import (
    GENERATION,
    PROVIDER_UUID,
    array,
    choice,
    either,
    nullable,
    record,
    text,
    uuid,
)
from placement.api.reference.microversions import since
from placement.api.routes import providers
from placement.model.errors import (
    Conflict,
    DuplicateProvider,
    Invalid,
    ProviderHasChildren,
    ProviderInUse,
)

area = Area(
    "Resource providers",
    "A provider is anything that has resources to give: a host, a NUMA node, a device or a storage "
    "pool. Providers form trees, usually one for each host.",
    meanings={
        "name": "The provider's name, which no other has.",
        "resource_providers": "The providers that pass.",
    },
)

_RELATION = either(
    choice("self", "inventories", "usages"),
    since(versions.AGGREGATES, choice("aggregates")),
    since(versions.TRAITS, choice("traits")),
    since(versions.ALLOCATIONS_LINK, choice("allocations")),
)
PROVIDER = record(
    uuid=uuid(sample_fleet.NEW_PROVIDER),
    name=text("compute-1:numa0"),
    generation=GENERATION,
    parent_provider_uuid=since(versions.NESTING, nullable(PROVIDER_UUID)),
    root_provider_uuid=since(versions.NESTING, PROVIDER_UUID),
    links=array(
        record(rel=_RELATION, href=text(f"/resource_providers/{sample_fleet.NEW_PROVIDER}"))
    ),
)
_PARENT = {"parent_provider_uuid": sample_fleet.GENERAL_HOST}
FILTER_HISTORY = (
    f"`required` takes `!` from {versions.FORBIDDEN_TRAITS.number}, and takes `in:` and can be "
    f"repeated from {versions.ANY_TRAITS.number}. `member_of` can be repeated from "
    f"{versions.REPEATED_MEMBER_OF.number}, and takes `!` from "
    f"{versions.FORBIDDEN_AGGREGATES.number}."
)

area.describe(
    providers.list_providers,
    Answer(200, "The providers.", record(resource_providers=array(PROVIDER))),
    notes=FILTER_HISTORY,
)
area.describe(
    providers.create_provider,
    Answer(200, "The provider.", PROVIDER, since=versions.CREATE_RETURNS_PROVIDER, location=True),
    Answer(201, "Created.", until=versions.CREATE_RETURNS_PROVIDER, location=True),
    notes="Without a `uuid` the service chooses one.",
    errors={
        Invalid: "The parent does not exist, or the tree would be too deep.",
        DuplicateProvider: "Another provider has that name or uuid.",
    },
    example={"name": "general-01:numa0", "uuid": sample_fleet.NEW_PROVIDER} | _PARENT,
)
area.describe(providers.show_provider, Answer(200, "The provider.", PROVIDER))
area.describe(
    providers.update_provider,
    Answer(200, "The provider.", PROVIDER),
    notes="Without `parent_provider_uuid` the parent stays. A provider that has a parent can "
    f"change or leave it only from {versions.REPARENTING.number}.",
    errors={
        Conflict: "The host would have one CPU id twice.",
        Invalid: "The parent does not exist, or lies in the provider's own subtree.",
        DuplicateProvider: "Another provider has that name.",
        ProviderInUse: "The parent would change, and part of the subtree is booked.",
    },
    example={"name": "general-01:node0"} | _PARENT,
)
area.describe(
    providers.delete_provider,
    Answer(204, "Deleted, with its inventories."),
    errors={
        ProviderHasChildren: "The provider has children.",
        ProviderInUse: "The provider has allocations, or is booked.",
    },
)
