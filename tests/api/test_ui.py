"""The fleet page in Chromium, against a real server beneath a prefix."""

import contextlib
import os
import shutil

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect, sync_playwright
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from placement.api.app import create_app
from placement.api.auth import authenticators
from placement.db import schema
from placement.db.connection.database import Database
from placement.db.tables import provider_states
from placement.model.settings import DatabaseSettings
from tests.support import apps, databases, servers
from tests.support.api import Api, uuid_of
from tests.support.scheduling import NUMA

MARKUP = "<script>document.title='ran'</script><img src=x>"
HOSTS = ["node2", "node10", MARKUP, "silent", "spare"]  # in the map's order


def authenticate(request):
    return (
        authenticators.noauth2(request)
        if request.headers["X-Auth-Token"] in ("admin", "guest")
        else None
    )


@contextlib.contextmanager
def site(folder):
    """The page's URL, and the API and database behind it."""
    with (
        databases.scratch_database(folder, "sqlite") as url,
        contextlib.closing(Database(DatabaseSettings(url))) as database,
    ):
        database.write(schema.sync)
        app = create_app(apps.settings_for(url), database, authenticate, apps.default_policy())
        with servers.threaded_server(DispatcherMiddleware(NotFound(), {"/placement": app})) as host:
            yield f"{host}/placement/ui", Api(app), database


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with site(tmp_path_factory.mktemp("fleet")) as (url, api, database):
        api.provider("node2")
        node = api.provider("node2:numa0", "node2", [NUMA], PCPU={"total": 4, "reserved": 1})
        api.provider("node2:fpga0", "node2:numa0", ["CUSTOM_FUNCTION_SSL"], FPGA_CONTEXT=1)
        cpus = {"cores": [[0, 1], [2, 3]], "reserved": [0]}
        api.put(f"/resource_providers/{node}/cpus", cpus, expect=200)
        api.claim("job", {"node2:numa0": {"PCPU": 2}}, project=MARKUP)
        for name in HOSTS[1:]:
            api.provider(name, PCPU=1)
        api.put("/pools/rack", {"hosts": "node2,node10"}, expect=200)
        status = {"enabled": False, "reason": MARKUP}
        api.put(f"/resource_providers/{uuid_of(MARKUP)}/status", status, expect=200)
        api.post(f"/resource_providers/{uuid_of('silent')}/heartbeat", {"ttl": 1}, expect=204)
        expiry = sa.update(provider_states).values(alive_until=provider_states.c.last_seen - 1)
        database.write(lambda connection: connection.execute(expiry))
        yield url


@pytest.fixture(scope="module")
def browser():
    named = os.environ.get("PLACEMENT_TEST_BROWSER")
    path = shutil.which(named or "chromium")
    if not path and not named:
        pytest.skip("There is no chromium on PATH, and PLACEMENT_TEST_BROWSER names no browser.")
    assert path, f"PLACEMENT_TEST_BROWSER is {named}, which is not installed."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab):
    """It fails the test on a script error, or on anything that the page's policy had to block."""
    yield tab
    faults = [str(error) for error in tab.page_errors()]
    faults += [each.text for each in tab.console_messages() if "Content Security" in each.text]
    tab.evaluate("sessionStorage.clear()")
    assert faults == []


def sign_in(page, url, token="admin"):
    page.goto(url)
    page.keyboard.insert_text(token)
    page.keyboard.press("Enter")


def expect_hosts(page, names):
    expect(page.locator("#map .cell b")).to_have_text(names)


def test_the_token_stays_in_the_tab_until_it_is_forgotten(page, fleet):
    sign_in(page, fleet, " admin ")
    expect_hosts(page, HOSTS)
    page.reload()
    expect_hosts(page, HOSTS)

    assert page.url == fleet
    assert [each.url for each in page.requests() if "admin" in each.url] == []
    assert page.context.storage_state() == {"cookies": [], "origins": []}

    page.click("#forget")

    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0
    assert "node2" not in page.content()


@pytest.mark.parametrize(
    ("token", "message"), [("wrong", "refused that token"), ("“admin”", "ASCII"), ("guest", "403")]
)
def test_a_token_that_does_not_serve_is_explained(page, fleet, token, message):
    sign_in(page, fleet, token)

    expect(page.get_by_role("alert")).to_contain_text(message)


def test_the_map_shows_use_pools_and_states(page, fleet):
    sign_in(page, fleet)

    expect(page.locator("#totals")).to_have_text("5 hosts · 2 of 7 PCPU used · 1 disabled · 1 down")
    expect(page.locator(".pool-title b")).to_have_text(["rack", "In no pool"])
    cells = page.locator("#map .cell")
    expect(cells.locator("span")).to_have_text(["66%", "0%", "disabled", "down", "0%"])
    marks = cells.evaluate_all("all => all.map(cell => getComputedStyle(cell).backgroundImage)")
    assert [mark.count("gradient") for mark in marks] == [0, 0, 1, 2, 0]

    page.get_by_label("Use of").select_option("FPGA_CONTEXT")

    expect(cells.nth(0)).to_have_accessible_name("node2: 0 of 1 FPGA_CONTEXT used")
    expect(cells.nth(1)).to_have_accessible_name("node10: no FPGA_CONTEXT")


def test_search_finds_a_host_by_its_device_and_opens_it(page, fleet):
    sign_in(page, fleet)
    page.fill("#search", "nowhere")
    expect(page.locator("#totals")).to_have_text("No provider has “nowhere” in its name.")

    page.fill("#search", "fpga")
    page.keyboard.press("Enter")

    expect_hosts(page, ["node2"])
    expect(page.locator("#host .numa li .tag")).to_have_text(["CUSTOM_FUNCTION_SSL"])
    expect(page.locator(".usage")).to_have_text(["PCPU1 free of 3", "FPGA_CONTEXT1 free of 1"])
    job = uuid_of("job")
    titles = page.locator(".cores .cpu").evaluate_all("all => all.map(cpu => cpu.title)")
    assert titles == ["CPU 0: reserved", "CPU 1: free", f"CPU 2: {job}", f"CPU 3: {job}"]
    expect(page.locator("#host td")).to_contain_text(["A", f"{job}INSTANCE · {MARKUP}", "2 PCPU"])


def test_a_device_that_is_missing_is_marked(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        gpu = {"name": "h:gpu:0000:3b:00.0", "parent": "h", "inventories": {"PGPU": {"total": 1}}}
        for providers in ([{"name": "h"}, gpu], [{"name": "h"}]):
            api.post("/reports", {"reporter": "r", "ttl": 600, "providers": providers}, expect=200)
        sign_in(page, url)
        expect_hosts(page, ["h"])

        page.fill("#search", "gpu")
        page.keyboard.press("Enter")

        expect(page.locator("#host li .tag")).to_have_text(["missing"])
        expect(page.locator(".usage")).to_have_text(["PGPU0 free of 0"])


def test_the_map_is_one_tab_stop_and_the_keys_move_in_it(page, fleet):
    sign_in(page, fleet)
    expect_hosts(page, HOSTS)
    page.focus("#class")
    page.keyboard.press("Tab")
    moves = [
        ("ArrowRight", "node10"),
        ("ArrowDown", "silent"),
        ("ArrowDown", "silent"),
        ("End", "spare"),
        ("ArrowUp", "node10"),
        ("PageDown", MARKUP),
        ("Home", "node2"),
        ("ArrowLeft", "node2"),
    ]

    for key, host in moves:
        page.keyboard.press(key)
        assert page.get_attribute("#map", "aria-activedescendant") == uuid_of(host), key

    expect(page.locator("#map .current")).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    expect(page.locator("#host h2")).to_have_text("node2")
    page.keyboard.press("Tab")
    expect(page.locator("#query")).to_be_focused()


def test_markup_in_names_and_reasons_stays_text(page, fleet):
    sign_in(page, fleet)

    page.get_by_role("option", name=MARKUP).click()

    expect(page.locator("#host h2, #host .notice")).to_have_text([MARKUP, MARKUP])
    assert page.locator("main script, main img").count() == 0
    assert page.title() == "Fleet Placement"


def test_an_explanation_is_drawn(page, fleet):
    def ask(query):
        page.fill("#query", query)
        page.keyboard.press("Enter")

    sign_in(page, fleet)

    ask(" '/placement/allocation_candidates?resources=PCPU%3A3 &limit=5' ")
    expect(page.locator("#explanation .notice")).to_contain_text("It does not fit now.")
    expect(page.locator(".steps li").first).to_contain_text("5 hosts")
    expect(page.locator(".steps > .bad")).to_have_text("3 PCPU free in all blocks0 hosts")
    expect(page.locator(".misses")).to_contain_text("node2 has 1 PCPU free")

    for query, verdict in [
        ("resources=PCPU:1", "It fits."),
        ("resources=PCPU:9", "It cannot fit,"),
    ]:
        ask(query)
        expect(page.locator("#explanation .notice b")).to_have_text(verdict)

    ask("resources=NO_SUCH_CLASS:1")
    expect(page.get_by_role("alert")).to_contain_text("NO_SUCH_CLASS")
    expect(page.locator("#explanation")).to_be_empty()


def test_the_theme_follows_the_system_until_it_is_switched(page, fleet):
    page.emulate_media(color_scheme="dark")
    page.goto(fleet)
    expect(page.locator("#sign-in")).to_have_css("background-color", "rgb(23, 30, 39)")

    page.click("#theme")

    expect(page.locator("#sign-in")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_an_empty_fleet_then_one_of_several_pages_then_no_service(page, tmp_path):
    def in_pages_of_two(route):
        route.continue_(url=route.request.url.replace("limit=1000", "limit=2"))

    with site(tmp_path) as (url, api, _):
        sign_in(page, url)
        expect(page.get_by_text("There are no hosts yet.")).to_be_visible()

        names = [f"host{number}" for number in range(5)]
        for name in names:
            api.provider(name)
        page.route("**/trees/summary?*", in_pages_of_two, times=1)
        page.click("#refresh")
        expect_hosts(page, names)
        assert "marker=" in page.requests()[-1].url

    page.click("#refresh")

    expect(page.get_by_role("alert")).to_contain_text("The service did not answer.")
    expect(page.locator("#map")).to_be_hidden()
