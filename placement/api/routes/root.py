"""Discovery of versions and extensions."""

import dataclasses
from collections import defaultdict

from placement.api import extensions, versions
from placement.api.http.call import Call
from placement.api.http.endpoints import READERS_AND_TENANTS, Reply, Routes

route = Routes()


@route("GET /", rule=None)
def show_versions(call: Call) -> Reply:
    """Show the range of microversions."""
    version = {
        "id": f"v{versions.FIRST.number}",
        "min_version": versions.FIRST.number,
        "max_version": versions.LATEST.number,
        "status": "CURRENT",
        "links": [{"rel": "self", "href": ""}],
    }
    return Reply({"versions": [version]})


@route(
    "GET /extensions",
    "placement:extensions:list",
    allow=READERS_AND_TENANTS,
    extension=extensions.DISCOVERY,
)
def list_extensions(call: Call) -> Reply:
    """List what this service adds to the Placement API."""
    added: dict[extensions.Extension, list[str]] = defaultdict(list)
    for endpoint in call.routes:
        request = f"{endpoint.method} {endpoint.path}"
        if endpoint.extension:
            added[endpoint.extension].append(request)
        for parameter in endpoint.query:
            if parameter.extension:
                added[parameter.extension].append(f"{request}?{parameter.name}")
    views = [dataclasses.asdict(each) | {"routes": routes} for each, routes in added.items()]
    return Reply({"extensions": views})
