"""placement serve: preparing the database and the first token, and running gunicorn."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import flask
from gunicorn.app.base import BaseApplication
from gunicorn.util import parse_address

from placement.client.discovery import read_token
from placement.cmd import common
from placement.conf.loading import load
from placement.db import schema
from placement.db.connection.database import Database
from placement.db.readiness import wait_for_server
from placement.model import local
from placement.model.errors import SetupError
from placement.model.text_files import Unreadable
from placement.service import tokens
from placement.wsgi import assembly

_GUNICORN_OPTIONS = {
    "worker_class": "placement.wsgi.worker.Worker",
    "threads": 4,
    "limit_request_line": 8190,  # the most that gunicorn allows, short of no limit
    "control_socket_disable": True,  # it would go in a home folder that hosts may share
    "loglevel": "warning",
    "proc_name": "placement",
}


def run(config_files: Sequence[str], bind: str, workers: int) -> None:
    _check_address(bind)
    _log_as_a_service()
    configuration = load(config_files, local_database=True)
    wait_for_server(configuration.settings.database)
    notes = []
    with closing(Database(configuration.settings.database)) as database:
        database.write(schema.sync)
        if configuration.settings.auth_strategy == "token":
            _provide_admin_token(database, local.admin_token_path())
            notes.append(f"The admin token is in {local.admin_token_path()}")

    def announce(arbiter: Any) -> None:
        print(f"Serving on {arbiter.LISTENERS[0]}", *notes, sep="\n", flush=True)

    _Gunicorn(assembly.start(configuration), bind=bind, workers=workers, when_ready=announce).run()


def _check_address(bind: str) -> None:
    try:
        address = parse_address(bind)
    except RuntimeError as error:
        raise SetupError(f"--bind: {error}") from error
    if isinstance(address, tuple) and not 0 <= address[1] < 2**16:
        raise SetupError(f"--bind: {address[1]} is not a valid port number.")


def _log_as_a_service() -> None:
    """Undo cliff's logging for short commands, which has bare lines and builds debug records."""
    root = logging.getLogger()
    root.setLevel(logging.WARNING)
    for handler in root.handlers:
        handler.setFormatter(logging.Formatter(assembly.LOG_FORMAT))


def _provide_admin_token(database: Database, path: Path) -> None:
    """Write a new admin token to `path`, unless it holds one that this database issued.

    So a token that was revoked is not replaced.
    """
    if (token := _token_in(path)) and database.read(tokens.was_issued, token):
        return
    database.author = common.author("placement serve")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file has mode 0600 from the start, and the rename shows it whole or not at all.
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(database.write(tokens.create, ("admin", "service"), "local-admin") + "\n")
    Path(draft.name).replace(path)


def _token_in(path: Path) -> str | None:
    """Return the token in the file, or None if the file is missing or holds something else."""
    try:
        return read_token(path) if path.exists() else None
    except Unreadable:
        raise
    except SetupError as error:
        logging.getLogger(__name__).warning("%s The file gets a new admin token.", error)
        return None


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    """gunicorn, embedded as a custom application that reads no command line."""

    def __init__(self, application: flask.Flask, **options: Any) -> None:
        self._application = application
        self._options = _GUNICORN_OPTIONS | options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> flask.Flask:
        return self._application
