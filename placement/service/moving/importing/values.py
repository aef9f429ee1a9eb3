"""Uuids and timestamps, in the form in which we store them."""

from datetime import datetime
from functools import lru_cache

from placement.model import clock
from placement.model.names import canonical_uuid
from placement.service.moving.problems import ImportStopped


class Uuids:
    """Gives the uuids of one kind of thing their canonical spelling, and keeps them distinct."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._spellings: dict[str, str] = {}

    def add(self, spelling: str) -> str:
        """Return the canonical spelling, or raise ImportStopped if it is no uuid or came before."""
        uuid = canonical_uuid(spelling)
        if uuid is None:
            raise ImportStopped(f"The source's {self._kind} {spelling!r} is not named by a uuid")
        if uuid in self._spellings:
            raise ImportStopped(
                f"The source's {self._kind}s {self._spellings[uuid]} and {spelling} "
                "have the same uuid in two spellings"
            )
        # Nearly always the two are equal, and then one string in memory serves as both.
        self._spellings[spelling if spelling == uuid else uuid] = spelling
        return uuid


def timestamps(created_at: datetime | None, updated_at: datetime | None) -> tuple[str, str | None]:
    """Return a row's two timestamps as text. A missing `created_at` takes `updated_at`."""
    return timestamp(created_at or updated_at), timestamp(updated_at) if updated_at else None


def timestamp(moment: datetime | None) -> str:
    """Return the moment, or the present for None, in whole seconds as text for any driver."""
    return _as_text(moment or clock.now())


def whole_seconds(moment: datetime | None) -> datetime | None:
    return moment and moment.replace(microsecond=0)


@lru_cache(maxsize=1024)
def _as_text(moment: datetime) -> str:
    # With six zeros, as SQLAlchemy writes it to SQLite, where timestamps compare as text.
    return f"{whole_seconds(moment)}.000000"
