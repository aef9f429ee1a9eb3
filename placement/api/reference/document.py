"""The whole OpenAPI document, and the version history."""

import functools
import itertools
from collections import defaultdict

from placement.api import routes, versions
from placement.api.http.endpoints import Json
from placement.api.reference import areas, common
from placement.api.reference.microversions import BY_NUMBER, changed
from placement.api.reference.operations import failure, operation


@functools.cache
def openapi() -> Json:
    """Return the OpenAPI document. It is cached, so callers must not change it."""
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Fleet Placement API",
            "version": versions.LATEST.number,
            "description": common.INTRODUCTION,
        },
        "servers": [{"url": "/"}],
        "security": [{"token": []}],
        "tags": [{"name": area.title, "description": area.introduction} for area in areas.ALL],
        "paths": _paths(),
        "components": {
            "schemas": {"Errors": common.ERRORS},
            "responses": {
                str(status): failure(causes) for status, causes in common.FAILURES.items()
            },
            "parameters": {versions.HEADER: common.VERSION_PARAMETER},
            "headers": common.HEADERS,
            "securitySchemes": {"token": common.TOKEN},
        },
        "x-versions": [
            {"version": version.number, "summary": version.summary} for version in versions.HISTORY
        ],
    }


def history() -> str:
    """Return the table of microversions, as Markdown."""
    rows = "".join(f"| {version.number} | {version.summary} |\n" for version in versions.HISTORY)
    return (
        "<!-- Written by `make api-ref` from placement/api/versions.py. -->\n"
        "# Microversions\n\n"
        f"A request chooses one with `{versions.HEADER}: {versions.SERVICE_TYPE} "
        f"{versions.LATEST.number}`, and gets {versions.FIRST.number} without\n"
        "that header. Each version includes the changes before it.\n\n"
        f"| Version | Change |\n| --- | --- |\n{rows}"
    )


def _paths() -> Json:
    forms: dict[tuple[str, str], list[Json]] = defaultdict(list)
    for area in areas.ALL:
        for handler, described in area.routes.items():
            for endpoint in (each for each in routes.ALL if each.handler is handler):
                built = operation(endpoint, described, area.title)
                forms[endpoint.path, endpoint.method.lower()].append(built)
    paths: Json = {}
    for (path, method), found in forms.items():
        paths.setdefault(path, {})[method] = _with_older_forms(found)
    return paths


def _with_older_forms(forms: list[Json]) -> Json:
    """Return the newest of a route's operations, with the others under `x-older`.

    OpenAPI has room for only one operation for each method and path.
    """
    forms = sorted(forms, key=lambda form: BY_NUMBER[form["x-since"]])
    newest = forms[-1]
    for old, successor in itertools.pairwise(forms):
        newest = changed(BY_NUMBER[successor["x-since"]], old=old, new=newest)
    return newest
