"""Why an import stops."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from placement.model.errors import PlacementError, SetupError


class ImportStopped(PlacementError):
    """The source holds something that cannot be copied faithfully."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. Nothing was imported.")


@contextmanager
def explained(failure: str, dialect: sa.Dialect) -> Iterator[None]:
    """Turn a driver's error into one line that says which database it came from."""
    try:
        yield
    except (sa.exc.DBAPIError, dialect.loaded_dbapi.Error) as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())
        raise SetupError(f"{failure}: {cause}") from error
