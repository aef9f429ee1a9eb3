"""The fleet page. It holds no data: the browser asks the API for that, with the user's token."""

import flask

from placement.api import ui
from placement.api.http.call import Call
from placement.api.http.endpoints import Routes

route = Routes()


@route("GET /ui", rule=None, media_type="text/html")
def show_ui(call: Call) -> flask.Response:
    """Show the fleet as a read-only page, which asks for a token."""
    page = ui.page()
    headers = {"Content-Security-Policy": page.content_security_policy, "Cache-Control": "no-cache"}
    return flask.Response(page.html, mimetype=call.endpoint.media_type, headers=headers)
