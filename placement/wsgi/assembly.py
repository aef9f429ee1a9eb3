"""Putting the service together from its configuration."""

import gc
from contextlib import closing

import flask
import sqlalchemy as sa

from placement.api.app import create_app
from placement.api.auth import authenticators
from placement.api.auth.authenticators import Authenticator
from placement.api.auth.policy import Policy
from placement.conf import values
from placement.conf.loading import Configuration
from placement.db import schema, unfinished_import
from placement.db.connection.database import Database
from placement.db.connection.standby import Standby
from placement.db.readiness import wait_for_server
from placement.model.errors import PlacementError
from placement.model.identity import Identity
from placement.wsgi import logs, middleware
from placement.wsgi.sweeper import Sweeper

START_UP_ERRORS = (PlacementError, sa.exc.DBAPIError, OSError)
LOG_FORMAT = "%(asctime)s %(process)d %(levelname)s %(name)s %(message)s"
# One large answer makes tens of thousands of objects and no cycles among them.
_GC_THRESHOLDS = (50_000, 20, 100)


def assemble(configuration: Configuration, standby: Standby | None = None) -> flask.Flask:
    """Return the application. No connection is left open, so the server may fork after this."""
    settings = configuration.settings
    database = Database(settings.database, serving=True, standby=standby)
    with closing(Database(settings.database)) as setting_up, values.checked(configuration.oslo):
        authenticate = authenticators.authenticator(
            settings.auth_strategy, database, configuration.oslo
        )
        if settings.database.sync_on_startup:
            setting_up.write(schema.sync)
        else:
            setting_up.read(schema.require_newest)
            setting_up.write(schema.complete)
        setting_up.read(unfinished_import.refuse)
        if setting_up.read(unfinished_import.can_begin):
            authenticate = _refusing_unfinished_import(authenticate, database)
        application = create_app(settings, database, authenticate, Policy(configuration.oslo))
        layers = middleware.wrap(application.wsgi_app, configuration)
    # Flask's documented way to add middleware, which keeps the application a Flask object.
    application.wsgi_app = layers  # type: ignore[assignment,method-assign]
    return application


def _refusing_unfinished_import(authenticate: Authenticator, database: Database) -> Authenticator:
    """Return `authenticate`, made to raise Unavailable while an import is unfinished.

    An import can begin under a running service until the database has a provider. From then on,
    this makes no query. Should the database become empty again, `providers.create` still refuses.
    """
    can_begin = True

    def checked(request: flask.Request) -> Identity | None:
        nonlocal can_begin
        identity = authenticate(request)
        if identity and can_begin:
            database.read_autocommit(unfinished_import.hold_off)
            can_begin = database.read_autocommit(unfinished_import.can_begin)
        return identity

    return checked


def start(configuration: Configuration) -> flask.Flask:
    """Return the application, and set the process up to serve it: logging, sweeper and GC."""
    logs.set_up(configuration)
    wait_for_server(configuration.settings.database)
    sweeper = Sweeper(configuration.settings)
    application = assemble(configuration, sweeper.standby)
    sweeper.start()
    # Start-up's objects never die. Frozen, they are not scanned, and stay shared after a fork.
    gc.collect()
    gc.freeze()
    gc.set_threshold(*_GC_THRESHOLDS)
    return application
