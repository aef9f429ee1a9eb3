"""placement-manage: the work that needs the database and not the service."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import sqlalchemy as sa

from placement.cmd import common, manage_tokens
from placement.conf.loading import load
from placement.db import engines, schema
from placement.db.database import Database
from placement.model.errors import PlacementError
from placement.model.settings import Settings

Action = Callable[[Settings, argparse.Namespace], None]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.action(load(arguments.config_files, local_database=True).settings, arguments)
    except (PlacementError, sa.exc.DBAPIError) as error:
        print(f"placement-manage: {common.one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _sync(settings: Settings, _: argparse.Namespace) -> None:
    with closing(Database(settings.database)) as database:
        database.write(schema.sync)
    url = engines.parse_url(settings.database.connection)
    print(f"The database {url.database} is at revision {schema.NEWEST_REVISION}.")


def _import(settings: Settings, arguments: argparse.Namespace) -> None:
    from placement.cmd.db_import import run

    run(settings, arguments.url)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="placement-manage",
        description="Manage the service's database. If none is configured, that is the SQLite "
        "file that `placement serve` uses.",
    )
    common.add_config_option(parser)
    topics = parser.add_subparsers(required=True)

    db = topics.add_parser("db", help="the schema and its data").add_subparsers(required=True)
    _command(db, "sync", _sync, "create or upgrade the schema")
    copy = _command(db, "import", _import, "copy a database of OpenStack Placement into this one")
    copy.add_argument("url", metavar="URL", help="the database to copy, which is only read")

    token = topics.add_parser("token", help="access tokens").add_subparsers(required=True)
    create = _command(token, "create", manage_tokens.create, "issue a token and print it, once")
    create.add_argument(
        "--role",
        action="append",
        required=True,
        dest="roles",
        metavar="ROLE",
        help="a role that the policy knows, such as admin, service or reader; may be repeated",
    )
    create.add_argument("--name", help="who holds the token (default: its roles)")
    create.add_argument("--project", help="the id of the project whose usage a reader may see")
    _command(token, "list", manage_tokens.list_all, "show every token, without its secret")
    revoke = _command(token, "revoke", manage_tokens.revoke, "refuse a token from now on")
    revoke.add_argument("id", type=int, metavar="ID", help="as `token list` shows it")
    return parser


def _command(topic: Any, name: str, action: Action, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = topic.add_parser(name, help=summary, description=summary)
    parser.set_defaults(action=action)
    return parser
