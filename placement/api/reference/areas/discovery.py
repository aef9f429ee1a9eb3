"""The routes that describe the service."""

from placement.api import extensions, versions
from placement.api.reference.descriptions import Answer, Area
from placement.api.reference.json_schema import array, choice, record, text
from placement.api.routes import reference, root, ui

area = Area(
    "Discovery",
    "What the service offers. These routes show nothing of the fleet.",
    meanings={
        "versions": "The one major version.",
        "id": "The major version's name.",
        "min_version": "The oldest microversion.",
        "max_version": "The newest microversion.",
        "status": "The major version is the one to use.",
        "href": "Empty, which means this address.",
    },
)

_VERSION = record(
    id=choice(f"v{versions.FIRST.number}"),
    min_version=choice(versions.FIRST.number),
    max_version=choice(versions.LATEST.number),
    status=choice("CURRENT"),
    links=array(record(rel=choice("self"), href=text(""))),
)

area.describe(root.show_versions, Answer(200, "The versions.", record(versions=array(_VERSION))))
_EXTENSION = record(
    name=text(extensions.STATUS.name),
    description=text(extensions.STATUS.description),
    routes=array(text("PUT /resource_providers/{uuid}/status")),
)
area.describe(
    root.list_extensions,
    Answer(200, "The extensions.", record(extensions=array(_EXTENSION))),
    meanings={
        "extensions": "All that the service adds.",
        "name": "The extension's name.",
        "description": "What it is for.",
        "routes": "The method and path of each route that it adds. A key that it adds to a route's "
        "query follows a `?`.",
    },
)
area.describe(
    reference.show_openapi,
    Answer(200, "An OpenAPI 3.1 document.", {"type": "object", "examples": [{"openapi": "3.1.0"}]}),
)
area.describe(reference.show_docs, Answer(200, "An HTML page.", text("<!doctype html>")))
area.describe(ui.show_ui, Answer(200, "An HTML page.", text("<!doctype html>")))
