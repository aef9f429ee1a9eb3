"""Older shapes of request bodies, each with its conversion to the newest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from marshmallow import Schema, fields
from marshmallow.fields import Nested

from placement.api import versions
from placement.api.schemas import core
from placement.api.schemas.fields import Items, Keyed, Uuid
from placement.api.versions import Microversion

Json = dict[str, Any]
Converter = Callable[[Any], Json]


@dataclass(frozen=True)
class OlderShape:
    until: Microversion
    newest: type[Schema]
    body: fields.Field[Any]
    convert: Converter


SHAPES: list[OlderShape] = []


def older_than(
    change: Microversion, newest: type[Schema], *, validate: fields.Field[Any]
) -> Callable[[Converter], Converter]:
    def register(convert: Converter) -> Converter:
        SHAPES.append(OlderShape(change, newest, validate, convert))
        return convert

    return register


class ProviderReference(Schema):
    uuid = Uuid(required=True)


class ListedShare(core.Resources):
    resource_provider = Nested(ProviderReference, required=True)


class ListedClaim(core.Claim):
    allocations = Items(Nested(ListedShare), least=1, required=True)  # type: ignore[assignment]


class FilledClaim(core.Claim):
    allocations = Keyed(Uuid(), Nested(core.Share), least=1, required=True)


@older_than(versions.KEYED_ALLOCATIONS, core.SingleClaim, validate=Nested(ListedClaim))
def key_by_provider(body: Json) -> Json:
    # A provider that is listed twice keeps its last entry, as in OpenStack Placement.
    keyed = {item["resource_provider"]["uuid"]: item for item in body["allocations"]}
    return body | {"allocations": keyed}


@older_than(versions.CONSUMER_GENERATIONS, core.SingleClaim, validate=Nested(FilledClaim))
def refuse_emptying(body: Json) -> Json:
    return body


@older_than(
    versions.AGGREGATE_GENERATIONS, core.ProviderAggregates, validate=Items(Uuid(), unique=True)
)
def name_the_list(body: list[str]) -> Json:
    return {"aggregates": body, "resource_provider_generation": None}
