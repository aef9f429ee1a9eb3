"""What can go wrong, in the domain's terms. The API maps each class to a status and a code."""

from collections.abc import Collection, Iterable, Sequence
from typing import Self, TypedDict

_MOST_LISTED = 10


def listed(names: Iterable[str]) -> str:
    """Return the names as text for a message: sorted, and cut short when there are many."""
    ordered = sorted(names)
    rest = len(ordered) - _MOST_LISTED
    return ", ".join(ordered[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


class Problem(TypedDict):
    """What is wrong with one part of a request."""

    path: str  # such as trees.0.inventories
    detail: str


class Unknown(TypedDict):
    """Names that a request gives, and that do not exist."""

    kind: str  # domain, host, level, pool, resource class, resource provider or trait
    names: list[str]


class PlacementError(Exception):
    """An error whose message is written for the user. Programs read its attributes instead."""

    problems: Sequence[Problem] = ()
    unknown: Unknown | None = None
    limit_option: str | None = None  # the one in [limits] that the request is past

    def with_problems(self, problems: Iterable[Problem]) -> Self:
        """Return the error with these problems, which become its message too."""
        self.problems = list(problems)
        self.args = (" ".join(f"{each['path']}: {each['detail']}" for each in self.problems),)
        return self

    def at(self, path: str, name: str | None = None) -> Self:
        """Return the error as a problem of one part of the request, which may have a `name`."""
        detail = str(self).removeprefix(f"{path.rpartition('.')[2]}: ")  # the path says that
        return self.with_problems(
            [{"path": path, "detail": f"{name}: {detail}" if name else detail}]
        )


class _NoSuch(PlacementError):
    def __init__(self, kind: str, names: Collection[str], key: str = "", advice: str = "") -> None:
        lead = f"{key}: no" if key else "No"
        super().__init__(f"{lead} such {kind}: {listed(names)}. {advice}".rstrip())
        self.unknown = {"kind": kind, "names": sorted(names)[:_MOST_LISTED]}


class SetupError(PlacementError):
    """The configuration or the database is not fit to run with."""


class Unavailable(PlacementError):
    """The database is away, full or too busy. Asking again later may work."""


class SearchTimedOut(PlacementError):
    """A search was stopped at its deadline, which says nothing of what would fit."""

    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"The search took longer than {seconds:g} s, set by [api] search_timeout. "
            "Nothing was changed."
        )


class TooManyRequests(PlacementError):
    """A tenant has as many requests in this worker as it may."""

    def __init__(self, project_id: str, limit: int) -> None:
        super().__init__(
            f"Project {project_id} has too many requests under way: the limit is {limit}, set by "
            "[api] max_tenant_requests. Nothing was changed."
        )


class Abandoned(PlacementError):
    """The client hung up, so its request was stopped."""


class Invalid(PlacementError):
    """The request can never succeed as it stands."""


class UnknownName(_NoSuch, Invalid):
    """A query or a body names something that does not exist."""


class AgainstTopology(Invalid):
    """What a request asks of domains cannot be met on the fleet's topology, whatever is free."""


class BadQueryValue(Invalid):
    """Parts of a query contradict each other."""


class MissingQueryValue(Invalid):
    """A query asks for nothing."""


class RepeatedQueryKey(Invalid):
    """A query repeats a key that it may give only once."""


class UnknownReshapedProvider(Invalid):
    """A reshape gives inventory to a provider that does not exist."""


class LimitExceeded(Invalid):
    """The request is past one of the options in [limits]."""

    def __init__(self, what: str, option: str, limit: int) -> None:
        super().__init__(f"{what}: the limit is {limit}, set by [limits] {option}.")
        self.limit_option = option


class NotFound(PlacementError):
    """The thing that the request addresses does not exist."""


class NameNotFound(_NoSuch, NotFound):
    """A path names a class, a trait or a pool that does not exist."""


class ProviderNotFound(NotFound):
    def __init__(self, uuid: str) -> None:
        # neutron-lib matches the first five words, and Nova's tests all of them.
        super().__init__(f"No resource provider with uuid {uuid} found.")


class InventoryNotFound(NotFound):
    def __init__(self, uuid: str, resource_class: str) -> None:
        # neutron-lib matches the first four words.
        super().__init__(f"No inventory of class {resource_class} exists on provider {uuid}.")


class Gone(PlacementError):
    """A cursor is of events that are no longer kept."""


class Conflict(PlacementError):
    """The request is sound, but the present state does not allow it."""


class ConcurrentUpdate(Conflict):
    """The client acted on an old reading, and should read again."""


class StaleProvider(ConcurrentUpdate):
    def __init__(self, uuid: str, given: int, actual: int) -> None:
        super().__init__(
            f"resource provider generation conflict: provider {uuid} is at generation "
            f"{actual}, not {given}. Read it again and retry."
        )


# Nova tells a consumer's race from a provider's by these words.
_CONSUMER_RACE = "consumer generation conflict"


class StaleConsumer(ConcurrentUpdate):
    def __init__(self, uuid: str, given: int, actual: int | None) -> None:
        state = "does not exist" if actual is None else f"is at generation {actual}"
        super().__init__(
            f"{_CONSUMER_RACE}: consumer {uuid} {state}, but consumer_generation was {given}."
        )


class ConsumerExists(ConcurrentUpdate):
    def __init__(self, uuid: str) -> None:
        super().__init__(
            f"{_CONSUMER_RACE}: consumer {uuid} exists, but consumer_generation was null."
        )
        self.uuid = uuid


class DuplicateProvider(Conflict):
    """Another provider has that name or uuid."""


class NoRoom(Conflict):
    """An inventory cannot give what a claim asks of it."""


class QuotaExceeded(Conflict):
    """A claim would take its project past a limit, or past what it may `borrow`."""

    def __init__(
        self,
        project_id: str,
        resource_class: str,
        limit: int,
        used: int,
        wanted: int,
        booked: int = 0,
        waiting: int = 0,
        *,
        borrow: bool = False,
    ) -> None:
        """`booked` is the part of `used` that reservations close, and `waiting` that of holds."""
        verb, state = ("lets it borrow", "borrowed") if borrow else ("is", "in use")
        self.bound = f"{verb} {limit} {resource_class}"  # in words
        held = [f"{used - booked - waiting} are {state}"] * (used > booked + waiting or not used)
        held += [f"{booked} are booked"] * bool(booked)
        held += [f"{waiting} count for claims that have preempted others"] * bool(waiting)
        super().__init__(
            f"The quota of project {project_id} {self.bound}: {', '.join(held)}, "
            f"and {wanted} more are wanted."
        )
        self.project_id, self.resource_class = project_id, resource_class
        self.limit, self.used, self.wanted, self.borrow = limit, used, wanted, borrow


class QuotaNeeded(Conflict):
    """A tenant would book for later, or preempt, classes that its quota does not limit."""

    def __init__(self, project_id: str, classes: Iterable[str], to_preempt: bool) -> None:
        may, takes, otherwise = "book a later start", "books", "book from now"
        if to_preempt:
            may, takes, otherwise = "preempt", "asks for", "claim without preempt"
        super().__init__(
            f"Project {project_id} may {may} only with a limit on each class that it {takes}, and "
            f"its quota has none on {listed(classes)}. Ask an administrator to set one, or "
            f"{otherwise}."
        )


class InventoryInUse(Conflict):
    """An inventory that would be removed has allocations or bookings."""


class SingleInventoryInUse(InventoryInUse):
    """An inventory deleted by its own URL has allocations. Clients know another code for this."""


class ProviderInUse(Conflict):
    """A provider that would be removed has allocations or bookings."""


class ProviderHasChildren(Conflict):
    """A provider that would be removed is a parent."""


class NotACapability(Invalid):
    """A trait would stand for a state."""


class TraitsInUse(Conflict):
    """A provider's traits would change under a consumer that relies on them."""


class TraitFlapping(Conflict):
    """A trait comes and goes too often to be a capability."""


class HeartbeatConflict(Conflict):
    """Another reporter is keeping the provider alive."""


class ConsumerTaken(Conflict):
    """A consumer to be scheduled holds allocations that another request gave it."""


class NotActive(Conflict):
    """A reservation would be claimed outside its window."""


class AtRisk(Conflict):
    """A booked copy cannot be claimed, since its providers have changed."""


class PoolConflict(Conflict):
    """A host would be in two pools."""


class CpusInUse(Conflict):
    """A claimed CPU would be taken from its consumer."""


class OutOfScope(PlacementError):
    """The token is bound to other hosts, or to another project."""
