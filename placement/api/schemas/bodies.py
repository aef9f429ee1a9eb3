"""Validation of a request body against the schema of its microversion."""

import codecs
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import orjson
from marshmallow import ValidationError, fields

from placement.api.schemas import legacy
from placement.api.schemas.fields import ListOf, MapOf, with_inner
from placement.api.versions import Microversion
from placement.model.errors import Invalid, Problem

_MAX_PROBLEMS = 5


def parse(raw: bytes) -> Any:
    try:
        return orjson.loads(raw.removeprefix(codecs.BOM_UTF8))
    except orjson.JSONDecodeError as error:
        raise Invalid(f"Malformed JSON: {error}.") from None


def load(document: Any, newest: fields.Field[Any], version: Microversion) -> Any:
    """Return a parsed body, validated for `version` and converted to the newest microversion."""
    field, older = field_at(newest, version)
    loaded = check(field, document)
    return older.convert(loaded) if older else loaded


def check(field: fields.Field[Any], value: Any, path: str = "") -> Any:
    """Return `value` as `field` loads it, or raise Invalid with its first few problems."""
    try:
        return field.deserialize(value)
    except ValidationError as error:
        problems = itertools.islice(_problems(error.messages, path), _MAX_PROBLEMS)
        raise Invalid().with_problems(problems) from None


@functools.cache
def field_at(
    newest: fields.Field[Any], version: Microversion
) -> tuple[fields.Field[Any], legacy.LegacyBody | None]:
    """Return the field that validates a body at `version`, and its legacy entry, if any."""
    schema = newest.nested if isinstance(newest, fields.Nested) else None
    older = [each for each in legacy.BODIES if each.newest is schema and version < each.until]
    oldest = min(older, key=lambda each: each.until, default=None)
    return _without_later_fields(oldest.body if oldest else newest, version), oldest


def _without_later_fields(field: fields.Field[Any], version: Microversion) -> fields.Field[Any]:
    """Return a copy of `field` without the members, at any depth, that `version` lacks."""
    if isinstance(field, ListOf | MapOf):
        return with_inner(field, _without_later_fields(field.inner, version))
    if not isinstance(field, fields.Nested):
        return field
    kept = {
        name: _without_later_fields(member, version)
        for name, member in field.schema.declared_fields.items()
        if version >= member.metadata.get("since", version)
    }
    kind = type(field.schema)
    schema = kind.from_dict(kept, name=kind.__name__)(only=list(kept))
    return fields.Nested(
        schema, required=field.required, allow_none=field.allow_none, metadata=field.metadata
    )


def _problems(messages: Any, path: str) -> Iterator[Problem]:
    """Yield marshmallow's nested messages flat, each with its dotted path."""
    if isinstance(messages, dict):
        for key, inner in messages.items():
            step = "" if key == "_schema" else str(key)[:80]
            yield from _problems(inner, ".".join(filter(None, (path, step))))
    else:
        yield from (Problem(path=path or "body", detail=message) for message in messages)
