"""Refusing writes while PostgreSQL's commits wait for a synchronous standby.

Such a commit keeps its backend even after its client has left, so more writes would use up the
server's connections. It is never cancelled, since that would show a commit that no standby has.
"""

import logging

import sqlalchemy as sa

from placement.model.errors import Unavailable

STALL_SECONDS = 2
CAUSE = "The database's commits are waiting for its synchronous standby."

_LOG = logging.getLogger(__name__)
# Any user may see what its own sessions wait for. `abs` is for a clock that has been set back.
_ANY_STALLED = sa.text(
    "SELECT EXISTS (SELECT FROM pg_stat_activity"
    " WHERE datname = current_database() AND wait_event = 'SyncRep'"
    f" AND abs(EXTRACT(epoch FROM statement_timestamp() - query_start)) > {STALL_SECONDS})"
)


class Stalled(Unavailable):
    """A write was not begun, because earlier ones wait for the standby."""


class Standby:
    """A circuit breaker, which is open while a commit of any server has waited too long."""

    is_stalled = False

    def look(self, connection: sa.Connection) -> None:
        was_stalled, self.is_stalled = self.is_stalled, bool(connection.scalar(_ANY_STALLED))
        if self.is_stalled and not was_stalled:
            _LOG.error("%s Writes are refused until they end.", CAUSE)
        elif was_stalled and not self.is_stalled:
            _LOG.warning("No commit waits for the standby any longer. Writes are accepted again.")

    def require_flowing(self) -> None:
        """Raise Stalled if the last look found such a commit."""
        if self.is_stalled:
            raise Stalled(f"{CAUSE} Writes are refused until they end. Nothing was changed.")
