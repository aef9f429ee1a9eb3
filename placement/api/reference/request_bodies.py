"""The JSON Schema of a request body, derived from the marshmallow fields that validate it."""

from collections.abc import Mapping
from typing import Any

from marshmallow import fields, missing, validate

from placement.api import versions
from placement.api.http.endpoints import Json
from placement.api.reference import json_schema
from placement.api.reference.microversions import before, changed, since
from placement.api.schemas import bodies
from placement.api.schemas.fields import (
    CustomSymbol,
    ListOf,
    MapOf,
    Moment,
    Patterned,
    Symbol,
    Uuid,
)
from placement.api.versions import Microversion


def body_schema(newest: fields.Field[Any], older_examples: Mapping[Microversion, Any]) -> Json:
    """Return the schema of a body, with those of older microversions under `x-older`."""
    schema = schema_of(newest)
    older = (bodies.field_at(newest, version)[1] for version in versions.HISTORY)
    for end in sorted({each.until for each in older if each}):
        old = schema_of(bodies.field_at(newest, before(end))[0])
        old |= {
            "description": f"The shape before {end.number}.",
            "examples": [older_examples[end]],
        }
        schema = changed(end, old=old, new=schema)
    return schema


def schema_of(field: fields.Field[Any]) -> Json:
    schema = _type_schema(field)
    for validator in field.validators:
        schema |= _bounds(validator)
    if field.load_default is not missing and not callable(field.load_default):
        schema["default"] = field.load_default
    if field.allow_none:
        schema = json_schema.nullable(schema)
    return since(field.metadata["since"], schema) if "since" in field.metadata else schema


def _type_schema(field: fields.Field[Any]) -> Json:
    match field:
        case fields.Nested():
            return json_schema.record(**dict(map(_member, field.schema.fields.items())))
        case MapOf():
            key = schema_of(field.key) | {"title": _key_title(field.key)}
            bounds = _without_none(minProperties=field.least or None)
            return json_schema.keyed(key, schema_of(field.inner)) | bounds
        case ListOf():
            bounds = _without_none(minItems=field.least or None, uniqueItems=field.unique or None)
            return json_schema.array(schema_of(field.inner)) | bounds
        case Uuid():
            return {"type": "string", "format": "uuid"}
        case Moment():
            return {"type": "string", "format": "date-time"}
        case Patterned():
            return {"type": "string", "pattern": json_schema.anchored(field.pattern)}
        case fields.Enum():
            return json_schema.choice(*(m.value if field.by_value else m.name for m in field.enum))
        case fields.String():
            return {"type": "string"}
        case fields.Integer():
            return {"type": "integer"}
        case fields.Float():
            return {"type": "number"}
        case fields.Boolean():
            return {"type": "boolean"}
    raise TypeError(f"{__name__} has no JSON Schema for a {type(field).__name__} field.")


def _member(item: tuple[str, fields.Field[Any]]) -> tuple[str, Json]:
    name, field = item
    schema = schema_of(field)
    return field.data_key or name, schema if field.required else json_schema.optional(schema)


def _key_title(key: fields.Field[str]) -> str:
    if isinstance(key, Uuid):
        return "uuid"
    return "class" if isinstance(key, Symbol | CustomSymbol) else "name"


def _bounds(validator: object) -> Json:
    match validator:
        case validate.Range():
            return _without_none(minimum=validator.min, maximum=validator.max)
        case validate.Length():
            return _without_none(minLength=validator.min, maxLength=validator.max)
        case validate.OneOf():
            return {"enum": list(validator.choices)}
    return {}


def _without_none(**keywords: Any) -> Json:
    return {name: value for name, value in keywords.items() if value is not None}
