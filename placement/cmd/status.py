"""placement-status: whether this release can run with its configuration and its database."""

import argparse
import json
import logging
from collections.abc import Callable, Sequence
from enum import IntEnum

import sqlalchemy as sa
from oslo_config import cfg
from oslo_log import log
from oslo_middleware.opts import list_opts_cors
from prettytable import PrettyTable

from placement.api.auth import authenticators
from placement.api.auth.policy import Policy
from placement.cmd.tool import Tool, open_database
from placement.conf import values
from placement.conf.loading import Configuration
from placement.db import schema, unfinished_import
from placement.db.connection.database import Database
from placement.model.error_text import one_line
from placement.model.errors import SetupError
from placement.service.moving.importing import rehearsal

_TITLE = "Upgrade Check Results"
_COULD_NOT_CHECK = 255
_EMPTY = (
    "The database has no providers. That is right for a new deployment. To take over from "
    "OpenStack Placement, run `placement-manage db import` before the service starts."
)


class Result(IntEnum):
    """The result of one check. The worst of them is the exit status."""

    SUCCESS = 0
    WARNING = 1
    FAILURE = 2


Finding = tuple[Result, str | None]


def main(argv: Sequence[str] | None = None) -> int:
    tool = Tool("placement-status", "Check the service's database, policy and Keystone.")
    check = tool.topic("upgrade", "readiness for this release").command(
        "check",
        _check,
        "run the checks, and exit with 0 if all is ready, 1 on a warning, 2 on a failure, "
        "or 255 if it cannot tell",
        error_status=_COULD_NOT_CHECK,
    )
    check.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return tool.run(argv)


def _check(configuration: Configuration, arguments: argparse.Namespace) -> int:
    configuration.reread(_register_web_options)
    with open_database(configuration.settings) as database:
        findings = {"Schema": database.read(_schema), "Policy": _policy(configuration.oslo)}
        findings |= _authentication(configuration, database, debug=arguments.debug)
    print(_as_json(findings) if arguments.json else _as_table(findings))
    return int(max(result for result, _ in findings.values()))


def _register_web_options(conf: cfg.ConfigOpts) -> None:
    """Register the options that only the service reads, so that their values are checked."""
    log.register_options(conf)
    for section, options in list_opts_cors():
        conf.register_opts(options, section)


def _schema(connection: sa.Connection) -> Finding:
    """Return whether the schema is this release's.

    An older revision only warns, since this check comes before `db sync` in an upgrade.
    """
    revision = None
    try:
        revision = schema.current_revision(connection)
        schema.require_newest(connection)
        unfinished_import.refuse(connection)
    except SetupError as error:
        behind = revision is not None and revision < schema.NEWEST_REVISION
        return Result.WARNING if behind else Result.FAILURE, str(error)
    if rehearsal.is_marked(connection):
        return Result.WARNING, rehearsal.EXPLANATION
    return Result.SUCCESS, _EMPTY if unfinished_import.can_begin(connection) else None


def _policy(conf: cfg.ConfigOpts) -> Finding:
    try:
        note = Policy(conf).warning
    except SetupError as error:
        return Result.FAILURE, f"The policy cannot be loaded: {one_line(error)}"
    return Result.SUCCESS, note


def _authentication(
    configuration: Configuration, database: Database, debug: bool
) -> dict[str, Finding]:
    """Return the findings on Keystone and its token cache, or on a strategy that cannot start."""
    if not debug:
        # Its advice on options would bury the report.
        logging.getLogger("keystonemiddleware").setLevel(logging.CRITICAL + 1)
    strategy = configuration.settings.auth_strategy
    try:
        with values.checked(configuration.oslo):
            if strategy != "keystone":
                authenticators.authenticator(strategy, database, configuration.oslo)
                return {}
            keystone = authenticators.keystone(configuration.oslo)
    except SetupError as error:
        return {"Authentication": (Result.FAILURE, one_line(error))}
    attempts = {"Keystone": keystone.try_keystone, "Token cache": keystone.try_cache}
    return {name: _trial(configuration.oslo, each) for name, each in attempts.items()}


def _trial(conf: cfg.ConfigOpts, attempt: Callable[[], str | None]) -> Finding:
    try:
        with values.checked(conf):
            warning = attempt()
    except SetupError as error:
        return Result.FAILURE, one_line(error)
    return Result.WARNING if warning else Result.SUCCESS, warning


def _as_json(findings: dict[str, Finding]) -> str:
    checks = [
        {"check": name, "result": result, "details": details}
        for name, (result, details) in findings.items()
    ]
    return json.dumps({"name": _TITLE, "checks": checks})


def _as_table(findings: dict[str, Finding]) -> str:
    table = PrettyTable([_TITLE], align="l", max_width=76)
    for name, (result, details) in findings.items():
        cell = f"Check: {name}\nResult: {result.name.title()}\nDetails: {details}"
        table.add_row([cell], divider=True)
    return table.get_string()
