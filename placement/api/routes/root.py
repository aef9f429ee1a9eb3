"""Version discovery."""

from placement.api import versions
from placement.api.call import Call
from placement.api.endpoints import Reply, Routes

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
