"""The fleet page in Chromium, against a real server beneath a prefix."""

import json
import logging
import re
from pathlib import Path
from urllib.parse import quote

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from placement.cli.fleet_files.reading import FleetFile
from placement.db.tables import provider_states
from placement.model.requests.scheduling import TopologyPolicy
from placement.wsgi import request_log
from tests.keystone import stand_in
from tests.support.calls import outages
from tests.support.calls.api import uuid_of
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import NUMA, schedule
from tests.support.processes import servers
from tests.support.processes.fleet_page import (
    MARKUP,
    expect_hosts,
    expect_verdict,
    explain,
    search,
    sign_in,
    site,
    state_of,
)
from tests.support.processes.hosts import configured_api

HOSTS = ["node2", "node10", MARKUP, "silent", "spare"]  # in the map's order
PROJECT = "<img src=x>"
LONG_NAMES = [f"compute-prod-eu-west-0{number}.example.org" for number in range(1, 7)]
SAMPLE = (Path(__file__).parents[3] / "etc/fleet.yaml").read_bytes()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, proxy):
    def behind_proxy(app):
        proxy.app = app
        return proxy

    with site(tmp_path_factory.mktemp("fleet"), behind_proxy) as (url, api, database):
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
def sample(tmp_path_factory):
    """The sample fleet, with awkward names, quotas and reservations."""
    with site(tmp_path_factory.mktemp("sample")) as (url, api, database):
        api.post("/fleet/apply", FleetFile(SAMPLE).body, expect=200)
        for name in ("compute-10", "Österreich-1", *LONG_NAMES):
            api.provider(name, VGPU=4)
        api.put("/pools/accel", {"hosts": "compute-10"}, expect=200)
        diary = Diary(api, database)
        diary.book("now", {"VGPU": 1}, 0, 2, project="video", hosts=["compute-10"])
        diary.book("later", {"VGPU": 3}, 2, 4, project=PROJECT, hosts=["Österreich-1"])
        api.set_enabled("Österreich-1", False)
        for project, limits in {"idle": {"PCPU": 0}, "video": {"VGPU": 4}}.items():
            api.put(f"/quotas/{project}", {"limits": limits}, expect=200)
        api.put(f"/quotas/{quote(PROJECT)}", {"limits": {"VGPU": 2}}, expect=200)
        yield url


def test_the_map_is_grouped_by_a_level_that_the_address_keeps(page, tmp_path):
    block = "<img src=x>"
    racks = {(block, "r1"): "n1,n2", (block, "r2"): "n3", ("b2", "r1"): "n4"}
    with site(tmp_path) as (url, api, _):
        for number in range(1, 6):
            api.provider(f"n{number}", VCPU=4)
        sign_in(page, url)
        titles, menu = page.locator(".pool-title b"), page.get_by_label("Group by")
        expect(titles).to_have_text(["In no pool"])
        expect(menu).to_be_hidden()
        domains = [{"path": path, "hosts": hosts} for path, hosts in racks.items()]
        api.put("/topology", {"levels": [MARKUP, "rack"], "domains": domains}, expect=200)
        page.click("#refresh")

        menu.select_option(MARKUP)
        expect(titles).to_have_text([block, "b2", "In no domain"])
        expect(page.locator(".pool-title").first).to_contain_text("3 hosts · 0 of 12 VCPU used")
        menu.select_option("rack")
        page.reload()
        expect(titles).to_have_text([f"{block}/r1", f"{block}/r2", "b2/r1", "In no domain"])
        assert state_of(page) == {"level": "rack"}
        page.go_back()
        expect(menu).to_have_value(MARKUP)

        search(page, "R1")
        expect_hosts(page, ["n1", "n2", "n4"])
        expect(page.locator("#host .tag", has_text="domain")).to_have_text(f"domain {block}/r1")
        assert page.locator("main img").count() == 0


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
    ("token", "message"),
    [("wrong", "refused that token"), ("“admin”", "ASCII"), ("guest", "with the role scheduler")],
)
def test_a_token_that_does_not_serve_is_explained(page, fleet, token, message):
    sign_in(page, fleet, token)

    expect(page.get_by_role("alert").first).to_contain_text(message)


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


def test_the_map_and_the_host_card_name_a_maintenance_window(page, tmp_path):
    with site(tmp_path) as (url, api, database):
        for name in ("free", "later", "open"):
            api.provider(name, PCPU=1)
        api.provider("open:numa0", "open")
        at = Diary(api, database).at
        api.put("/maintenance/fans", {"hosts": "open", "reason": MARKUP}, expect=200)
        api.put("/maintenance/BIOS", {"hosts": "later", "start": at(2), "end": at(3)}, expect=200)
        sign_in(page, url)

        cells = page.locator("#map .cell")
        expect(cells.locator("span")).to_have_text(["0%", "0%", "maintenance"])
        expect(page.locator("#totals")).to_contain_text("used · 1 in maintenance")
        expect(cells.nth(1)).to_have_accessible_name(re.compile("maintenance BIOS from .* until"))
        marks = cells.evaluate_all("all => all.map(cell => getComputedStyle(cell).backgroundImage)")
        assert [mark.count("gradient") for mark in marks] == [0, 0, 1]

        cells.nth(2).click()

        notice = re.compile(f"^maintenance fans from .* until it is deleted: {re.escape(MARKUP)}$")
        expect(page.locator("#host .notice")).to_have_text(notice)
        expect(page.locator("#host .tag.bad")).to_have_text(["maintenance", "withheld"])

        for text, names in (("maintenance", ["later", "open"]), ("bios", ["later"])):
            page.fill("#search", text)
            expect_hosts(page, names)


def test_search_finds_a_host_by_its_device_and_opens_it(page, fleet):
    sign_in(page, fleet)
    page.fill("#search", "nowhere")
    expect(page.locator("#totals")).to_have_text(
        "No name, uuid, pool, domain or state matches “nowhere”."
    )

    page.fill("#search", "fpga")
    page.keyboard.press("Enter")

    expect_hosts(page, ["node2"])
    expect(page.locator("#host .numa li .tag")).to_have_text(["CUSTOM_FUNCTION_SSL"])
    expect(page.locator(".usage")).to_have_text(
        ["PCPU1 free of 3total 4, reserved 1", "FPGA_CONTEXT1 free of 1total 1, reserved 0"]
    )
    job = uuid_of("job")
    titles = page.locator(".cores .cpu").evaluate_all("all => all.map(cpu => cpu.title)")
    assert titles == ["CPU 0: reserved", "CPU 1: free", f"CPU 2: {job}", f"CPU 3: {job}"]
    expect(page.locator("#host td")).to_contain_text(["A", f"{job}INSTANCE · {MARKUP}", "2 PCPU"])


def test_a_moving_consumer_is_shown_on_both_hosts(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        for name in ("old", "new"):
            api.provider(name, VCPU=4)
        api.claim("job", {"old": {"VCPU": 2}})
        body = {"groups": {"app": {"resources": {"VCPU": 3}}}}
        api.post(f"/consumers/{uuid_of('job')}/move", body, expect=200)
        sign_in(page, url)
        expect_hosts(page, ["new", "old"])

        for index, held in enumerate(["3 VCPU", "2 VCPU"]):
            page.locator("#map .cell").nth(index).click()
            expect(page.locator("#host td")).to_contain_text(["moving from old to new", held])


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
        expect(page.locator(".usage")).to_contain_text("PGPU0 free of 0")
        expect(page.locator("#map .degraded span")).to_have_text("parts missing")


def test_the_map_is_one_tab_stop_and_the_keys_move_in_it(page, fleet):
    sign_in(page, fleet)
    expect_hosts(page, HOSTS)
    page.focus("#order")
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
    expect(page.locator("#host-card")).to_be_focused()


def test_markup_in_names_and_reasons_stays_text(page, fleet):
    sign_in(page, fleet)

    page.get_by_role("option", name=MARKUP).click()

    expect(page.locator("#host h2, #host .notice")).to_have_text([MARKUP, MARKUP])
    assert page.locator("main script, main img").count() == 0
    assert page.title() == f"{MARKUP} · Fleet Placement"


def test_an_explanation_is_drawn(page, fleet):
    sign_in(page, fleet)

    explain(page, " '/placement/allocation_candidates?resources=PCPU%3A3 &limit=5' ")
    expect(page.locator("#explanation .notice")).to_contain_text("It does not fit now.")
    expect(page.locator(".steps li").first).to_contain_text("5 hosts")
    expect(page.locator(".steps > .bad")).to_have_text("3 PCPU free in all blocks0 hosts")
    expect(page.locator(".misses")).to_contain_text("node2 has 1 PCPU free")

    for query, verdict in [
        ("resources=PCPU:1", "It fits."),
        ("resources=PCPU:9", "It cannot fit,"),
    ]:
        explain(page, query)
        expect_verdict(page, verdict)

    explain(page, "resources=NO_SUCH_CLASS:1")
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
        assert any("marker=" in each.url for each in page.requests())

    page.click("#refresh")

    expect(page.locator("#fleet-error")).to_contain_text("The service did not answer.")
    expect(page.locator("#map")).to_be_hidden()


def test_the_address_holds_the_view_through_reload_back_and_a_link(page, fleet):
    def expect_view():
        expect_hosts(page, ["node2", "node10"])
        expect(page.locator("#host h2")).to_have_text("node2")
        expect(page.get_by_role("option", selected=True, name="node2")).to_be_visible()
        expect(page.locator("#search")).to_have_value("node")
        expect(page.locator("#class")).to_have_value("FPGA_CONTEXT")
        expect(page.locator("#query")).to_have_value(view["query"])
        expect_verdict(page, "It fits.")

    view = {"search": "node", "host": "node2", "class": "FPGA_CONTEXT"}
    view["query"] = "resources=PCPU:1&limit=1"
    sign_in(page, fleet)
    search(page, "node")
    expect(page.locator("#host h2")).to_have_text("node2")
    page.select_option("#class", "FPGA_CONTEXT")
    explain(page, view["query"])
    assert state_of(page) == view

    page.get_by_role("option", name="node10").click()
    page.reload()
    expect(page.locator("#host h2")).to_have_text("node10")
    page.go_back()
    expect_view()

    link = page.url
    page.click("#forget")
    assert state_of(page) == {}
    sign_in(page, link)
    expect_view()


def test_back_undoes_a_search_in_one_step(page, fleet):
    sign_in(page, fleet)
    for text, names in (("s", [MARKUP, "silent", "spare"]), ("sp", ["spare"])):
        page.fill("#search", text)
        expect_hosts(page, names)

    page.go_back()

    expect_hosts(page, HOSTS)
    expect(page.locator("#search")).to_have_value("")


def test_the_page_shows_the_states_and_the_free_room_of_the_service(page, tmp_path):
    with site(tmp_path) as (url, api, database):
        outages.troubled_fleet(api, database)
        outages.whole_cores_host(api)
        api.claim("guest", {"cores": {"PCPU": 6}})
        sign_in(page, f"{url}#host=cores")

        expect(page.locator(".usage")).to_contain_text("PCPU0 free of 7")
        expect(page.locator("#map .heat5")).to_have_attribute("data-name", "cores")
        expect(page.locator("#map .disabled b")).to_have_text(["marked", "off-silent"])
        expect(page.locator("#map .down b")).to_have_text(["lost-silent"])

        page.click("[data-name=marked-node]")
        expect(page.locator("#host li > .row .tag")).to_have_text(["disabled", "withheld"])


def test_a_sharing_provider_is_not_counted_as_a_host(page, sample):
    sign_in(page, sample)

    expect(page.locator("#totals")).to_contain_text("15 hosts · 1 sharing provider ·")
    expect(page.locator(".pool-title").last).to_contain_text("10 hosts · 1 sharing provider ·")


def test_refresh_follows_the_fleet_as_it_changes(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        api.provider("host")
        api.provider("marked", traits=["COMPUTE_STATUS_DISABLED"])
        for node in ("numa0", "numa1"):
            api.provider(node, "host", [NUMA], PCPU=4)
        sign_in(page, f"{url}#host={uuid_of('numa0')}&query=resources=PCPU:1")
        expect(page.locator("#host h2")).to_have_text("host")
        expect_verdict(page, "It fits.")

        for node in ("numa0", "numa1"):
            api.set_enabled(node, False)
        page.click("#refresh")

        expect_verdict(page, "It does not fit now.")
        expect(page.locator("#map .cell span")).to_have_text(["parts disabled", "disabled"])
        expect(page.locator("#map .degraded")).not_to_have_css("background-image", "none")
        expect(page.locator("#totals")).to_contain_text("1 disabled · 1 with parts disabled")

        api.delete(f"/trees/{uuid_of('host')}", expect=200)
        page.click("#refresh")

        expect(page.get_by_role("alert")).to_contain_text("It may be retired or renamed")
        expect_hosts(page, ["marked"])


def test_enter_opens_the_exact_match(page, sample):
    sign_in(page, sample)

    for text, host in [
        ("compute-1", "compute-1"),
        ("österreich", "Österreich-1"),
        ("COMPUTE-1", "compute-1"),
        ("compute-", "compute-10"),
    ]:
        search(page, text)
        expect(page.locator("#host h2")).to_have_text(host)


def test_search_takes_a_uuid_a_pool_or_a_state(page, fleet):
    sign_in(page, fleet)

    for text, names in [
        (uuid_of("node2:fpga0").upper(), ["node2"]),
        (uuid_of("spare")[:8], ["spare"]),
        ("Rack", ["node2", "node10"]),
        ("down", ["silent"]),
        ("disabled", [MARKUP]),
    ]:
        search(page, text)
        expect_hosts(page, names)


def test_a_query_is_taken_as_people_type_or_paste_it(page, sample, tmp_path, caplog):
    query = "resources=PCPU%3A4&limit=1"
    with (
        site(tmp_path, request_log.with_request_log) as (url, _, _),
        caplog.at_level(logging.INFO, request_log.LOG.name),
    ):
        headers = {"X-Auth-Token": "admin", "OpenStack-API-Version": "placement 1.39"}
        page.request.get(url.replace("/ui", f"/allocation_candidates?{query}"), headers=headers)
        page.goto(url)  # by now the line is written
    (logged,) = (line for line in caplog.messages if query in line)
    sign_in(page, sample)

    for text, verdict in [
        (page.get_attribute("#query", "placeholder"), "It fits."),
        ("resources=PCPU:1&in_tree=compute-10", "It cannot fit,"),
        ("resources=PCPU:1&member_of=in:pinned", "It fits."),
        ("/allocation_candidates?resources=MEMORY_MB: 512", "It fits."),
        ("resources=disk_gb:1 PiB", "It cannot fit,"),
        (logged, "It fits."),
        ("resources1=VGPU:1&in_tree1=Österreich-1", "It does not fit now."),
        (f'::1 - - [01/Jan/2027] "GET /allocation_candidates?{query} HTTP/1.1" 200 9', "It fits."),
        ("resources=pcpu:1, memory_mb:1T", "It cannot fit,"),
        (
            f"curl -H 'X-Auth-Token: secret' 'http://api/allocation_candidates?{query}' -s",
            "It fits.",
        ),
    ]:
        explain(page, text)
        expect_verdict(page, verdict)
    assert state_of(page) == {"query": f"?{query}"}

    for text, message in [
        ("resources=PCPU:1&in_tree=nowhere", "no provider is named nowhere"),
        ('- 127.0.0.1 "POST /schedule" status: 409', "That holds no query"),
        ("resources=PCPU:1&member_of=nowhere", "'nowhere' is not a uuid"),
        ("TOKEN=secret curl -G $URL -d resources=PCPU:1", "That holds no query"),
    ]:
        explain(page, text)
        expect(page.get_by_role("alert")).to_contain_text(message)


def test_a_log_line_is_explained_as_it_was_sent(page, fleet):
    def logged(query, status, version="1.39"):
        request = f'"GET /placement/allocation_candidates?{query}"'
        return f"INFO [req-1] ::1 {request} status: {status} len: 53 microversion: {version}"

    one, nested = "resources=PCPU:1", "resources=PCPU%3A1%2CFPGA_CONTEXT%3A1"
    request = f"GET /allocation_candidates?{one}"
    sign_in(page, fleet)

    for text, verdict in [
        (logged(nested, 200), "It fits."),
        (logged(nested, 200, "1.28"), "It cannot fit,"),
        (logged(nested, 200, "1.29"), "It fits."),
        (
            f'"GET /allocation_candidates?{nested} HTTP/1.1" 200 53',
            "It depends on the microversion.",
        ),
        (
            f"curl -H 'OpenStack-API-Version: placement 1.17' '/allocation_candidates?{nested}'",
            "It cannot fit,",
        ),
        (json.dumps({"message": logged(nested, 200), "level": "INFO"}), "It fits."),
        (
            f'Starting request: ::1 "GET /allocation_candidates?{nested}"',
            "It depends on the microversion.",
        ),
        (
            f"curl -H 'OpenStack-API-Version: compute 2.1, placement 1.17' '?{nested}'",
            "It cannot fit,",
        ),
        (f'Starting request: ::1 "{request}"\n{logged(one, 200)}', "It fits."),
        (f"{nested} microversion: 1.17", "It cannot fit,"),
    ]:
        explain(page, text)
        expect_verdict(page, verdict)
    page.reload()
    page.press("#query", "Enter")
    expect(page.locator("#explanation")).to_contain_text(
        re.compile(r"cannot fit.*1\.17\. At 1\.39")
    )

    for text, message in [
        (
            logged("resources=pcpu:1", 400),
            "got a 400, and so no candidates. No such resource class: pcpu",
        ),
        (logged(f"{one}&in_tree=node2", 400), "'node2' is not a uuid"),
        (logged(f"{one}&limit=1", 400, "1.10"), "needs microversion 1.16"),
        (logged(one, 400), "got a 400, and so no candidates. The query is valid here now"),
        (logged(one, 401, "-"), "got a 401"),
        (f'::1 - - [01/Jan/2027] "{request} HTTP/1.1" 400 9', "at an older microversion"),
        (f"[pid: 1] {request} => generated 9 bytes in 2 msecs (HTTP/1.1 503)", "got a 503"),
        (f'api api/a 0/0/1/2/3 404 9 - - ---- 1/1/0/0/0 0/0 "{request} HTTP/1.1"', "got a 404"),
        (json.dumps({"uri": request[4:], "status": 403}), "got a 403"),
        (json.dumps({"RequestPath": request[4:], "DownstreamStatus": 401}), "got a 401"),
        (f'::1 "{request}" 403 9', "got a 403"),
        (f'path="{request[4:]}" code=500', "got a 500"),
        ("400 for GET /allocation_candidates?resources=pcpu:1", "No such resource class: pcpu"),
        (f'"GET /traits" status: 200\n{logged(one, 400)}', "several requests"),
        (f"{one} microversion: 1.8", "not at 1.8"),
        (f"{logged(one, 200)}\n{logged(nested, 200)}", "several requests"),
        (f"{one} microversion: 1.9", "candidates exist from 1.10"),
        (f'"GET /resource_providers?{one}" status: 200', "That holds no query"),
    ]:
        explain(page, text)
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.locator("#explanation")).to_be_empty()


def test_a_tenant_sees_what_others_have_as_taken_and_without_names(page, tmp_path):
    with site(tmp_path) as (url, api, database):
        for name in "shared", "full":
            host = api.provider(name, PCPU=4, PGPU=4)
            api.put(f"/resource_providers/{host}/cpus", {"cores": [[0, 1], [2, 3]]}, expect=200)
        api.claim("mine", {"shared": {"PCPU": 2}}, project="mine")
        api.claim("theirs", {"shared": {"PCPU": 1}, "full": {"PCPU": 4}}, project="secret")
        diary = Diary(api, database)
        diary.book("own", {"PGPU": 1}, 1, 2, project="mine", hosts=["shared"])
        diary.book("other", {"PGPU": 4}, 1, 2, project="secret", hosts=["full"])
        card, cpus = page.locator("#host"), page.locator(".cores .cpu")
        sign_in(page, f"{url}#host=full", "ann:mine")

        expect(card.locator("td")).to_contain_text(["Others", "4 PCPU"])
        expect(cpus).to_have_class(["cpu taken"] * 4)
        expect(cpus.first).not_to_have_css("background-color", "rgba(0, 0, 0, 0)")
        expect(card).to_contain_text("Booked by others, and not yet claimed: 4 PGPU.")
        expect(card).not_to_contain_text(re.compile("No consumers|Nothing is booked"))
        expect(page.locator("#reservations")).to_contain_text("in all, and not yet claimed: 5 PGPU")
        expect(page.locator("#quotas")).to_have_text("Your project has no quota.")

        page.get_by_role("option", name="shared").click()

        expect(card.locator("td")).to_contain_text([uuid_of("mine"), "2 PCPU", "Others", "1 PCPU"])
        expect(cpus).to_have_class(["cpu owned", "cpu owned", "cpu taken", "cpu free"])
        assert not re.search(f"secret|{uuid_of('theirs')}|{uuid_of('other')}", page.content())


def test_a_time_names_its_month_and_its_zone(browser, sample):
    with browser.new_context(locale="de-DE", timezone_id="Asia/Tokyo") as context:
        page = context.new_page()
        sign_in(page, sample)

        expect(page.locator("#reservations .axis")).to_contain_text(re.compile(r"\. [A-Z].*GMT\+9"))


def test_the_form_sends_a_dry_run(page, sample):
    sign_in(page, sample)
    expect(page.locator("[name=policy] option")).to_have_text(list(TopologyPolicy))
    page.get_by_label("Resources").fill("pcpu=2 fpga_context:1, MEMORY_MB = 1.5Gi")
    page.get_by_label("Resource traits").fill("custom_function_ssl")
    page.get_by_label("Host traits").fill("in:COMPUTE_NODE, hw_numa_root, ! HW_CPU_X86_SSE")
    page.get_by_label("Topology policy").select_option("single-numa-node")
    page.get_by_label("In pool").select_option("pinned")

    with page.expect_request("**/placement/schedule") as sent:
        page.get_by_role("button", name="Try it").click()

    resources = {"PCPU": 2, "FPGA_CONTEXT": 1, "MEMORY_MB": 1536}
    assert sent.value.post_data_json == {
        "groups": {"request": {"resources": resources, "required": ["CUSTOM_FUNCTION_SSL"]}},
        "root_required": ["in:COMPUTE_NODE,HW_NUMA_ROOT", "!HW_CPU_X86_SSE"],
        "topology_policy": "single-numa-node",
        "pool": "pinned",
    }
    page.locator("#explanation").get_by_role("link", name="compute-2").click()
    expect(page.locator("#host h2")).to_have_text("compute-2")

    page.get_by_label("Quota of project").fill("idle")
    page.keyboard.press("Enter")
    page.reload()
    expect(page.locator(".steps > .bad")).to_contain_text("quota")
    expect(page.get_by_label("In pool")).to_have_value("pinned")

    page.get_by_label("Resources").fill("PCPU=8G")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("“PCPU=8G” is not a class and a whole amount")


def test_quotas_show_the_fullest_project_first(page, sample):
    sign_in(page, sample)

    expect(page.locator("#quotas li")).to_have_text(
        [f"{PROJECT}VGPU1 over 3 of 2", "videoVGPU1 of 4", "idlePCPUforbidden 0 of 0"]
    )


def test_a_borrow_has_a_bar_of_its_own(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        api.provider("host", PGPU=8, VCPU=8)
        schedule(api, {"PGPU": 1}, ["own"])
        schedule(api, {"PGPU": 3}, ["spot"], preemptible=True, ttl=600)
        api.put("/quotas/project", {"limits": {"PGPU": 2}, "borrow": {"PGPU": 4}}, expect=200)
        api.put("/quotas/guests", {"borrow": {"VCPU": 0}}, expect=200)

        sign_in(page, url)

        expect(page.locator("#quotas li")).to_have_text(
            ["projectPGPU1 of 2PGPU3 of 4 borrowed", "guestsVCPUforbidden 0 of 0 borrowed"]
        )
        expect(page.locator("#quotas .borrow .some")).to_have_attribute("style", "width: 75%;")


def test_reservations_are_on_a_timeline_by_pool_and_by_host(page, sample):
    sign_in(page, sample)
    rows = page.locator("#reservations li")
    expect(rows.locator(".row")).to_have_text(
        [f"{PROJECT}3 VGPUÖsterreich-1pendingat risk", "video1 VGPUcompute-10active"]
    )
    expect(rows.first.locator("div.bad")).to_contain_text("disabled")
    axis, first, second = (
        page.locator(f"#reservations {part}").bounding_box()
        for part in (".axis", "li:last-child .some", "li:first-child .some")
    )
    assert [
        first["x"],
        first["x"] + first["width"],
        second["x"] + second["width"],
    ] == pytest.approx([axis["x"], second["x"], axis["x"] + axis["width"]], abs=1)

    rows.get_by_role("link", name="Österreich-1").click()
    page.select_option("#pool", "accel")

    expect(page.locator("#host .timeline li b")).to_have_text([PROJECT])
    expect(rows.locator("b")).to_have_text(["video"])
    assert state_of(page) == {"host": "Österreich-1", "pool": "accel"}


def test_a_phone_shows_whole_names_and_the_host_that_is_tapped(browser, sample):
    with browser.new_context(viewport={"width": 390, "height": 700}, has_touch=True) as phone:
        page = phone.new_page()
        sign_in(page, sample)
        page.get_by_role("option", name="compute-1:").tap()

        expect(page.locator("#host h2")).to_be_in_viewport()
        expect(page.locator("#host").get_by_text("total 8, reserved 2")).to_be_in_viewport()
        names = page.locator("#map .cell b")
        expect(names).to_contain_text(LONG_NAMES)
        overflowing = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
        assert page.locator("html, #map .cell, #map .cell b").evaluate_all(overflowing) == 0


FAULTS = {
    "hangs": "No answer came in 30 seconds. Check the service and any proxy",
    "stalls": "No answer came in 30 seconds. Check the service and any proxy",
    "cuts": "The answer was cut short. Check the service and any proxy",
    "sends_html": "The answer is not from the service (HTTP 200). Check the service and any proxy",
    "sends_other_json": "The answer is not from the service (HTTP 200).",
    "fails": "The answer is not from the service (HTTP 502).",
    "refuses": "The answer is not from the service (HTTP 401).",
    "redirects": "A proxy redirected the request. Reload the page",
}


def test_each_card_says_what_to_do_about_a_proxy_that_misbehaves(page, fleet, proxy):
    sign_in(page, f"{fleet}#host=node2&resources=PCPU=1")
    expect_hosts(page, HOSTS)
    page.evaluate(
        "real = AbortSignal.timeout; AbortSignal.timeout = ms => real(window.ms ?? ms); 0"
    )

    for fault, message in FAULTS.items():
        proxy.spoil(fault)
        page.evaluate("ms => window.ms = ms", 200 if fault in ("hangs", "stalls") else None)
        page.click("#refresh")

        expect(page.get_by_role("alert"), fault).to_contain_text([message] * 6)
        expect(page.locator("#totals")).to_be_empty()
        proxy.mend()

    page.click("#refresh")

    expect_hosts(page, HOSTS)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_pages_take_a_trailing_slash(page, fleet):
    sign_in(page, f"{fleet}/#host=spare")
    expect(page.locator("#host h2")).to_have_text("spare")
    page.goto(fleet)
    expect_hosts(page, HOSTS)
    page.goto(f"{fleet}/")

    docs = page.get_by_role("link", name="API reference").evaluate("link => link.href")

    assert docs == fleet.replace("/ui", "/docs")
    assert page.request.get(f"{docs}/").text() == page.request.get(docs).text()
    assert page.request.get(fleet.replace("/ui", "/trees/")).status == 401


def test_the_pages_work_under_keystone(page, tmp_path, database_url):
    with servers.threaded_server(stand_in.app) as keystone:
        api = configured_api(tmp_path, database_url, stand_in.authtoken_section(keystone))
        with servers.threaded_server(api.app) as url:
            assert page.request.get(f"{url}/docs/").status == 200
            sign_in(page, f"{url}/ui/", "reader-secret")
            expect(page.locator("#fleet-error")).to_contain_text("Press Forget token")

            page.click("#forget")
            sign_in(page, f"{url}/ui/", "admin-secret")

            expect(page.get_by_text("There are no hosts yet.")).to_be_visible()
