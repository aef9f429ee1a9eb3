"""The request bodies of older microversions, each with its converter to the newest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from marshmallow import Schema, fields
from marshmallow.fields import Nested

from placement.api import versions
from placement.api.schemas import core
from placement.api.schemas.fields import ListOf, MapOf, Uuid
from placement.api.versions import Microversion

Json = dict[str, Any]
Converter = Callable[[Any], Json]


@dataclass(frozen=True)
class LegacyBody:
    """Before `until`, `body` validates in place of `newest`, and `convert` upgrades it."""

    until: Microversion
    newest: type[Schema]
    body: fields.Field[Any]
    convert: Converter


BODIES: list[LegacyBody] = []


def older_than(
    version: Microversion, newest: type[Schema], *, validate: fields.Field[Any]
) -> Callable[[Converter], Converter]:
    """Return a decorator that registers a converter for microversions before `version`."""

    def register(convert: Converter) -> Converter:
        BODIES.append(LegacyBody(version, newest, validate, convert))
        return convert

    return register


class ProviderReference(Schema):
    uuid = Uuid(required=True)


class ListedAllocations(core.Resources):
    resource_provider = Nested(ProviderReference, required=True)


class ListedClaim(core.Claim):
    allocations = ListOf(Nested(ListedAllocations), least=1, required=True)  # type: ignore[assignment]


class NonEmptyClaim(core.Claim):
    allocations = MapOf(Uuid(), Nested(core.ProviderAllocations), least=1, required=True)


@older_than(versions.KEYED_ALLOCATIONS, core.SingleClaim, validate=Nested(ListedClaim))
def key_by_provider(body: Json) -> Json:
    # A provider that is listed twice keeps its last entry, as in OpenStack Placement.
    keyed = {item["resource_provider"]["uuid"]: item for item in body["allocations"]}
    return body | {"allocations": keyed}


@older_than(versions.CONSUMER_GENERATIONS, core.SingleClaim, validate=Nested(NonEmptyClaim))
def refuse_emptying(body: Json) -> Json:
    """Return the body as it is. Only its validation differs: it must have allocations."""
    return body


@older_than(
    versions.AGGREGATE_GENERATIONS, core.ProviderAggregates, validate=ListOf(Uuid(), unique=True)
)
def wrap_aggregate_list(body: list[str]) -> Json:
    return {"aggregates": body, "resource_provider_generation": None}
