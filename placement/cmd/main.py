"""The `placement` command. Its commands are the entry points in the group `placement.commands`.

--help imports each command's module, so a command imports what is heavy only when it runs.
"""

import sys
from collections.abc import Sequence
from importlib import metadata

from cliff.app import App
from cliff.commandmanager import CommandManager


class _Commands(CommandManager):
    def load_commands(self, namespace: str) -> None:
        """Register the entry points without importing them.

        cliff's own method imports every command, and may index every group of entry points first.
        """
        for entry_point in metadata.entry_points(group=namespace):
            self.commands[entry_point.name.replace("_", " ")] = entry_point


class Placement(App):
    def __init__(self) -> None:
        super().__init__(
            description="Record what a fleet has and who uses it, and find where a request fits.",
            version=metadata.version("fleet-placement"),
            command_manager=_Commands("placement.commands"),
            deferred_help=True,
        )

    def run(self, argv: list[str]) -> int:
        # Its option --log would be taken for cliff's --log-file, and the access log written to.
        self.parser.allow_abbrev = "compare" not in argv
        return super().run(argv)

    def print_help_if_requested(self) -> None:
        """Print the options and the commands, and exit, if --help was given.

        cliff's own method builds every command, and reads the records of every installed package.
        """
        if not self.options.deferred_help:
            return
        self.parser.print_help(self.stdout)
        print("\nCommands:", file=self.stdout)
        for name, entry_point in sorted(self.command_manager):
            summary = (entry_point.load().__doc__ or "").partition("\n")[0].rstrip(".")
            print(f"  {name:<17} {summary}", file=self.stdout)
        print("\n`placement COMMAND --help` gives its options and an example.", file=self.stdout)
        raise SystemExit(0)


def main(argv: Sequence[str] | None = None) -> int:
    # Without a command, cliff would open a shell of its own.
    return Placement().run(list(sys.argv[1:] if argv is None else argv) or ["--help"])
