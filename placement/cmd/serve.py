"""placement serve: its options. server.py does the work, and is imported only to run it."""

import argparse
from typing import Any

from cliff.command import Command

from placement.cli import help_layout, typed
from placement.cmd import common
from placement.model import local
from placement.model.error_text import one_line


class Serve(Command):
    """Run the service, on SQLite unless a database is configured.

    It migrates the database first. The first run writes an admin token to
    $XDG_DATA_HOME/placement/HOSTNAME/admin-token (by default under ~/.local/share).

    Example: placement serve --workers 4
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--bind",
            default=local.DEFAULT_ADDRESS,
            metavar="HOST:PORT",
            help="where to listen; port 0 takes a free one (default: %(default)s)",
        )
        parser.add_argument(
            "--workers",
            type=typed.count,
            default=2,
            metavar="N",
            help="processes that answer requests (default: %(default)s)",
        )
        common.add_config_options(parser)
        help_layout.arrange(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> int:
        from placement.cmd import server
        from placement.wsgi.assembly import START_UP_ERRORS

        try:
            server.run(common.config_files(parsed_args), parsed_args.bind, parsed_args.workers)
        except START_UP_ERRORS as error:
            if self.app_args and self.app_args.debug:
                raise
            # Not through cliff's log, which may go to a file by now.
            print(f"placement serve: {one_line(error)}", file=self.app.stderr)
            return 1
        return 0
