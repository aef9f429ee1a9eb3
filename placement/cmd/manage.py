"""placement-manage: the work that needs the database and not the service."""

import argparse
from collections.abc import Sequence

from placement.cmd import manage_db, manage_moving, manage_tokens
from placement.cmd.tool import Tool, Topic


def main(argv: Sequence[str] | None = None) -> int:
    tool = Tool("placement-manage", "Manage the service's database.")
    db = tool.topic("db", "the schema and its data")
    _add_db_commands(db)
    _add_moving_commands(db)
    _add_token_commands(tool.topic("token", "access tokens"))
    return tool.run(argv)


def _add_db_commands(db: Topic) -> None:
    db.command("sync", manage_db.sync, "create or upgrade the schema")
    db.command("version", manage_db.version, "print the schema's revision, or None")
    stamp = db.command("stamp", manage_db.stamp, "record a revision without migrating to it")
    stamp.add_argument("revision", metavar="REVISION", help="such as 0001, or head")
    migrate = db.command(
        "online_data_migrations",
        manage_db.migrate_data,
        "confirm that no data is left to migrate",
        error_status=manage_db.FAILED,
    )
    migrate.add_argument("--max-count", metavar="N", help="the most rows to migrate")
    verify = db.command(
        "verify",
        manage_db.verify,
        "work out all that is stored twice, and name each difference",
        error_status=manage_db.FAILED,
    )
    verify.add_argument("--repair", action="store_true", help="also mend them, while writes wait")


def _add_moving_commands(db: Topic) -> None:
    import_ = db.command(
        "import", manage_moving.import_, "copy a database of OpenStack Placement here"
    )
    what = import_.add_mutually_exclusive_group(required=True)
    what.add_argument(
        "url", nargs="?", metavar="URL", help="the database to copy, which is only read"
    )
    what.add_argument(
        "--abandon",
        action="store_true",
        help="give up an import that failed, so that the empty database may be served",
    )
    export = db.command(
        "export", manage_moving.export, "copy this database into one of OpenStack Placement"
    )
    export.add_argument("url", metavar="URL", help="an empty database that it has synced")
    for command in import_, export:
        command.add_argument(
            "--final",
            action=argparse.BooleanOptionalAction,
            default=True,
            help="fail if the source changes during the copy (the default); "
            "a rehearsal says --no-final",
        )


def _add_token_commands(token: Topic) -> None:
    create = token.command("create", manage_tokens.create, "issue a token and print it, once")
    create.add_argument(
        "--role",
        action="append",
        required=True,
        dest="roles",
        metavar="ROLE",
        help="a role that the policy knows, such as admin, scheduler or tenant; may be repeated",
    )
    create.add_argument("--name", help="who holds the token (default: its roles)")
    create.add_argument("--project", help="the id of a tenant's or a reader's project")
    create.add_argument(
        "--expires", metavar="WHEN", help="a duration such as 90d, or a time (default: never)"
    )
    create.add_argument("--hosts", help="for an agent: the hosts that it may write, as in n[1-8]")
    token.command("list", manage_tokens.list_all, "show every token, without its secret")
    revoke = token.command("revoke", manage_tokens.revoke, "refuse a token from now on")
    revoke.add_argument("id", type=int, metavar="ID", help="as `token list` shows it")
