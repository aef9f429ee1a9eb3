"""Plans, and moving and resizing a consumer."""

from placement.api.reference.areas import scheduling
from placement.api.reference.descriptions import OVER_QUOTA, Answer, Area
from placement.api.reference.json_schema import (
    CONSUMER_UUID,
    GENERATION,
    RESOURCES,
    array,
    choice,
    count,
    flag,
    nullable,
    optional,
    record,
    text,
)
from placement.api.routes import moves, plans
from placement.model.errors import Conflict, NoRoom, NotFound, StaleConsumer
from placement.model.holdings.moves import Immovable, Moving, NotMoving, Unsuitable
from placement.model.plans import MOST_MOVES, USUAL_MOVES, StoppedBy
from placement.model.requests.explanations import NoFit

area = Area(
    "Moves",
    "A *move* takes a consumer to another host in two steps. It first claims a second place, and "
    "then frees the old one, once the caller has moved the workload. In between, the consumer "
    "holds both. A *plan* lists the moves that make room for a request, or that empty some hosts.",
    meanings={
        **scheduling.area.meanings,
        "placement": "The consumer's new place.",
        "generation": "The consumer's generation, which must still be this one.",
    },
)

_PLACED = record(placement=record(**scheduling.PLACEMENT))
_OF_ANOTHER: dict[type[Exception], str] = {Moving: "Another `attempt` has begun the move."}
_REFUSALS = {
    Moving: "The consumer is moving already.",
    Immovable: "The consumer cannot move. The detail says why.",
    StaleConsumer: "The consumer has changed since `generation`.",
    Unsuitable: "The allocations break the consumer's request or its gang's rules, or the groups "
    "do not suit a sharing provider on which an amount stays.",
    NoFit: "There is no room for it.",
    NoRoom: "What it would take is taken, or out of service.",
    **OVER_QUOTA,
}

_WHO = {"consumer": CONSUMER_UUID, "name": nullable(text("job-4711"))}
_MOVE = record(
    **_WHO,
    generation=GENERATION,
    project_id=text("research"),
    consumer_type=text("INSTANCE"),
    resources=RESOURCES,
    **{"from": scheduling.HOST},
    to=scheduling.HOST,
    allocations=scheduling.ALLOCATIONS,
    gain={"type": "integer", "examples": [1]},
)
_STUCK = record(
    **_WHO, host=scheduling.HOST, reason=text("It is fixed for this plan."), certain=flag(True)
)

area.describe(
    plans.plan_moves,
    Answer(
        200,
        "The plan. It holds nothing, so a later claim can make it stale.",
        record(
            achieved=flag(True),
            moves=array(_MOVE),
            stopped_by=nullable(choice(*map(str, StoppedBy))) | {"examples": [None]},
            **scheduling.COUNT,
            how_many_before=optional(count(0)),
            stuck=optional(array(_STUCK)),
        ),
    ),
    meanings={
        "room_for": "One goal: a schedule request without `consumers`, of which `copies` must fit.",
        "copies": "1 unless given. If so many cannot fit, the plan gets as near as it can.",
        "empty": "The other goal: `hosts` or a `domain`, on which no consumer is to stay.",
        "hosts": "The names of roots.",
        "max_moves": f"The most moves: {USUAL_MOVES} unless given, and up to {MOST_MOVES:,}.",
        "fixed": "The consumers that the plan may not move.",
        "consumers": "Their uuids.",
        "projects": "Their projects.",
        "consumer_types": "Their types, or `unknown`.",
        "achieved": "Whether the moves reach the goal.",
        "moves": "In order. Each fits while its consumer still holds the old place.",
        "stopped_by": "What ended the search short of the goal, or null if it found nothing more.",
        "how_many": "With `room_for`: the copies that fit after the moves.",
        "how_many_before": "With `room_for`: the copies that fit now.",
        "stuck": "With `empty`: the consumers that stay.",
        "certain": "Whether the reason shows that no plan could empty the hosts.",
        "consumer": "The consumer's uuid.",
        "generation": "The consumer's generation.",
        "from": "The host that it leaves.",
        "to": "The host that it goes to.",
        "allocations": "Its whole new place.",
        "gain": "The further copies that fit after this move or, with `empty`, 1 if it leaves the "
        "hosts. A move that only makes way gains 0.",
    },
    errors={
        NotFound: "`room_for` names a gang that has no member.",
        Conflict: "That gang's members no longer lie together as its rules ask.",
    },
    example={"empty": {"hosts": ["compute-1"]}},
)
area.describe(
    moves.begin_move,
    Answer(200, "The second place. The same body gets it again while the move lasts.", _PLACED),
    notes="The consumer moves within its `request` and its gang's rules or, without a request, "
    "like for like. A quota counts the larger place once, but both places of a tenant's move.",
    meanings={
        "allocations": "In a request: the whole new place, as a plan gives it. Not for tenants.",
        "hosts": "In place of `allocations`: the names of the only hosts to choose from.",
        "groups": "A new size, in place of the groups of its request.",
        "attempt": "The caller's own word for this call. With it, another caller's call for the "
        "same move is refused, and is not taken for a repeat.",
    },
    errors={
        **_REFUSALS,
        NotMoving: "The move with this `attempt` has ended already.",
    },
    example={"hosts": ["compute-1", "compute-2", "compute-3"], "attempt": "try-1"},
)
area.describe(
    moves.finish_move,
    Answer(
        200, "The consumer in its new place, also if it has moved already.", scheduling.CONSUMER
    ),
    meanings={"attempt": "That of the call which began the move. Any other move is not finished."},
    errors={NotMoving: "No such move has begun, or it was cancelled.", **_OF_ANOTHER},
    example={"attempt": "try-1"},
)
area.describe(moves.cancel_move, Answer(204, "The consumer is not moving."), errors=_OF_ANOTHER)
area.describe(
    moves.resize_consumer,
    Answer(200, "Its place at the new size.", _PLACED),
    notes="Its own claim counts as free, and it keeps the devices and CPU ids that it can.",
    meanings={"groups": "The new size, in place of the groups of its request."},
    errors=_REFUSALS,
    example={"groups": {"app": {"resources": {"PCPU": 6}}}},
)
