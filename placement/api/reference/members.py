"""The fields of a schema at every depth, with what each means and since when."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import orjson

from placement.api import versions
from placement.api.http.endpoints import Json
from placement.api.reference.microversions import at
from placement.api.versions import Microversion


class Member(NamedTuple):
    path: str  # as in allocations.{provider}.resources
    name: str
    schema: Json
    required: bool


def members(schema: Json, path: str = "") -> Iterator[Member]:
    """Yield every field of `schema`, at any depth and in every older form."""
    prefix = path and f"{path}."
    for name, inner in schema.get("properties", {}).items():
        yield Member(prefix + name, name, inner, name in schema.get("required", ()))
        yield from members(inner, prefix + name)
    if "items" in schema:
        yield from members(schema["items"], f"{path}[]")
    if "propertyNames" in schema:
        key = schema["propertyNames"].get("title", "key")
        yield from members(schema["additionalProperties"], f"{prefix}{{{key}}}")
    for form in (*schema.get("anyOf", ()), *schema.get("x-older", ())):
        yield from members(form, path)


def annotated(schema: Json, meanings: Mapping[str, str], first: Microversion) -> Json:
    """Return a copy in which each field has its meaning and first version, `first` or later."""
    appeared = {
        member.path: version
        for version in reversed(versions.HISTORY[first.position :])
        for member in members(at(schema, version))
    }
    # A round trip through JSON, since deepcopy would keep shared sub-schemas shared.
    copy: Json = orjson.loads(orjson.dumps(schema))
    for member in members(copy):
        version = appeared[member.path]
        member.schema["x-since"] = version.number
        if meaning := member.schema.get("description") or meanings.get(member.name):
            member.schema["description"] = with_since_note(meaning, version, first)
            for old in member.schema.get("x-older", ()):
                old.setdefault("description", meaning)
    return copy


def with_since_note(words: str, version: Microversion, first: Microversion) -> str:
    """Return `words`, followed by "Since 1.N." if `version` is later than `first`."""
    return f"{words} Since {version.number}." if version > first else words
