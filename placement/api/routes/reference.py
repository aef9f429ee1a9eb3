"""The API reference, as a document and as a page."""

import flask

from placement.api.http.call import Call
from placement.api.http.endpoints import Reply, Routes

route = Routes()

_ONLY_STYLES = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}


@route("GET /openapi.json", rule=None)
def show_openapi(call: Call) -> Reply:
    """Show this reference as an OpenAPI document."""
    return Reply(call.reference.openapi() | {"servers": [{"url": call.href("") or "/"}]})


@route("GET /docs", rule=None, media_type="text/html")
def show_docs(call: Call) -> flask.Response:
    """Show this reference as a page."""
    html = call.reference.page(call.request.root_url.removesuffix("/"))
    return flask.Response(html, mimetype=call.endpoint.media_type, headers=_ONLY_STYLES)
