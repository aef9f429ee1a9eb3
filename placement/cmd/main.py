"""The `placement` command. Its commands are the entry points in the group `placement.commands`.

Listing them imports each one's module, so those import what is heavy only when they run.
"""

import sys
from collections.abc import Sequence
from importlib import metadata

from cliff.app import App
from cliff.commandmanager import CommandManager


def main(argv: Sequence[str] | None = None) -> int:
    app = App(
        description="Keep the books of a fleet, and find where a workload fits.",
        version=metadata.version("fleet-placement"),
        command_manager=CommandManager("placement.commands"),
        deferred_help=True,
    )
    # Without a command, cliff would open a shell of its own.
    return app.run(list(sys.argv[1:] if argv is None else argv) or ["--help"])
