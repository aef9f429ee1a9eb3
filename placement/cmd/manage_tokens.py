"""placement-manage token create, list and revoke."""

import argparse
from collections.abc import Iterator
from contextlib import closing, contextmanager

from prettytable import PrettyTable

from placement.db import schema
from placement.db.database import Database
from placement.model.settings import Settings
from placement.service import tokens


def create(settings: Settings, arguments: argparse.Namespace) -> None:
    with _synced_database(settings) as database:
        print(database.write(tokens.create, arguments.roles, arguments.name, arguments.project))


def list_all(settings: Settings, _: argparse.Namespace) -> None:
    table = PrettyTable(["ID", "Name", "Roles", "Project", "Created (UTC)", "Revoked (UTC)"])
    table.align = "l"
    with _synced_database(settings) as database:
        for token in database.read(tokens.list_all):
            holder = [token.name, ",".join(token.roles), token.project_id or ""]
            table.add_row([token.id, *holder, token.created_at, token.revoked_at or ""])
    print(table)


def revoke(settings: Settings, arguments: argparse.Namespace) -> None:
    with _synced_database(settings) as database:
        database.write(tokens.revoke, arguments.id)
    print(f"Token {arguments.id} is revoked.")


@contextmanager
def _synced_database(settings: Settings) -> Iterator[Database]:
    with closing(Database(settings.database)) as database:
        database.read(schema.require_newest)
        yield database
