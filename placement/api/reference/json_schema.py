"""The parts that answers are described with: strict JSON Schemas, each with an example."""

import re
from typing import Any

from placement.api.http.endpoints import Json
from placement.api.reference import sample_fleet
from placement.model import names

AGGREGATE = sample_fleet.STORAGE_AGGREGATE


def record(**members: Json) -> Json:
    """Return the schema of an object with only these members, required unless `optional`."""
    return {
        "type": "object",
        "properties": {
            name: {key: value for key, value in member.items() if key != "optional"}
            for name, member in members.items()
        },
        "required": [name for name, member in members.items() if "optional" not in member],
        "additionalProperties": False,
    }


def optional(member: Json) -> Json:
    return member | {"optional": True}


def nullable(schema: Json) -> Json:
    choices = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | {"type": [schema["type"], "null"]} | choices


def keyed(key: Json, value: Json) -> Json:
    """Return the schema of an object used as a map. The key's `title` names what it is."""
    return {"type": "object", "propertyNames": key, "additionalProperties": value}


def array(item: Json) -> Json:
    return {"type": "array", "items": item}


def either(*schemas: Json) -> Json:
    return {"anyOf": list(schemas)}


def text(example: str, **keywords: Any) -> Json:
    return {"type": "string", "examples": [example], **keywords}


def choice(*values: str) -> Json:
    return {"type": "string", "enum": list(values)}


def count(example: int, least: int = 0) -> Json:
    return {"type": "integer", "minimum": least, "examples": [example]}


def number(example: float) -> Json:
    return {"type": "number", "examples": [example]}


def flag(example: bool) -> Json:
    return {"type": "boolean", "examples": [example]}


def uuid(example: str, title: str = "uuid") -> Json:
    return text(example, format="uuid", title=title)


def anchored(pattern: re.Pattern[str]) -> str:
    """Return the pattern with anchors, since JSON Schema would match any part of a string."""
    return f"^(?:{pattern.pattern})$"


def symbol(example: str, title: str) -> Json:
    return text(example, pattern=anchored(names.SYMBOL), title=title)


def example_of(schema: Json) -> Any:
    """Return an example value for `schema`, put together from the examples of its parts."""
    if "examples" in schema or "enum" in schema:
        return (schema.get("examples") or schema["enum"])[0]
    if "anyOf" in schema:
        return example_of(schema["anyOf"][0])
    if "items" in schema:
        return [example_of(schema["items"])]
    example = {name: example_of(member) for name, member in schema.get("properties", {}).items()}
    if "propertyNames" in schema:
        example[example_of(schema["propertyNames"])] = example_of(schema["additionalProperties"])
    return example


PROVIDER_UUID = uuid(sample_fleet.COMPUTE_HOST, "provider")
CONSUMER_UUID = uuid(sample_fleet.INSTANCE, "consumer")
RESERVATION_UUID = uuid(sample_fleet.RESERVATION, "reservation")
CLASS = symbol("VCPU", "class")
TRAIT = symbol("HW_CPU_X86_AVX2", "trait")
GENERATION = count(3)
MOMENT = text("2026-03-03T09:30:00Z", format="date-time")
NEXT_PAGE = nullable({"type": "string", "examples": [None]})
RESOURCES = keyed(CLASS, count(4, least=1))
