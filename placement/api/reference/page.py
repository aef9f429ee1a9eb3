"""The OpenAPI document as one HTML page, which needs no script and no other file."""

import functools
import shlex
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

import jinja2
import orjson
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from placement.api import versions
from placement.api.http.endpoints import Json
from placement.api.reference import answers, curl, document, sample_fleet
from placement.api.reference.examples import all_examples
from placement.api.reference.members import Member, members
from placement.api.reference.microversions import BY_NUMBER, at, before

_MARKDOWN = MarkdownIt("js-default")  # this preset escapes HTML
_URL_SLOT = Markup("<url-of-the-service>")  # no escaped text can hold it


class Form(NamedTuple):
    """A body as some range of versions has it."""

    until: str | None
    schema: Json
    members: list[Member]


def render(service_url: str) -> str:
    """Return the page of the service at this URL, with the dates of its examples moved to today.

    The URL is filled in last: it comes from the caller's headers, and must not cost a rendering.
    """
    html = render_shifted(urlsplit(service_url).path, sample_fleet.days_to_today())
    return html.replace(_URL_SLOT, escape(shlex.quote(service_url)))


@functools.lru_cache(maxsize=4)
def render_shifted(prefix: str, days: int) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": lambda text: Markup(_MARKDOWN.render(text)),
        "pretty": curl.pretty,
        "command": lambda example: curl.command(example, days),
        "answer": lambda example: sample_fleet.shifted(answers.answer_to(example), days),
        "kind": _type_in_words,
        "forms": _forms,
    }
    api = document.openapi()
    return environment.get_template("page.html").render(
        api=api,
        operations=list(_operations(api)),
        examples=all_examples(),
        newest=versions.LATEST,
        prefix=prefix,
        service_url=_URL_SLOT,
    )


def _operations(api: Json) -> Iterator[Json]:
    for path, methods in api["paths"].items():
        for method, newest in methods.items():
            for form in (newest, *reversed(newest.get("x-older", []))):
                yield form | {"method": method.upper(), "path": path, "area": form["tags"][0]}


def _forms(content: Json) -> Iterator[Form]:
    """Yield a body's form at the newest microversion, and then each older one."""
    schema = content["schema"]
    parts = (schema, *(member.schema for member in members(schema)))
    ends = {BY_NUMBER[old["x-until"]] for part in parts for old in part.get("x-older", [])}
    for end in (None, *sorted(ends, reverse=True)):
        exact = at(schema, before(end) if end else versions.LATEST)
        rows: dict[str, Member] = {}
        for member in members(exact):
            rows.setdefault(member.path, member)  # alternatives may share a field
        yield Form(end.number if end else None, exact, list(rows.values()))


def _type_in_words(schema: Json) -> str:
    """Return a schema's type and bounds in a few words."""
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(map(_type_in_words, schema["anyOf"])))
    if "enum" in schema:
        return " or ".join(orjson.dumps(value).decode() for value in schema["enum"])
    if isinstance(schema["type"], list):
        return " or ".join(_type_in_words(schema | {"type": each}) for each in schema["type"])
    match schema:
        case {"type": "array", "items": item}:
            return f"list of {_type_in_words(item)}"
        case {"type": "object", "propertyNames": key, "additionalProperties": value}:
            return f"map from {key.get('title', 'key')} to {_type_in_words(value)}"
        case {"type": "string", "format": name}:
            return str(name)
        case {"type": "string", "maxLength": most}:
            return f"string of {schema.get('minLength', 0)} to {most} characters"
        case {"type": "integer" | "number", "minimum": least, "maximum": most}:
            return f"{schema['type']}, {least} to {most}"
    return str(schema["type"])
