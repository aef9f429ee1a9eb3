"""A move: the time during which a consumer holds both its old place and a new one."""

from collections import Counter
from typing import NamedTuple

import orjson

from placement.model.errors import Conflict
from placement.model.fleet.providers import Amounts, totals_of
from placement.model.requests.scheduling import Placement


class Move(NamedTuple):
    """A move that has begun. The consumer's row stores it."""

    source: dict[str, Amounts]  # the old place, by provider uuid
    target: Placement
    request: str | None  # its fields as JSON, if the move gives it another size
    digest: str  # of the call that began it, by which a repeat is known
    counts_both: bool  # against the quota, or else only the larger of each class

    @classmethod
    def from_stored_form(cls, text: str) -> "Move":
        stored = orjson.loads(text)
        stored["target"] = Placement.from_stored_form(stored["target"])
        return cls(*(stored[name] for name in cls._fields))

    def stored_form(self) -> str:
        return orjson.dumps(self._asdict() | {"target": self.target.stored_form()}).decode()

    @property
    def allocations(self) -> dict[str, Amounts]:
        """Both places. What stays on a sharing provider is held once."""
        old, new = self.source, self.target.allocations
        return {
            uuid: dict(Counter(old.get(uuid, {})) | Counter(new.get(uuid, {})))
            for uuid in old | new
        }

    @property
    def uncharged(self) -> Counter[str]:
        """The part of `allocations` that no quota counts."""
        if self.counts_both:
            return Counter()
        return totals_of(self.allocations) - (totals_of(self.source) | self.target.totals)


class Moving(Conflict):
    """A consumer would change in some other way while it moves."""

    def __init__(
        self, uuid: str, move: Move, advice: str = "Finish or cancel that move first."
    ) -> None:
        super().__init__(f"Consumer {uuid} is moving to {move.target.host_name}. {advice}")


class NotMoving(Conflict):
    """A call is for a move that never began, or that has ended otherwise."""


class Immovable(Conflict):
    """A consumer would be moved or resized that must stay as it is."""

    def __init__(self, uuid: str, reason: str) -> None:
        super().__init__(f"Consumer {uuid} cannot be moved or resized. {reason}")


class Unsuitable(Conflict):
    """A new place would break the consumer's request or gang's rules, or move what must stay."""
