"""Holds: the room that is kept for a claim which has preempted others, until those have left.

A *victim* is a preemptible consumer that a hold counts on. A *waiter* is a consumer of the request,
which does not exist until its claim succeeds. Times are in milliseconds since 1970.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from placement.model.fleet.providers import Amounts

GRACE_MS = 60_000  # after its victims' last lease, in which a hold can still be claimed
NOTICE = "It has been preempted, since a claim that is not preemptible needs its room."


class Hold(NamedTuple):
    uuid: str
    ready_at: int  # when the last of its victims' leases runs out
    victims: Sequence[str]  # their uuids, also of those that have left
    charges: Mapping[str, Amounts]  # by project

    @property
    def lapses_at(self) -> int:
        return self.ready_at + GRACE_MS


class Waiter(NamedTuple):
    consumer: str
    project_id: str
    user_id: str
    request_digest: str
    host_id: int
    gang: str | None  # which it joins, and whose rules count it already


class NewHold(NamedTuple):
    hold: Hold
    waiters: Sequence[Waiter]
    allocations: Mapping[str, Amounts]  # of them all, by provider uuid


def idle_part(amount: int, awaited: int) -> int:
    """Return what a hold sets aside of an inventory, of which its victims still have `awaited`."""
    return max(0, amount - awaited)
