"""What is happening to a provider, as opposed to what it can do."""

import enum
from dataclasses import dataclass
from datetime import datetime

MAX_REASON_LENGTH = 255
MAX_HEARTBEAT_SECONDS = 86_400
MISSING = "missing"  # what the API gives as the state of such a provider


class Liveness(enum.StrEnum):
    UP = "up"
    DOWN = "down"
    UNMONITORED = "unmonitored"


@dataclass(frozen=True, slots=True)
class Status:
    """Whether a provider is enabled and up, and which provider withholds it, if any does."""

    enabled: bool = True  # the provider's own setting
    reason: str | None = None
    state: Liveness = Liveness.UNMONITORED  # by its own heartbeat and those above it
    last_seen: datetime | None = None
    reporter: str | None = None
    withheld_by: str | None = None  # the uuid of the highest provider that is not on offer itself
    waiting: str | None = None  # why its agent cannot apply a change yet
    missing: bool = False  # the agent no longer finds the provider's own hardware

    @property
    def shown_state(self) -> str:
        return MISSING if self.missing else self.state

    def beneath(self, parent: "Status") -> "Status":
        """Return this provider's status once its parent's is taken into account."""
        inherits = parent.state is Liveness.DOWN or self.state is Liveness.UNMONITORED
        beat = parent if inherits else self
        withheld_by = parent.withheld_by or self.withheld_by
        return Status(
            self.enabled,
            self.reason,
            beat.state,
            beat.last_seen,
            beat.reporter,
            withheld_by,
            beat.waiting,
            self.missing,
        )
