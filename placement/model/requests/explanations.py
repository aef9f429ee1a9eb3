"""Why a request fits, or does not."""

from collections.abc import Iterable
from dataclasses import dataclass

from placement.model.errors import Conflict, QuotaExceeded, listed
from placement.model.requests.scheduling import Count
from placement.model.requests.wording import only_some_fit


@dataclass(frozen=True, slots=True)
class Step:
    """One constraint of a request, and how many hosts meet it and all those before it."""

    constraint: str
    hosts_left: int
    is_exact: bool = True  # or else a lower bound


@dataclass(frozen=True, slots=True)
class Explanation:
    """How a request's constraints narrow the fleet down, and which hosts came closest."""

    steps: list[Step]  # of which it keeps none after the one that blocks
    # With nothing allocated or booked, and every provider enabled and up. None if undecided.
    ever_fits: bool | None
    near_misses: list[str]
    hint: str | None = None  # how else the request could be served

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", until_blocked(self.steps))

    @property
    def fits(self) -> bool:
        return self.steps[-1].hosts_left > 0

    @property
    def blocked_by(self) -> str | None:
        """The constraint that leaves no host, if any does."""
        return None if self.fits else self.steps[-1].constraint


def until_blocked(steps: Iterable[Step]) -> list[Step]:
    """Return the steps up to the first that leaves no host. It draws none after that one."""
    taken = []
    for step in steps:
        taken.append(step)
        if not step.hosts_left:
            break
    return taken


def too_few_fit(fitting: Count, wanted: int, noun: str = "consumers") -> str:
    """Return a sentence on how many of a refused gang fit."""
    if fitting.is_exact:
        return only_some_fit(fitting.at_least, wanted, noun)
    return f"At least {fitting.at_least} of the {wanted} {noun} fit, and at most {fitting.at_most}"


def no_such_hosts(names: Iterable[str]) -> str:
    return f"No host is named {listed(names)}"


class NoFit(Conflict):
    """No host can serve a /schedule request."""

    def __init__(self, explanation: Explanation) -> None:
        self.explanation = explanation
        misses = "".join(f" {miss}." for miss in explanation.near_misses[:1])
        super().__init__(f"Nothing fits. No host is left after: {explanation.blocked_by}.{misses}")


class NoFitInWindow(NoFit):
    """No host can serve a reservation in its window."""

    def __init__(
        self, explanation: Explanation, earliest_start: int | None, *, is_exact: bool = True
    ) -> None:
        """`earliest_start` is when it would fit, or None if waiting cannot help.

        Unless it `is_exact`, the search was cut short, and an earlier start may fit too.
        """
        super().__init__(explanation)
        self.earliest_start, self.is_exact = earliest_start, is_exact


class ExplainedQuotaExceeded(QuotaExceeded):
    """A quota's refusal that also says whether the fleet could hold the request."""

    def __init__(self, refusal: QuotaExceeded, explanation: Explanation) -> None:
        amounts = refusal.limit, refusal.used, refusal.wanted
        super().__init__(
            refusal.project_id, refusal.resource_class, *amounts, borrow=refusal.borrow
        )
        self.explanation = explanation
        self.args = (" ".join(f"{miss}." for miss in explanation.near_misses[:3]),)
