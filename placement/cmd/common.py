"""What the commands share: the way to name a configuration, and the author of their writes."""

import argparse
from pathlib import Path

from placement.cli import help_layout
from placement.model.identity import Author


def author(command: str) -> Author:
    """Return the author of what a command writes to the database, which is the local user."""
    import psutil

    return Author(f"{psutil.Process().username()} ({command})")


def add_config_options(parser: argparse.ArgumentParser) -> None:
    add = help_layout.group(parser, help_layout.CONFIGURATION).add_argument
    add(
        "--config-file",
        action="append",
        default=[],
        dest="config_sources",
        metavar="FILE",
        help="read this instead of placement.conf in $OS_PLACEMENT_CONFIG_DIR or /etc/placement; "
        "may be repeated",
    )
    add(
        "--config-dir",
        action="append",
        type=Path,  # files are str, so one list keeps the order and tells the two apart
        dest="config_sources",
        metavar="DIR",
        help="also read the *.conf files in this folder, by name; may be repeated",
    )


def config_files(arguments: argparse.Namespace) -> list[str]:
    """Return the files to read, in order; none means the usual one.

    As in oslo.config, --config-file replaces the usual file, and --config-dir only adds to it.
    """
    from placement.conf import loading, origins

    sources: list[str | Path] = arguments.config_sources
    if not sources:
        return []
    files = [] if any(isinstance(each, str) for each in sources) else loading.usual_files()
    for source in sources:
        if isinstance(source, str):
            files.append(source)
        else:
            files += origins.files_in(source.expanduser())
    return files
