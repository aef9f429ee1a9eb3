"""Why an import or an export stops."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from placement.model.errors import PlacementError, SetupError


class CopyStopped(PlacementError):
    """The source cannot be copied faithfully. `reasons` are sentences with no full stop."""

    def __init__(self, reasons: Sequence[str]) -> None:
        super().__init__(". ".join(reasons))
        self.reasons = reasons


@contextmanager
def explained(failure: str, dialect: sa.Dialect) -> Iterator[None]:
    """Turn a driver's error into one line that says which database it came from."""
    try:
        yield
    except (sa.exc.DBAPIError, dialect.loaded_dbapi.Error) as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())
        raise SetupError(f"{failure}: {cause}") from error
