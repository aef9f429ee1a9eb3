"""The `placement` command. Its commands are the entry points in the group `placement.commands`.

Listing them imports each one's module, so those import what is heavy only when they run.
"""

import sys
from collections.abc import Sequence
from importlib import metadata

from cliff.app import App
from cliff.commandmanager import CommandManager


class Placement(App):
    def __init__(self) -> None:
        super().__init__(
            description="Keep the books of a fleet, and find where a workload fits.",
            version=metadata.version("fleet-placement"),
            command_manager=CommandManager("placement.commands"),
            deferred_help=True,
        )


def main(argv: Sequence[str] | None = None) -> int:
    # Without a command, cliff would open a shell of its own.
    return Placement().run(list(sys.argv[1:] if argv is None else argv) or ["--help"])
