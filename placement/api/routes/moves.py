"""Moving and resizing one consumer."""

from typing import Any

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import CLAIMERS_AND_TENANTS, NO_CONTENT, Reply, Routes
from placement.api.http.parameters import Parameter
from placement.api.routes import consumers, schedule
from placement.api.schemas.moves import FinishFields, MoveFields, ResizeFields
from placement.model.errors import Invalid, OutOfScope
from placement.model.identity import ANYONE
from placement.model.requests.parsing import groups_of
from placement.service.consumer_side.operations import move as moving
from placement.service.consumer_side.operations.resize import resize

route = Routes(allow=CLAIMERS_AND_TENANTS, extension=extensions.MOVES)

_ONE = "/consumers/{consumer_uuid}"
_MOVE, _RESIZE = "placement:consumers:move", "placement:consumers:resize"
_ATTEMPT = Parameter("attempt", "That of the call which began the move. Any other stays.", "try-1")


@route(f"POST {_ONE}/move", _MOVE, body=Nested(MoveFields), body_is_optional=True)
def begin_move(call: Call, consumer_uuid: str) -> Reply:
    """Claim a second place for a consumer, on another host."""
    body, owner = _body(call), call.owner()
    if "allocations" in body and owner != ANYONE:
        raise OutOfScope("A tenant cannot give allocations. Give hosts to choose from, or nothing.")
    if "allocations" in body and "hosts" in body:
        raise Invalid("hosts: it cannot go with allocations, which name the host already.")
    given = {uuid: each["resources"] for uuid, each in body.pop("allocations", {}).items()}
    asked = moving.MoveRequest(given, hosts=tuple(body.pop("hosts", ())), **body)
    (placement,) = call.commit(moving.move, consumer_uuid, asked, owner).placements
    return Reply({"placement": schedule.view(placement)})


@route(f"POST {_ONE}/move/finish", _MOVE, body=Nested(FinishFields), body_is_optional=True)
def finish_move(call: Call, consumer_uuid: str) -> Reply:
    """Free the place that a consumer has left."""
    call.commit(moving.finish, consumer_uuid, call.body().get("attempt"), call.owner())
    return consumers.show_consumer(call, consumer_uuid)


@route(f"DELETE {_ONE}/move", _MOVE, query=(_ATTEMPT,))
def cancel_move(call: Call, consumer_uuid: str) -> Reply:
    """Free the place that a consumer was moving to."""
    call.commit(moving.cancel, consumer_uuid, call.query().last("attempt"), call.owner())
    return NO_CONTENT


@route(f"POST {_ONE}/resize", _RESIZE, body=Nested(ResizeFields))
def resize_consumer(call: Call, consumer_uuid: str) -> Reply:
    """Give a consumer other groups, at once and on its own host."""
    body = _body(call)
    asked = consumer_uuid, body["groups"], body.get("generation"), call.owner()
    (placement,) = call.commit(resize, *asked).placements
    return Reply({"placement": schedule.view(placement)})


def _body(call: Call) -> Any:
    """Return the call's body, whose groups are within the limits of a schedule request's."""
    body = call.validated(schedule.sized_document(call))
    groups_of(body.get("groups", {}), call.settings.limits.max_group_terms)
    return body
