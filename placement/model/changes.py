"""A proposed change to what consumers hold and reservations book, and the result of committing it.

docs/architecture.md shows how a use case returns one, and the driver commits it.
"""

import enum
from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from placement.model.errors import ConcurrentUpdate, listed
from placement.model.fleet.providers import Amounts, totals_of
from placement.model.holdings.history import EndedBy
from placement.model.holdings.holds import Hold, NewHold
from placement.model.holdings.moves import Move
from placement.model.holdings.reservations import CopyKey, Reservation
from placement.model.requests.scheduling import GangRules, Placement
from placement.model.search.trees import Tree


class Unchecked(enum.Enum):
    """Stands in place of a generation, to write whatever the present generation is."""

    GENERATION = enum.auto()


class Rules(enum.Enum):
    """Which rules bind the claims of a change set. Capacity always does."""

    ALL = enum.auto()  # also bookings, quotas, unit rules and `full_cores_only`
    BUT_FULL_CORES = enum.auto()  # for pods, whose kubelet has its own rule for whole cores
    CAPACITY = enum.auto()  # for facts, such as what a kubelet has done already


class GangRequest(NamedTuple):
    """The request of one call that founds or joins a gang. It is stored once for its consumers."""

    uuid: str  # the gang's own, for the call that founds it
    gang: str
    rules: GangRules
    fields: str  # as JSON


class Origin(NamedTuple):
    """How the service has placed a consumer. The consumer keeps it."""

    request_digest: str | None  # by which a repeat of the request is known
    placement: Placement
    # Its fields as JSON. With None a new consumer has no request, and any other keeps its own.
    request: str | GangRequest | None
    shape: str | None = None  # as `RequestShape.stored_form` gives it
    # Only a consumer's first claim sets these.
    ttl: int | None = None
    name: str | None = None
    movable: bool | None = None
    preemptible: bool = False


@dataclass(frozen=True, slots=True)
class Claim:
    """Everything that one consumer is to hold. With no allocations, it releases all it has."""

    consumer_uuid: str
    allocations: dict[str, Amounts]  # by provider uuid
    project_id: str
    user_id: str
    consumer_type: str | None = None  # None keeps the present type
    generation: int | Unchecked | None = None  # None expects a new consumer
    origin: Origin | None = None
    copy: CopyKey | None = None  # which a new consumer takes of a reservation
    cpus: Set[int] | None = None  # the very ids of its PCPU on one host, if they are a fact
    move: Move | None = None  # which it begins, and of which `allocations` has both places
    attempt: str | None = None  # the caller's own word for the call that begins that move

    @property
    def totals(self) -> Counter[str]:
        return totals_of(self.allocations)


class NewReservation(NamedTuple):
    reservation: Reservation
    request_digest: str
    request: str  # its fields as JSON
    gang: str | None = None  # for all who claim its copies, if the request has a gang's rules
    is_firm: bool = False  # the same change set claims its copies, and each goes with its claim
    replaces_cancelled: bool = False  # one that has the same uuid, and no copies


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangeSet:
    """All that one transaction changes, wholly or not at all. Only the net change needs room."""

    claims: Sequence[Claim] = ()
    releases: Collection[str] = ()  # consumers that give up all they hold, if they exist
    renewals: Mapping[str, int | None] = field(default_factory=dict)  # a ttl, or None for the last
    notices: Mapping[str, str] = field(default_factory=dict)  # why a lease may not be renewed
    reservations: Sequence[NewReservation] = ()
    new_ends: Mapping[str, int] = field(default_factory=dict)  # by reservation
    endings: Collection[str] = ()  # reservations whose copies go, but for those under notice
    rebooked: Mapping[CopyKey, Placement] = field(default_factory=dict)  # unclaimed or lost copies
    dropped_copies: Set[CopyKey] = frozenset()  # with their claims, and the reservation at its last
    hold: NewHold | None = None  # its victims must be under notice, or among the `notices`
    ended_holds: Collection[str] = ()
    cancelled_holds: Collection[str] = ()  # which count against quotas until their `ready_at`
    ended_by: EndedBy | None = None  # for the history, in place of a release or a change
    rules: Rules = Rules.ALL
    # Each `memory_group` that changes, by provider id, in the trees of its claims.
    memory_groups: Mapping[int, int | None] = field(default_factory=dict)
    # The trees of all that it claims, as stored and with no overlay, if they have been read.
    trees: Mapping[int, Tree] = field(default_factory=dict)

    @property
    def emptied_holds(self) -> Collection[str]:
        """The holds that keep no room afterwards."""
        return (*self.ended_holds, *self.cancelled_holds)


Changes = TypeVar("Changes", bound=ChangeSet)


@dataclass(frozen=True, slots=True)
class Committed(Generic[Changes]):
    """What a commit has stored, now or for an earlier call with the same request."""

    changes: Changes  # those of this call, which are none if it is a repeat
    placements: Sequence[Placement] = ()  # of the claims with an origin, with their CPU ids
    reservations: Sequence[Reservation] = ()  # the new ones
    hold: Hold | None = None  # for which the request must wait


class RanOut(ConcurrentUpdate):
    """A request relies on leases that have run out. The driver releases them, and asks again."""

    def __init__(self, uuids: Collection[str]) -> None:
        super().__init__(f"The lease of consumer {listed(uuids)} has run out.")
        self.uuids = uuids
