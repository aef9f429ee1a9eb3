"""The `placement` command. Its commands are the entry points in the group `placement.commands`.

--help imports each command's module, so a command imports what is heavy only when it runs.
"""

import itertools
import sys
from collections.abc import Sequence
from importlib import metadata

from cliff.app import App
from cliff.commandmanager import CommandManager

from placement.cli import suggestions
from placement.cli.terminal import one_line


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

    def run_subcommand(self, argv: list[str]) -> int:
        try:
            self.command_manager.find_command(argv)
        except ValueError:
            # cliff's own suggestions go by the first word alone.
            words = list(itertools.takewhile(lambda word: not word.startswith("-"), argv[:2]))
            meant = " or ".join(f"`{name}`" for name in self._commands_like(words))
            hint = f"Did you mean {meant}?" if meant else "`placement --help` lists them."
            typed = one_line(" ".join(words) or argv[0].partition("=")[0])
            print(f"placement: `{typed}` is not a command. {hint}", file=self.stderr)
            return 2
        return super().run_subcommand(argv)

    def _commands_like(self, words: list[str]) -> list[str]:
        """Return the commands that the words may mean, by choosing the closest word by word."""
        names = sorted(name.split() for name, _ in self.command_manager)
        for at, word in enumerate(words):
            choices = {name[at] for name in names if name[at:]}
            close = [c for c in choices if c.startswith(word)] or suggestions.closest(word, choices)
            if close or not at:
                names = [name for name in names if not name[at:] or name[at] in close]
        return [" ".join(name) for name in names] if words else []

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
            print(f"  {name:<18} {summary}", file=self.stdout)
        print("\n`placement COMMAND --help` gives its options and an example.", file=self.stdout)
        raise SystemExit(0)


def main(argv: Sequence[str] | None = None) -> int:
    # Without a command, cliff would open a shell of its own.
    return Placement().run(list(sys.argv[1:] if argv is None else argv) or ["--help"])
