"""The claims that end a move, and the columns in which a consumer's row records one."""

from dataclasses import replace
from typing import Any

from placement.model.changes import Claim, Origin
from placement.model.fleet.providers import Amounts
from placement.model.holdings.movers import Mover
from placement.model.holdings.moves import Move
from placement.model.requests.scheduling import Placement


def claim_at(mover: Mover, placement: Placement, request: str | None = None) -> Claim:
    """Return the claim of just one place. At another size, its first request has no repeat."""
    present = Placement.from_stored_form(mover.placement) if mover.placement else placement
    is_resized = request or present.totals != placement.totals
    digest, shape = (None, None) if is_resized else (mover.request_digest, mover.shape)
    return _claim(mover, placement.allocations, Origin(digest, placement, request, shape))


def beginning(mover: Mover, present: Placement, move: Move, attempt: str | None) -> Claim:
    """Return the claim of both places. The row keeps the `present` one until the move ends."""
    origin = Origin(mover.request_digest, present, None, mover.shape)
    return replace(_claim(mover, move.allocations, origin), move=move, attempt=attempt)


def finishing(mover: Mover) -> Claim:
    move = mover.under_way
    assert move
    return claim_at(mover, move.target, move.request)


def cancelling(mover: Mover) -> Claim:
    return claim_at(mover, Placement.from_stored_form(mover.placement or ""))


def columns(claim: Claim, row: Any, now: int) -> dict[str, Any]:
    """Return what a consumer's row has of moves, once it has this claim."""
    if claim.move:
        return {
            "move": claim.move.stored_form(),
            "moved_at": now,
            "move_attempt": claim.attempt,
        }
    ended = Move.from_stored_form(row.move) if row.move else None
    moved_at = None if ended and claim.allocations != ended.target.allocations else row.moved_at
    return {"move": None, "moved_at": moved_at, "move_attempt": row.move_attempt}


def _claim(mover: Mover, allocations: dict[str, Amounts], origin: Origin) -> Claim:
    who = mover.project_id, mover.user_id, mover.consumer_type
    return Claim(mover.uuid, allocations, *who, mover.generation, origin)
