"""Plans, and moving and resizing a consumer."""

from placement.api.reference.areas import scheduling
from placement.api.reference.descriptions import OVER_QUOTA, Answer, Area
from placement.api.reference.json_schema import record
from placement.api.routes import moves
from placement.model.errors import NoRoom, StaleConsumer
from placement.model.holdings.moves import Immovable, Moving, NotMoving, Unsuitable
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
_REFUSALS = {
    Moving: "The consumer is moving already.",
    Immovable: "The consumer cannot move. The detail says why.",
    StaleConsumer: "The consumer has changed since `generation`.",
    NoFit: "There is no room for it.",
    **OVER_QUOTA,
}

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
        Unsuitable: "The allocations break the consumer's request or its gang's rules.",
        NoRoom: "The allocations are taken, or out of service.",
    },
    example={"hosts": ["compute-1", "compute-2", "compute-3"]},
)
area.describe(
    moves.finish_move,
    Answer(
        200, "The consumer in its new place, also if it has moved already.", scheduling.CONSUMER
    ),
    errors={NotMoving: "No move has begun, or it was cancelled."},
)
area.describe(moves.cancel_move, Answer(204, "The consumer is not moving."))
area.describe(
    moves.resize_consumer,
    Answer(200, "Its place at the new size.", _PLACED),
    notes="Its own claim counts as free, and it keeps the devices and CPU ids that it can.",
    meanings={"groups": "The new size, in place of the groups of its request."},
    errors=_REFUSALS,
    example={"groups": {"app": {"resources": {"PCPU": 6}}}},
)
