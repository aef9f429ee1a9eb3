"""placement-manage token create, list and revoke."""

import argparse

from prettytable import PrettyTable

from placement.cmd.tool import synced_database
from placement.conf.loading import Configuration
from placement.service import tokens


def create(configuration: Configuration, arguments: argparse.Namespace) -> None:
    with synced_database(configuration.settings) as database:
        holder = arguments.name, arguments.project, arguments.hosts
        print(database.write(tokens.create, arguments.roles, *holder))


def list_all(configuration: Configuration, _: argparse.Namespace) -> None:
    table = PrettyTable(
        ["ID", "Name", "Roles", "Project", "Hosts", "Created (UTC)", "Revoked (UTC)"]
    )
    table.align = "l"
    with synced_database(configuration.settings) as database:
        for token in database.read(tokens.list_all):
            holder = [token.name, ",".join(token.roles), token.project_id or "", token.hosts or ""]
            table.add_row([token.id, *holder, token.created_at, token.revoked_at or ""])
    print(table)


def revoke(configuration: Configuration, arguments: argparse.Namespace) -> None:
    with synced_database(configuration.settings) as database:
        database.write(tokens.revoke, arguments.id)
    print(f"Token {arguments.id} is revoked.")
