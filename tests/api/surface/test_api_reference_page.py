"""/docs in Chromium, under its content security policy."""

import pytest
from playwright.sync_api import expect

from placement.api.reference import curl, sample_fleet
from placement.api.reference.examples import all_examples
from placement.model.descriptions.pools import CpuManagerPolicy
from placement.model.requests.scheduling import Affinity, Strategy, TopologyPolicy
from tests.support.reference.examples import sample_service

# The page, and any part of it, whose content is wider than its box.
TOO_WIDE = """[document.documentElement, ...document.querySelectorAll("body *")]
    .filter(each => each.clientWidth && each.scrollWidth > each.clientWidth + 1)
    .map(each => each.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def docs(browser, tmp_path_factory):
    with sample_service(tmp_path_factory.mktemp("sample")) as service:
        tab = browser.new_page(viewport={"width": 390, "height": 844})
        tab.goto(f"{service.url}/docs")
        yield tab


@pytest.mark.parametrize(("width", "is_open"), [(390, False), (390, True), (768, True)])
def test_nothing_scrolls_sideways(docs, width, is_open):
    docs.set_viewport_size({"width": width, "height": 844})
    docs.locator("details").evaluate_all("(all, open) => all.forEach(d => d.open = open)", is_open)

    assert docs.evaluate(TOO_WIDE) == []


def test_one_click_selects_a_whole_command(docs):
    docs.locator("#example-schedule .command").click()

    command = curl.command(all_examples()["schedule"], sample_fleet.days_to_today())
    assert docs.evaluate("getSelection().toString()").strip() == command


def test_each_policy_and_strategy_is_explained(docs):
    choices = [*TopologyPolicy, *Strategy, *Affinity, *CpuManagerPolicy]

    expect(docs.locator("main li > code:first-child")).to_have_text(list(map(str, choices)))


def test_it_gives_its_own_address_and_links_to_the_fleet_page(docs):
    service = docs.url.removesuffix("/docs")

    link = docs.get_by_role("link", name="the fleet page").evaluate("link => link.href")

    assert link == f"{service}/ui"
    assert (
        docs.locator(".command").first.inner_text().startswith(f"export PLACEMENT_URL={service}\n")
    )
