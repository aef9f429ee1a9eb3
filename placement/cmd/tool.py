"""The command line of placement-manage and placement-status: `TOOL TOPIC COMMAND`."""

import argparse
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import metadata
from typing import Any

import sqlalchemy as sa

from placement.cli import help_layout, typed
from placement.cmd import common
from placement.conf.loading import Configuration, load
from placement.db import schema
from placement.db.connection.database import Database
from placement.db.readiness import wait_for_server
from placement.model.error_text import one_line
from placement.model.errors import PlacementError
from placement.model.settings import Settings

# A command's function. It returns the exit status, or None for 0.
Action = Callable[[Configuration, argparse.Namespace], int | None]


class Tool:
    """A program with two levels of subcommands, whose global options may stand anywhere."""

    def __init__(self, name: str, description: str) -> None:
        self._global_options = argparse.ArgumentParser(name, add_help=False, allow_abbrev=False)
        common.add_config_options(self._global_options)
        help_layout.group(self._global_options, help_layout.CONFIGURATION).add_argument(
            "-d", "--debug", action="store_true", help="log details, and an error's traceback"
        )
        self._parser = argparse.ArgumentParser(
            name,
            description=f"{description} If no database is configured, it is the SQLite file that "
            "`placement serve` uses.",
            parents=[self._global_options],
        )
        self._parser.add_argument(
            "--version", action="version", version=metadata.version("fleet-placement")
        )
        self._parser.set_defaults(action=None, show_help=self._parser.print_help)
        self._topics = self._parser.add_subparsers(title="topics", metavar="TOPIC")
        self._inner: list[argparse.ArgumentParser] = []  # of the topics and their commands

    def topic(self, name: str, summary: str) -> "Topic":
        parser = self._topics.add_parser(name, help=summary, description=_sentence(summary))
        parser.set_defaults(show_help=parser.print_help)
        self._inner.append(parser)
        return Topic(parser.add_subparsers(title="commands", metavar="COMMAND"), self._inner)

    def run(self, argv: Sequence[str] | None) -> int:
        """Run the command that `argv` names, and return the exit status."""
        help_layout.arrange(self._parser)
        for parser in self._inner:
            help_layout.arrange(parser, self._global_options)
        arguments, rest = self._global_options.parse_known_args(argv)
        self._parser.parse_args(typed.rejoined(rest), arguments)
        if arguments.action is None:
            arguments.show_help()
            return 0
        logging.basicConfig(format="%(message)s", level="DEBUG" if arguments.debug else None)
        try:
            configuration = load(common.config_files(arguments), local_database=True)
            status: int = arguments.action(configuration, arguments) or 0
        except (PlacementError, sa.exc.DBAPIError) as error:
            logging.getLogger(__name__).debug("The command failed.", exc_info=True)
            print(f"{self._parser.prog}: {one_line(error)}", file=sys.stderr)
            status = arguments.error_status
        except KeyboardInterrupt:
            status = 130
        return status


class Topic:
    """A group of commands, such as `db`."""

    def __init__(self, commands: Any, parsers: list[argparse.ArgumentParser]) -> None:
        """Each command's parser is appended to `parsers`."""
        self._commands, self._parsers = commands, parsers

    def command(
        self, name: str, action: Action, summary: str, error_status: int = 1
    ) -> argparse.ArgumentParser:
        """Add a command and return its parser. `error_status` is its exit status on an error."""
        parser: argparse.ArgumentParser = self._commands.add_parser(
            name, help=summary, description=_sentence(summary)
        )
        parser.set_defaults(action=action, error_status=error_status)
        self._parsers.append(parser)
        return parser


def _sentence(summary: str) -> str:
    return f"{summary[0].upper()}{summary[1:]}."


def open_database(settings: Settings) -> closing[Database]:
    """Return the database as a context manager, once its server answers."""
    wait_for_server(settings.database)
    return closing(Database(settings.database))


@contextmanager
def synced_database(settings: Settings) -> Iterator[Database]:
    """Yield the database, which must have this release's schema."""
    with open_database(settings) as database:
        database.read(schema.require_newest)
        database.author = common.author("placement-manage")
        yield database
