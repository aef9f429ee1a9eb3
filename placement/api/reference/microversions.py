"""The marks that let one document describe every microversion, and how to read them.

`x-since` and `x-until` bound the versions that have a thing; the second is the first without it.
`x-older` lists what stood in its place before, oldest first, each with an `x-until`.
"""

from typing import Any

from placement.api import versions
from placement.api.http.endpoints import Json
from placement.api.versions import Microversion

BY_NUMBER = {version.number: version for version in versions.HISTORY}


def since(version: Microversion, thing: Json) -> Json:
    return thing | {"x-since": version.number}


def until(version: Microversion, thing: Json) -> Json:
    return thing | {"x-until": version.number}


def changed(version: Microversion, *, old: Json, new: Json) -> Json:
    """Return `new`, marked as having replaced `old` at `version`."""
    return new | {"x-older": [*new.get("x-older", []), until(version, old)]}


def before(version: Microversion) -> Microversion:
    """Return the microversion just before `version`."""
    return versions.HISTORY[version.position - 1]


def at(node: Any, version: Microversion) -> Any:
    """Return a copy of the document, or of any part of it, with exactly what `version` has."""
    if isinstance(node, list):
        return [at(item, version) for item in node if _exists(item, version)]
    if not isinstance(node, dict):
        return node
    form = next((old for old in node.get("x-older", []) if _exists(old, version)), node)
    exact = {
        key: at(value, version)
        for key, value in form.items()
        if key != "x-older" and _exists(value, version)
    }
    if "properties" in exact and isinstance(exact.get("required"), list):
        exact["required"] = [name for name in exact["required"] if name in exact["properties"]]
    return exact


def _exists(node: Any, version: Microversion) -> bool:
    """Return whether `version` has this node, in its present form or an older one."""
    if not isinstance(node, dict):
        return True
    if "x-until" in node and version >= BY_NUMBER[node["x-until"]]:
        return False
    begun = "x-since" not in node or version >= BY_NUMBER[node["x-since"]]
    return begun or any(_exists(old, version) for old in node.get("x-older", []))
