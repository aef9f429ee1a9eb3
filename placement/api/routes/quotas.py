"""Quotas."""

from typing import Any

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import NO_CONTENT, READERS_AND_TENANTS, Reply, Routes
from placement.api.schemas import bodies
from placement.api.schemas.extended import QuotaChanges, QuotaFields
from placement.api.schemas.fields import Text
from placement.model.errors import Invalid, OutOfScope
from placement.model.holdings.quotas import Quota
from placement.model.identity import Owner
from placement.service.consumer_side.ledger import quotas
from placement.service.reads.quotas import find, get

route = Routes(extension=extensions.QUOTAS)

_ONE = "/quotas/{project_id}"
_RULE = "placement:quotas"


@route("GET /quotas", f"{_RULE}:list", allow=READERS_AND_TENANTS)
def list_quotas(call: Call) -> Reply:
    """List the quotas, each with its project's use."""
    found = call.db.read_autocommit(find, _owner(call).project_id)
    return Reply({"quotas": [*map(_rendered, found)]})


@route(f"GET {_ONE}", f"{_RULE}:show", allow=READERS_AND_TENANTS)
def show_quota(call: Call, project_id: str) -> Reply:
    """Show a project's limits and what it may borrow, and how much of each it uses."""
    return Reply(_rendered(call.db.read_autocommit(get, _checked(call, project_id))))


@route(f"PUT {_ONE}", f"{_RULE}:update", body=Nested(QuotaFields))
def replace_quota(call: Call, project_id: str) -> Reply:
    """Replace a project's limits and what it may borrow. A class with neither is not limited."""
    project_id = _checked(call, project_id)
    return Reply(_rendered(call.write(quotas.replace, project_id, *_bounds(call))))


@route(f"PATCH {_ONE}", f"{_RULE}:update", body=Nested(QuotaChanges))
def update_quota(call: Call, project_id: str) -> Reply:
    """Change some of a project's limits or borrows, and keep the others. Null removes one."""
    project_id = _checked(call, project_id)
    return Reply(_rendered(call.write(quotas.update, project_id, *_bounds(call))))


@route(f"DELETE {_ONE}", f"{_RULE}:delete")
def delete_quota(call: Call, project_id: str) -> Reply:
    """Remove all of a project's limits and borrows."""
    call.write(quotas.delete, _checked(call, project_id))
    return NO_CONTENT


def _bounds(call: Call) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the body's `limits` and `borrow`, or raise Invalid if it has neither."""
    if not (body := call.body()):
        raise Invalid("limits: it is required, unless there is a borrow.")
    return body.get("limits", {}), body.get("borrow", {})


def _rendered(quota: Quota) -> dict[str, Any]:
    keys = "project_id", "limits", "used", "borrow", "borrowed"
    return {key: getattr(quota, key) for key in keys}


def _owner(call: Call) -> Owner:
    if (owner := call.owner()).user_id is not None:
        raise OutOfScope("The policy admits this caller only for its user, and a quota has none.")
    return owner


def _checked(call: Call, project_id: str) -> str:
    _owner(call).require(bodies.check(Text(), project_id, "project_id"))
    return project_id
