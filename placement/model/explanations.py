"""Why a request fits, or does not."""

from dataclasses import dataclass

from placement.model.errors import Conflict


@dataclass(frozen=True, slots=True)
class Step:
    constraint: str
    hosts_left: int


@dataclass(frozen=True, slots=True)
class Explanation:
    steps: list[Step]
    ever_fits: bool  # with nothing allocated, and every provider enabled and up
    near_misses: list[str]

    @property
    def fits(self) -> bool:
        return self.steps[-1].hosts_left > 0

    @property
    def blocked_by(self) -> str | None:
        return next((step.constraint for step in self.steps if not step.hosts_left), None)


class NoFit(Conflict):
    def __init__(self, explanation: Explanation) -> None:
        self.explanation = explanation
        misses = "".join(f" {miss}." for miss in explanation.near_misses[:1])
        super().__init__(f"Nothing fits. No host is left after: {explanation.blocked_by}.{misses}")
