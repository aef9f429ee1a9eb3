"""The options that say where the service is, and the base of the commands that talk to it."""

import argparse
import functools
import io
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from cliff.command import Command

from placement.cli import help_layout, openstack_plugin, suggestions, times, typed
from placement.cli.terminal import one_line
from placement.model.errors import PlacementError, SetupError

if TYPE_CHECKING:
    from placement.client import Client

_MAX_TIMEOUT = 86_400


def add_options(parser: argparse.ArgumentParser, timeout: float) -> None:
    # With abbreviations, `--token SECRET` would mean --token-file, and the error would print it.
    parser.allow_abbrev = False
    group = parser.add_argument_group(
        help_layout.CONNECTION,
        "The token comes from --token-file or $PLACEMENT_TOKEN. With no address, token or cloud "
        "set, the command talks to the `placement serve` of this user and host.",
    )
    group.add_argument("--url", help="the service's address (default: $PLACEMENT_URL)")
    group.add_argument(
        "--token-file",
        type=Path,
        metavar="FILE",
        help="a file with the token, which is read again if the service refuses it",
    )
    group.add_argument(
        "--os-cloud", metavar="NAME", help="an entry of clouds.yaml (default: $OS_CLOUD)"
    )
    group.add_argument(
        "--ca-file", metavar="FILE", help="trust these authorities instead of the system's"
    )
    group.add_argument("--cert-file", metavar="FILE", help="a client certificate")
    group.add_argument("--key-file", metavar="FILE", help="its key, if that is a separate file")
    group.add_argument(
        "--insecure", action="store_true", help="do not verify the service's certificate"
    )
    group.add_argument(
        "--timeout",
        type=_seconds,
        metavar="DURATION",
        help=f"how long to wait for each answer (default: {timeout:g}s)",
    )


def add_keep_credentials(add: Callable[..., object]) -> None:
    add(
        "--keep-credentials",
        action="store_true",
        help="let the command inherit PLACEMENT_TOKEN, or the OS_ variables that this logs in with",
    )


def connect(arguments: argparse.Namespace) -> "Client":
    """Return a client for the service that the options or the environment name."""
    from placement.client import Client, Tls, options

    if arguments.key_file and not arguments.cert_file:
        raise SetupError("--key-file needs --cert-file.")
    if arguments.insecure:
        warnings.filterwarnings("ignore", "Unverified HTTPS request")
    return Client.from_environment(
        url=arguments.url,
        token_file=arguments.token_file,
        cloud=arguments.os_cloud,
        tls=Tls(arguments.ca_file, arguments.cert_file, arguments.key_file, arguments.insecure),
        timeout=arguments.timeout or options.DEFAULT_TIMEOUT,
    )


class ClientCommand(Command):
    """The base of every command that talks to the service.

    It adds the connection options, and turns a PlacementError into one line and an exit status.
    List it before a cliff display class: `class PoolList(ClientCommand, Lister)`.
    """

    failure_status = 1
    usual_timeout = 30.0  # seconds, for the help
    full_name: str | None = None  # set by a command that destroys something, to refuse prefixes
    output_encoding: str | None = None  # None means the locale's

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_options(parser, self.usual_timeout)

        self._prog_name = prog_name
        parser.error = self.refuse  # type: ignore[method-assign]
        parser.parse_args = functools.partial(_parse, parser)  # type: ignore[assignment,method-assign]
        self.add_arguments(parser)
        help_layout.arrange(parser)
        return parser

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        """Add the command's own arguments. The connection options are already there."""

    def refuse(self, message: object) -> NoReturn:
        """Exit as for a bad option."""
        self.app.stderr.write(f"{self._prog_name}: error: {one_line(message)}\n")
        raise SystemExit(2)

    @property
    def auth_required(self) -> bool:
        """Return True if `openstack` should log in before it runs the command."""
        return openstack_plugin.has_credentials(self.app)

    @functools.cached_property
    def client(self) -> "Client":
        """Return the client. It is made on first use, so an offline command needs no settings."""
        arguments = self._arguments
        if not self.auth_required or arguments.token_file:
            return connect(arguments)
        manager = self.app.client_manager  # type: ignore[attr-defined]
        client = openstack_plugin.make_client(manager, arguments.url)
        return client.with_options(timeout=arguments.timeout)

    def environment_for_child(self) -> Mapping[str, str]:
        """Return the environment for a user's command. It needs `add_keep_credentials`."""
        from placement.cli.jobs import credentials

        if self._arguments.keep_credentials:
            return os.environ
        return credentials.withhold(self.client.uses_keystone, self._arguments.token_file)

    def run(self, parsed_args: argparse.Namespace) -> int:
        # cliff takes any unique prefix, and passes on the words as they were typed.
        if self.full_name and self.cmd_name not in (self.full_name, f"placement {self.full_name}"):
            self.refuse(f"a command that destroys something needs its full name: {self.full_name}")
        self._arguments = parsed_args
        if isinstance(self.app.stdout, io.TextIOWrapper):
            self.app.stdout.reconfigure(encoding=self.output_encoding, errors="backslashreplace")
        try:
            return super().run(parsed_args)
        except PlacementError as error:
            if self.app_args and self.app_args.debug:
                raise
            hint = suggestions.for_refusal(self.client, error) if "client" in vars(self) else ""
            self.warn(f"{error}{hint}")
            return self.failure_status
        finally:
            if "client" in vars(self):
                self.client.close()

    def warn(self, message: object) -> None:
        print(f"placement: {one_line(message)}", file=self.app.stderr, flush=True)


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """Parse a command line in which the shell may have split a list after a comma.

    Where the next word could be an argument of its own, it is one, unless words are then left over.
    """
    positionals = (each for each in parser._actions if not each.option_strings)
    if any(each.nargs not in (argparse.OPTIONAL, argparse.REMAINDER) for each in positionals):
        arguments, left_over = parser.parse_known_args(words)
        if not left_over:
            return arguments
    return argparse.ArgumentParser.parse_args(parser, typed.rejoined(words))


def _seconds(text: str) -> float:
    if not 0 < (seconds := times.duration(text)) <= _MAX_TIMEOUT:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a number of seconds above 0 and up to {_MAX_TIMEOUT}"
        )
    return seconds
