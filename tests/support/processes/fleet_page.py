"""A server with the fleet page beneath a prefix, and what a user does on that page."""

import contextlib
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from placement.api.app import create_app
from placement.api.auth import authenticators
from placement.db import schema
from placement.db.connection.database import Database
from placement.model.settings import DatabaseSettings
from tests.support.calls import apps
from tests.support.calls.api import Api
from tests.support.processes import servers
from tests.support.storage import databases

MARKUP = "<script>document.title='ran'</script><img src=x>"


def authenticate(request):
    if request.headers.get("X-Auth-Token") == "ann:mine":
        request.environ["HTTP_X_ROLES"] = "tenant"
    return (
        authenticators.noauth2(request)
        if request.headers.get("X-Auth-Token") in ("admin", "guest", "ann:mine")
        else None
    )


@contextlib.contextmanager
def site(folder, middleware=lambda app: app):
    """The page's URL, and the API and database behind it."""
    with (
        databases.scratch_database(folder, "sqlite") as url,
        contextlib.closing(Database(DatabaseSettings(url))) as database,
    ):
        database.write(schema.sync)
        app = create_app(apps.settings_for(url), database, authenticate, apps.default_policy())
        mounted = DispatcherMiddleware(NotFound(), {"/placement": middleware(app)})
        with servers.threaded_server(mounted) as host:
            yield f"{host}/placement/ui", Api(app), database


def sign_in(page, url, token="admin"):
    # An address that differed only in its fragment would not load the page again.
    page.evaluate("location.host && history.replaceState(null, '', '/')")
    page.goto(url)
    page.keyboard.insert_text(token)
    page.keyboard.press("Enter")


def search(page, text):
    page.fill("#search", text)
    page.keyboard.press("Enter")


def explain(page, query):
    page.fill("#query", query)
    page.keyboard.press("Enter")


def state_of(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment))


def expect_verdict(page, verdict):
    expect(page.locator("#explanation .notice b")).to_have_text(verdict)


def expect_hosts(page, names):
    expect(page.locator("#map .cell b")).to_have_text(names)
