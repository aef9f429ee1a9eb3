"""Walking every route."""

import re

from placement.api import routes
from tests.support.calls.api import uuid_of

OPEN = {"/", "/healthcheck", "/openapi.json", "/docs", "/ui"}
GUARDED = [endpoint for endpoint in routes.ALL if endpoint.path not in OPEN]


def send(api, endpoint, **credentials):
    path = re.sub(r"{\w+}", uuid_of("anything"), endpoint.path)
    body = {} if endpoint.body else None
    return api.request(endpoint.method, path, body, version=endpoint.since.number, **credentials)
