"""Writing allocations as a client gives them, releasing them, and renewing their lease."""

from collections.abc import Sequence

from placement.model.changes import ChangeSet, Claim
from placement.model.errors import NotFound
from placement.model.identity import Owner
from placement.service.consumer_side.ledger import locking
from placement.service.consumer_side.placing.attempt import Attempt
from placement.service.reads import holds


def allocate(fleet: Attempt, claims: Sequence[Claim]) -> ChangeSet:
    return ChangeSet(claims=claims)


def release(fleet: Attempt, uuid: str, owner: Owner) -> ChangeSet:
    """Return the release of all that a consumer of this `owner` holds, whatever its generation.

    For one that is still waiting, it returns the cancellation of its hold.
    """
    if locking.is_owned(fleet.writer, uuid, owner):
        return ChangeSet(releases=[uuid])
    if found := holds.of_waiter(fleet.writer, uuid, owner):
        return ChangeSet(cancelled_holds=[found])
    raise NotFound(f"Consumer {uuid} has no allocations.")


def renew(fleet: Attempt, uuid: str, ttl: int | None, owner: Owner) -> ChangeSet:
    """Return the change that lets a lease run for `ttl` seconds, or for as long as it last did."""
    if not locking.is_owned(fleet.writer, uuid, owner):
        raise NotFound(f"Consumer {uuid} has no allocations. If it had a lease, that has run out.")
    if ttl and locking.consumers(fleet.writer, [uuid])[uuid].preemptible:
        fleet.settings.limits.check_preemptible(ttl)
    return ChangeSet(renewals={uuid: ttl})
