"""The request bodies of the OpenStack Placement API at the newest microversion."""

from marshmallow import Schema, fields, validate
from marshmallow.fields import Nested

from placement.api import versions
from placement.api.schemas.fields import (
    Amount,
    CustomSymbol,
    ListOf,
    MapOf,
    RealNumber,
    Symbol,
    Text,
    Uuid,
    WholeNumber,
    since,
)
from placement.model.fleet.providers import MAX_RATIO
from placement.model.names import MAX_PROVIDER_NAME_LENGTH


class ProviderChange(Schema):
    name = Text(1, MAX_PROVIDER_NAME_LENGTH, required=True)
    parent_provider_uuid = since(versions.NESTING, Uuid(allow_none=True))


class NewProvider(ProviderChange):
    uuid = Uuid()


class InventoryFields(Schema):
    total = Amount(required=True)
    reserved = Amount(0)
    min_unit = Amount()
    max_unit = Amount()
    step_size = Amount()
    allocation_ratio = RealNumber(validate=validate.Range(0, MAX_RATIO))
    # Accepted and ignored, since clients send back what they read.
    resource_provider_generation = WholeNumber()


class NewInventory(InventoryFields):
    resource_class = Symbol(required=True)


class InventoryChange(InventoryFields):
    resource_provider_generation = WholeNumber(required=True)


class AtGeneration(Schema):
    """The base of the bodies that must name the provider's generation."""

    resource_provider_generation = WholeNumber(required=True)


class ProviderInventories(AtGeneration):
    inventories = MapOf(Symbol(), Nested(InventoryFields), required=True)


class ProviderTraits(AtGeneration):
    traits = ListOf(Text(), required=True)


class ProviderAggregates(AtGeneration):
    aggregates = ListOf(Uuid(), unique=True, required=True)


class ClassName(Schema):
    name = CustomSymbol(required=True)


class Resources(Schema):
    resources = MapOf(Symbol(), WholeNumber(validate=validate.Range(min=1)), least=1, required=True)


class ProviderAllocations(Resources):
    """What a consumer claims from one provider."""

    generation = WholeNumber()  # ignored, like the one in InventoryFields


class Claim(Schema):
    allocations = MapOf(Uuid(), Nested(ProviderAllocations), required=True)
    project_id = since(versions.OWNERS, Text(required=True))
    user_id = since(versions.OWNERS, Text(required=True))
    consumer_generation = since(
        versions.CONSUMER_GENERATIONS, WholeNumber(required=True, allow_none=True)
    )
    consumer_type = since(versions.CONSUMER_TYPES, Symbol(required=True))
    # Accepted and ignored, so that a candidate can be claimed as it came.
    mappings = since(versions.MAPPINGS, MapOf(Text(0), ListOf(Uuid()), least=1))


class SingleClaim(Claim):
    """The body of a PUT. Its own class, since legacy.py applies to it and not to a batch."""


class Reshape(Schema):
    inventories = MapOf(Uuid(), Nested(ProviderInventories), least=1, required=True)
    allocations = MapOf(Uuid(), Nested(Claim), required=True)


CLAIMS: fields.Field[dict[str, dict[str, object]]] = MapOf(Uuid(), Nested(Claim), least=1)
