"""Why a request fits, or does not."""

from dataclasses import dataclass

from placement.model.errors import Conflict


@dataclass(frozen=True, slots=True)
class Step:
    """One constraint of a request, and how many hosts meet it and all those before it."""

    constraint: str
    hosts_left: int


@dataclass(frozen=True, slots=True)
class Explanation:
    """How a request's constraints narrow the fleet down, and which hosts came closest."""

    steps: list[Step]
    ever_fits: bool  # with nothing allocated or booked, and every provider enabled and up
    near_misses: list[str]
    hint: str | None = None  # how else the request could be served

    @property
    def fits(self) -> bool:
        return self.steps[-1].hosts_left > 0

    @property
    def blocked_by(self) -> str | None:
        """The first constraint that leaves no host, if any does."""
        return next((step.constraint for step in self.steps if not step.hosts_left), None)


class NoFit(Conflict):
    """No host can serve a /schedule request."""

    def __init__(self, explanation: Explanation) -> None:
        self.explanation = explanation
        misses = "".join(f" {miss}." for miss in explanation.near_misses[:1])
        super().__init__(f"Nothing fits. No host is left after: {explanation.blocked_by}.{misses}")


class NoFitInWindow(NoFit):
    """No host can serve a reservation in its window."""

    def __init__(self, explanation: Explanation, earliest_start: int | None) -> None:
        """`earliest_start` is when it would fit, or None if waiting cannot help."""
        super().__init__(explanation)
        self.earliest_start = earliest_start
