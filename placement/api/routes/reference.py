"""The API reference. Its package is imported on first use, so other workers pay nothing for it."""

import flask

from placement.api.call import Call
from placement.api.endpoints import Reply, Routes

route = Routes()

_DOCUMENT = "/openapi.json"
_ONLY_STYLES = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}


@route(f"GET {_DOCUMENT}", rule=None)
def show_openapi(call: Call) -> Reply:
    """Show this reference as an OpenAPI document."""
    from placement.api.reference import document

    return Reply(document.openapi() | {"servers": [{"url": call.href("") or "/"}]})


@route("GET /docs", rule=None, media_type="text/html")
def show_docs(call: Call) -> flask.Response:
    """Show this reference as a page."""
    from placement.api.reference import page

    html = page.render(call.href(_DOCUMENT))
    return flask.Response(html, mimetype=call.endpoint.media_type, headers=_ONLY_STYLES)
