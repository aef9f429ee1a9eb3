"""placement-manage token create, list and revoke."""

import argparse
import contextlib
import sys
from datetime import UTC, datetime, timedelta

from prettytable import PrettyTable

from placement.cli import times
from placement.cli.terminal import printable
from placement.cmd.tool import synced_database
from placement.conf.loading import Configuration
from placement.model.errors import SetupError, listed
from placement.service import tokens


def create(configuration: Configuration, arguments: argparse.Namespace) -> None:
    expires_at = None
    if arguments.expires is not None:
        expires_at = times.expiry(arguments.expires, "--expires").astimezone(UTC)
        expires_at = expires_at.replace(tzinfo=None)
        # Rounded up, since a timestamp is stored in whole seconds.
        expires_at = min(expires_at, datetime.max.replace(microsecond=0))
        expires_at += timedelta(microseconds=-expires_at.microsecond % 10**6)
    with synced_database(configuration.settings) as database:
        holder = arguments.name, arguments.project, arguments.hosts
        print(database.write(tokens.create, arguments.roles, *holder, expires_at))
    with contextlib.suppress(SetupError):  # the service reports a faulty policy file
        _warn_of_unknown_roles(configuration, arguments.roles)


def _warn_of_unknown_roles(configuration: Configuration, roles: list[str]) -> None:
    from placement.api.auth.policy import Policy

    known = Policy(configuration.oslo).named_roles()
    for role in sorted({each for each in roles if each.lower() not in known}):
        print(
            f"Warning: no policy rule names the role {role}, so it allows nothing. "
            f"The rules name {listed(known)}.",
            file=sys.stderr,
        )


def list_all(configuration: Configuration, _: argparse.Namespace) -> None:
    table = PrettyTable(
        ["ID", "Name", "Roles", "Project", "Hosts", "Created", "Revoked", "Expires"]
    )
    table.align = "l"
    with synced_database(configuration.settings) as database:
        for token in database.read(tokens.list_all):
            holder = [token.name, ",".join(token.roles), token.project_id or "", token.hosts or ""]
            moments = token.created_at, token.revoked_at, token.expires_at
            # With the zone, or one that is typed back would be taken for a local time.
            shown = (each.replace(tzinfo=UTC) if each else "" for each in moments)
            table.add_row([token.id, *map(printable, holder), *shown])
    print(table)


def revoke(configuration: Configuration, arguments: argparse.Namespace) -> None:
    with synced_database(configuration.settings) as database:
        database.write(tokens.revoke, arguments.id)
    print(f"Token {arguments.id} is revoked.")
