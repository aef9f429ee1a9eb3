"""What the commands share: the way to name a configuration, and the way to report an error."""

import argparse

from placement.model.errors import Unavailable


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-file",
        action="append",
        default=[],
        dest="config_files",
        metavar="FILE",
        help="read this instead of placement.conf in $OS_PLACEMENT_CONFIG_DIR or /etc/placement; "
        "may be repeated",
    )


def one_line(error: BaseException) -> str:
    """An operator, unlike a client of the API, is also told what the database said."""
    cause = error.__cause__ if isinstance(error, Unavailable) else error
    said = getattr(cause, "orig", None)
    if said is None:
        message = str(error)
    elif cause is error:
        message = f"The database refused: {said}"
    else:
        message = f"{error} ({said})"
    return " ".join(message.split())
