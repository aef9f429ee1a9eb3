"""POST /plans, which lists the moves that reach a goal: its handler and view."""

from marshmallow.fields import Nested

from placement.api import extensions
from placement.api.http.call import Call
from placement.api.http.endpoints import CLAIMERS, Json, Reply, Routes
from placement.api.routes import schedule
from placement.api.schemas.moves import PlanFields
from placement.model.errors import Invalid, LimitExceeded, OutOfScope
from placement.model.holdings.claims import UNKNOWN_TYPE
from placement.model.identity import ANYONE
from placement.model.plans import USUAL_MOVES, Fixed, MovePlan, PlannedMove, Stuck
from placement.model.requests.parsing import parse
from placement.model.search.trees import ProviderNode
from placement.service.consumer_side.search.plans import planning
from placement.service.reads import host_names

route = Routes()


@route(
    "POST /plans",
    "placement:plans",
    allow=CLAIMERS,
    extension=extensions.MOVES,
    body=Nested(PlanFields),
)
def plan_moves(call: Call) -> Reply:
    """List the moves that make room for a request, or that empty some hosts. It only reads."""
    if call.owner() != ANYONE:
        raise OutOfScope("A plan moves the consumers of any project, so no tenant may ask for one.")
    body = call.validated(schedule.sized_document(call, "room_for"))
    if ("room_for" in body) == ("empty" in body):
        raise Invalid("room_for, empty: a plan has one goal. Give exactly one of the two.")
    fixed = Fixed(**{key: frozenset(each) for key, each in body.get("fixed", {}).items()})
    plan = _room_for if "room_for" in body else _empty
    found = plan(call, body, body.get("max_moves", USUAL_MOVES), fixed)
    answer: Json = {
        "achieved": found.achieved,
        "moves": [*map(_move, found.moves)],
        "stopped_by": found.stopped_by,
    }
    if not found.counts:
        return Reply(answer | {"stuck": [*map(_stuck, found.stuck)]})
    before, after = found.counts
    return Reply(answer | schedule.count_view(after) | {"how_many_before": before.at_least})


def _room_for(call: Call, body: Json, max_moves: int, fixed: Fixed) -> MovePlan:
    request = parse(body["room_for"], call.settings.limits.max_group_terms)
    call.db.read_autocommit(host_names.require, request.hosts, "room_for.hosts")
    return call.search(planning.room_for, request, body.get("copies", 1), max_moves, fixed)


def _empty(call: Call, body: Json, max_moves: int, fixed: Fixed) -> MovePlan:
    goal, limit = body["empty"], call.settings.limits.max_hosts
    if "copies" in body:
        raise Invalid("copies: it goes with room_for, and not with empty.")
    if len(goal) != 1:
        raise Invalid("empty: give either hosts or domain.")
    if len(hosts := frozenset(goal.get("hosts", ()))) > limit:
        raise LimitExceeded("empty.hosts: too many", "max_hosts", limit)
    return call.search(planning.empty, hosts, goal.get("domain"), max_moves, fixed)


def _move(move: PlannedMove) -> Json:
    mover = move.mover
    return {
        "consumer": mover.uuid,
        "generation": mover.generation,
        "name": mover.name,
        "project_id": mover.project_id,
        "consumer_type": mover.consumer_type or UNKNOWN_TYPE,
        "resources": dict(mover.totals),
        "from": _host(move.source),
        "to": _host(move.target),
        "allocations": {uuid: {"resources": each} for uuid, each in move.allocations.items()},
        "gain": move.gain,
    }


def _stuck(stuck: Stuck) -> Json:
    who = {"consumer": stuck.mover.uuid, "name": stuck.mover.name}
    return who | {"host": _host(stuck.host), "reason": stuck.reason, "certain": stuck.is_certain}


def _host(root: ProviderNode) -> Json:
    return {"uuid": root.uuid, "name": root.name}
