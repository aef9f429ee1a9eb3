"""An error as an operator reads it."""

from placement.model.errors import Unavailable


def one_line(error: BaseException) -> str:
    """Return an error's message on one line, with what the database driver said.

    That part is for operators. A client of the API never sees it.
    """
    cause = error.__cause__ if isinstance(error, Unavailable) else error
    driver_error = getattr(cause, "orig", None)
    if driver_error is None:
        message = str(error)
    elif cause is error:
        message = f"The database refused: {driver_error}"
    else:
        message = f"{error} ({driver_error})"
    return " ".join(message.split())
