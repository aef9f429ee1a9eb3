"""Maintenance: a window of time in which some hosts are withheld, whatever `enabled` says."""

from typing import NamedTuple

from placement.model import clock
from placement.model.holdings.reservations import ALWAYS, Window

NO_END = ALWAYS.end  # that of a window which lasts until it is deleted


class Maintenance(NamedTuple):
    name: str
    window: Window
    reason: str | None = None

    def __str__(self) -> str:
        """Return words that can follow "host1 is"."""
        start, end = self.window
        when = f"from {clock.short_iso(start)} on" if end == NO_END else str(self.window)
        return f"in maintenance {self.name} {when}" + (f" ({self.reason})" if self.reason else "")
