"""One route as an OpenAPI operation."""

import re
from collections import defaultdict
from collections.abc import Iterator

from placement.api import errors, versions
from placement.api.extensions import Extension
from placement.api.http.endpoints import Endpoint, Json
from placement.api.http.keys import REQUEST_ID_HEADER
from placement.api.http.parameters import Parameter
from placement.api.reference import answers, common
from placement.api.reference.descriptions import Answer, Description
from placement.api.reference.json_schema import example_of
from placement.api.reference.members import annotated, with_since_note
from placement.api.reference.microversions import at, since, until
from placement.api.reference.request_bodies import body_schema

JSON = "application/json"
_SUFFIXES = (
    f"From {versions.NUMBERED_GROUPS.number} the key takes a number as a group's suffix, and from "
    f"{versions.NAMED_GROUPS.number} up to 64 letters, digits, dashes or underscores."
)


def _component(section: str, name: object) -> Json:
    return {"$ref": f"#/components/{section}/{name}"}


def operation(endpoint: Endpoint, described: Description, tag: str) -> Json:
    responses = _failures(endpoint, described)
    responses |= {each.status: _answer(each, endpoint, described) for each in described.answers}
    built: Json = {
        "operationId": endpoint.handler.__name__,
        "tags": [tag],
        "summary": endpoint.summary,
        "description": f"{described.notes}\n\n{_version_and_policy_note(endpoint)}".strip(),
        "parameters": [
            *_placeholders(endpoint, described),
            *(_query_parameter(each, endpoint) for each in endpoint.query),
            _component("parameters", versions.HEADER),
        ],
        "responses": {str(status): responses[status] for status in sorted(responses)},
    }
    if endpoint.rule:
        built["x-policy"] = {"rule": endpoint.rule, "default": endpoint.allow}
    else:
        built["security"] = []
    if endpoint.body:
        schema = body_schema(endpoint.body, described.older_examples)
        content = {
            "schema": annotated(schema, described.meanings, endpoint.since),
            "example": described.example,
        }
        built["requestBody"] = {"required": True, "content": {JSON: content}}
    return since(endpoint.since, built | _extension_mark(endpoint.extension))


def failure(causes: list[tuple[str, str]]) -> Json:
    """Return an error response that lists `causes`, each a pair of code and description."""
    code = {"enum": sorted({code for code, _ in causes})}
    narrowed = {"properties": {"errors": {"items": {"properties": {"code": code}}}}}
    lines = (f"{words} (`{code}`)" if code != errors.UNDEFINED else words for code, words in causes)
    return {
        "description": "\n\n".join(lines),
        "headers": {REQUEST_ID_HEADER: _component("headers", REQUEST_ID_HEADER)},
        "content": {
            JSON: {"schema": _component("schemas", "Errors") | narrowed},
            "text/html": {},
            "text/plain": {},
        },
    }


def _version_and_policy_note(endpoint: Endpoint) -> str:
    policy = f"Policy rule `{endpoint.rule}`, by default `{endpoint.allow}`."
    origin = f"Since {endpoint.since.number}."
    if endpoint.extension:
        origin = (
            f"{_extension_note(endpoint.extension)} Any microversion is answered as the newest."
        )
    return f"{origin} {policy if endpoint.rule else 'Needs no token.'}"


def _extension_note(extension: Extension) -> str:
    return f"Extension `{extension.name}`."


def _extension_mark(extension: Extension | None) -> Json:
    return {"x-extension": extension.name} if extension else {}


def _placeholders(endpoint: Endpoint, described: Description) -> Iterator[Json]:
    """Yield a parameter object for each {placeholder} in the path."""
    for name in re.findall(r"{(\w+)}", endpoint.path):
        parameter = {
            "name": name,
            "in": "path",
            "required": True,
            "description": described.meanings.get(name, ""),
            "schema": {"type": "string"} | ({"format": "uuid"} if name.endswith("uuid") else {}),
        }
        yield since(endpoint.since, parameter)


def _query_parameter(parameter: Parameter, endpoint: Endpoint) -> Json:
    first = max(parameter.since, endpoint.since)
    words = with_since_note(parameter.description, first, endpoint.since)
    if parameter.extension:
        words += f" {_extension_note(parameter.extension)}"
    built = {
        "name": parameter.name,
        "in": "query",
        "required": parameter.required,
        "description": f"{words} {_SUFFIXES}" if parameter.suffixed else words,
        "schema": {"type": "string"},
        "example": parameter.example,
    }
    return since(first, built | _extension_mark(parameter.extension))


def _answer(answer: Answer, endpoint: Endpoint, described: Description) -> Json:
    first = max(answer.since, endpoint.since)
    always = [REQUEST_ID_HEADER, versions.HEADER, *(["Location"] if answer.location else [])]
    headers = {name: _component("headers", name) for name in always}
    if answer.cache_headers or (answer.body and endpoint.media_type == JSON):
        for name in ("Last-Modified", "Cache-Control"):
            # Written out, since a $ref cannot carry x-since.
            headers[name] = since(versions.CACHE_HEADERS, common.HEADERS[name])
    words = with_since_note(answer.description, first, endpoint.since)
    built: Json = {"description": words, "headers": headers}
    if answer.body:
        schema = annotated(answer.body, described.meanings, first)
        recorded = answers.newest_answer(endpoint.handler.__name__, answer.status)
        # A new route has no recorded answer yet, and recording one needs this document.
        example = recorded or example_of(at(schema, versions.LATEST))
        built["content"] = {endpoint.media_type: {"schema": schema, "example": example}}
    if answer.until:
        words += f" Before {answer.until.number}."
        built = until(answer.until, built | {"description": words})
    return since(first, built)


def _failures(endpoint: Endpoint, described: Description) -> dict[int, Json]:
    """Return the error responses by status: the shared ones, and the route's own causes."""
    shared = {status: _component("responses", status) for status in common.failures_of(endpoint)}
    causes: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for kind, words in described.errors.items():
        status, code = next(errors.STATUSES[k] for k in kind.__mro__ if k in errors.STATUSES)
        causes[status].append((code, words))
    for status in causes.keys() & shared.keys():
        causes[status] += common.FAILURES[status]
    return shared | {status: failure(each) for status, each in causes.items()}
