"""What is happening to a provider, as opposed to what it can do."""

import dataclasses
import enum
import itertools
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import orjson

from placement.model.errors import Invalid

MAX_REASON_LENGTH = 255
MAX_REASONS = 100
NO_REASON = ""  # stands for a disabling that gave none
MAX_HEARTBEAT_SECONDS = 86_400
WITHHELD = "withheld"  # the effective state of a provider whose outage is that of one above it


class Liveness(enum.StrEnum):
    UP = "up"
    DOWN = "down"
    UNMONITORED = "unmonitored"


class Outage(enum.StrEnum):
    """Why a provider is not schedulable, in order of precedence.

    The first two say that the provider is being worked on, so its faults raise no alert.
    """

    DISABLED = "disabled"  # by an operator, or by COMPUTE_STATUS_DISABLED
    MAINTENANCE = "maintenance"  # only of a root
    MISSING = "missing"
    DOWN = "down"


OUTAGES = tuple(Outage)
OUTAGES_OF_PARTS = tuple(each for each in Outage if each is not Outage.MAINTENANCE)
MISSING = Outage.MISSING


class Stage(enum.StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    ENDED = "ended"


class MaintenanceStatus(NamedTuple):
    """A maintenance window as a status shows it. Times are in milliseconds since 1970."""

    name: str
    start: int
    end: int | None
    reason: str | None
    stage: Stage


class Switch(NamedTuple):
    """What operators have set on a provider: whether it is enabled, and why.

    A disabled provider has one reason for each cause, oldest first. An enabled one has at most one,
    which is only a note.
    """

    enabled: bool = True
    reasons: tuple[str, ...] = ()

    @classmethod
    def from_stored(cls, enabled: bool, reasons: str | None) -> "Switch":
        return cls(enabled, tuple(orjson.loads(reasons)) if reasons else ())

    def stored(self) -> dict[str, object]:
        """Return the values of its two columns."""
        reasons = orjson.dumps(self.reasons).decode() if self.reasons else None
        return {"enabled": self.enabled, "reasons": reasons}

    @property
    def causes(self) -> tuple[str, ...]:
        """The reasons for which it is disabled."""
        return () if self.enabled else self.reasons or (NO_REASON,)

    @property
    def text(self) -> str | None:
        """All the reasons, for people to read."""
        return "; ".join(filter(None, self.reasons)) or None

    def set(self, enabled: bool, reason: str | None) -> "Switch":
        """Return it enabled whatever its reasons, or disabled for one more reason."""
        if enabled:
            return Switch(True, (reason,) if reason else ())
        reasons = tuple(dict.fromkeys([*self.causes, reason or NO_REASON]))
        if len(reasons) > MAX_REASONS:
            raise Invalid(
                f"reason: the provider is disabled for {MAX_REASONS} reasons, and keeps no more."
            )
        return Switch(False, reasons)

    def without(self, reason: str) -> "Switch":
        """Return it without one reason. It is enabled if that was the last."""
        if self.enabled:
            return self
        left = tuple(each for each in self.causes if each != reason)
        return Switch(not left, left)


ENABLED = Switch()


@dataclass(frozen=True, slots=True)
class Status:
    """Whether a provider is enabled and up, and which provider withholds it, if any does."""

    switch: Switch = ENABLED  # the provider's own
    state: Liveness = Liveness.UNMONITORED  # by its own heartbeat and those above it
    last_seen: datetime | None = None
    reporter: str | None = None
    withheld_by: str | None = None  # the uuid of the highest provider that is not on offer itself
    waiting: str | None = None  # why its agent cannot apply a change yet
    missing: bool = False  # the agent no longer finds the provider's own hardware
    is_marked: bool = False  # it has COMPUTE_STATUS_DISABLED itself
    outage_above: Outage | None = None
    maintenance: MaintenanceStatus | None = None  # the open or else the next window of its host
    is_in_maintenance: bool = False  # it is a root, and that window is open

    @property
    def enabled(self) -> bool:
        return self.switch.enabled

    @property
    def shown_state(self) -> str:
        return MISSING if self.missing else self.state

    @property
    def own_outage(self) -> Outage | None:
        """Its outage whatever lies above it, except that a heartbeat covers all beneath it."""
        is_disabled = self.is_marked or not self.enabled
        holds = is_disabled, self.is_in_maintenance, self.missing, self.state is Liveness.DOWN
        return next(itertools.compress(OUTAGES, holds), None)

    @property
    def outage(self) -> Outage | None:
        """The first in precedence of its own and those above it. None if it is schedulable."""
        own, above = self.own_outage, self.outage_above
        return min(own, above, key=OUTAGES.index) if own and above else own or above

    @property
    def effective_state(self) -> str:
        """The one word by which commands and the fleet page show the provider."""
        if outage := self.outage:
            return outage if outage is self.own_outage else WITHHELD
        return self.state

    def of_root(self, uuid: str, maintenance: MaintenanceStatus) -> "Status":
        """Return this root's status once its window is taken into account."""
        is_open = maintenance.stage is Stage.ACTIVE
        withheld_by = uuid if is_open else self.withheld_by
        return dataclasses.replace(
            self, withheld_by=withheld_by, maintenance=maintenance, is_in_maintenance=is_open
        )

    def beneath(self, parent: "Status") -> "Status":
        """Return this provider's status once its parent's is taken into account."""
        inherits = parent.state is Liveness.DOWN or self.state is Liveness.UNMONITORED
        beat = parent if inherits else self
        withheld_by = parent.withheld_by or self.withheld_by
        return Status(
            self.switch,
            beat.state,
            beat.last_seen,
            beat.reporter,
            withheld_by,
            beat.waiting,
            self.missing,
            self.is_marked,
            parent.outage,
            parent.maintenance,
        )
