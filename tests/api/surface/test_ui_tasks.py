"""What people come to the fleet page to find out, each on a fleet of its own."""

import re

import pytest
from playwright.sync_api import expect

from placement.cli.fleet_files.reading import FleetFile
from placement.model.descriptions import applying
from tests.support.calls.api import uuid_of
from tests.support.calls.preemption import lend, preempt
from tests.support.calls.reservations import Diary
from tests.support.calls.scheduling import SHARES, schedule_body
from tests.support.processes.fleet_page import (
    MARKUP,
    expect_verdict,
    explain,
    search,
    sign_in,
    site,
)

TENANT = "ann:mine"


def claim(api, names, host, project="project", amount=1):
    consumers = [
        {"uuid": uuid_of(name), "name": name, "project_id": project, "user_id": "user"}
        for name in names
    ]
    body = schedule_body({"VCPU": amount}, hosts=[host]) | {"consumers": consumers}
    api.post("/schedule", body, expect=200)


def try_it(page, resources):
    page.get_by_label("Resources").fill(resources)
    page.keyboard.press("Enter")


@pytest.fixture(scope="module")
def fragmented(tmp_path_factory):
    """Two hosts of 4 VCPU. One has a consumer of the tenant, and the other one of another."""
    with site(tmp_path_factory.mktemp("fragmented")) as (url, api, _):
        for name in "ab":
            api.provider(name, VCPU=4)
        claim(api, [MARKUP], "a", "mine")
        claim(api, ["theirs"], "b", "secret", amount=2)
        yield url


def test_a_tenant_is_told_whose_view_it_is_and_sees_its_consumers_first(page, fragmented):
    sign_in(page, fragmented, TENANT)

    viewer, card = page.locator("#viewer"), page.get_by_role("region", name="My consumers")
    expect(viewer).to_have_text("Signed in as ann (tenant). This is the view of project mine.")
    expect(card.locator("td")).to_contain_text([f"{MARKUP}{uuid_of(MARKUP)}", "a", "1 VCPU"])
    assert card.bounding_box()["y"] < page.locator("#fleet").bounding_box()["y"]

    card.get_by_role("link", name="a").click()
    expect(page.locator("#host h2")).to_have_text("a")
    page.fill("#consumer", "theirs")
    expect(page.locator("#consumers")).to_have_text("No name, project or uuid matches “theirs”.")

    page.click("#forget")
    expect(viewer).to_be_empty()


def test_an_operator_finds_consumers_by_project_name_or_uuid(page, fragmented):
    sign_in(page, fragmented)
    names = page.locator("#consumers td b")
    expect(page.locator("#viewer")).to_contain_text("This is the view of all projects.")
    expect(names).to_have_text([MARKUP, "theirs"])

    for text, name in ("SECRET", "theirs"), (uuid_of(MARKUP), MARKUP), ("heir", "theirs"):
        page.fill("#consumer", text)
        expect(names).to_have_text([name])

    page.reload()
    expect(names).to_have_text(["theirs"])
    page.go_back()
    expect(names).to_have_count(2)


def test_a_long_list_of_consumers_grows_on_request(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        api.provider("host", VCPU=200)
        claim(api, [f"job-{number}" for number in range(120)], "host")
        sign_in(page, url)
        expect(page.locator("#consumers p")).to_contain_text("The first 100 consumers")

        page.get_by_role("button", name="Show more").click()

        expect(page.locator("#consumers p")).to_have_text("120 consumers")
        assert len(set(page.locator("#consumers td b").all_inner_texts())) == 120


def test_the_fullest_of_200_hosts_comes_first_with_its_name(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        fleet = FleetFile(b"trees: [{hosts: 'n[1-200]', inventories: {VCPU: 100}}]")
        api.post("/fleet/apply", fleet.body, expect=200)
        api.provider("a-disk", DISK_GB=1)
        api.put("/pools/first", {"hosts": "n[1-100]"}, expect=200)
        for host, amount in ("n7", 80), ("n150", 99), ("n90", 81):
            claim(api, [f"on {host}"], host, amount=amount)
        sign_in(page, url)

        page.get_by_label("Order").select_option("fullest first")
        page.reload()

        cells = page.locator("#map .cell")
        expect(cells).to_have_count(201)
        texts = cells.all_text_contents()
        assert texts[:4] == ["n15099%", "n9081%", "n780%", "n10%"]
        assert texts[-1].startswith("a-disk")
        search(page, "first")
        expect(page.locator("#host h2")).to_have_text("n90")


def test_reservations_at_risk_come_first_and_are_counted_past_the_limit(page, tmp_path):
    with site(tmp_path) as (url, api, database):
        for name in "fine", "broken":
            api.provider(name, VCPU=1)
        diary = Diary(api, database)
        for hour in range(1, 121):
            host = "broken" if hour in (70, 115) else "fine"
            diary.book(f"{hour}", {"VCPU": 1}, hour, hour + 1, hosts=[host])
        api.set_enabled("broken", False)
        sign_in(page, url)

        expect(page.locator("#reservations .notice.bad")).to_have_text("2 reservations at risk")
        hours = [70, 115, *range(1, 70), *range(71, 100)]
        expect(page.locator("#reservations li code")).to_have_text([uuid_of(f"{e}") for e in hours])

        api.set_enabled("fine", False)
        page.click("#refresh")

        expect(page.locator("#reservations .notice.bad")).to_have_text("120 reservations at risk")
        expect(page.locator("#reservations li")).to_have_count(100)


def test_a_claim_under_notice_is_marked_with_its_reason(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        api.provider("host", VCPU=4)
        lend(api, {"VCPU": 4}, "spot")
        preempt(api, {"VCPU": 4})
        reason = api.get(f"/consumers/{uuid_of('spot')}").json["notice"]["reason"]

        sign_in(page, f"{url}#host=host")

        for card in "#host", "#consumers":
            expect(page.locator(f"{card} td .tag")).to_have_text(["preemptible", "given notice"])
            expect(page.locator(f"{card} td div.bad")).to_have_text(reason)


def test_offline_cpus_are_marked_whether_or_not_they_are_held(page, tmp_path):
    def report(cpus):
        stock = {"PCPU": {"total": len(cpus)}}
        host = {"name": "h", "inventories": stock, "cpus": {"cores": [[each] for each in cpus]}}
        api.post("/reports", {"reporter": "r", "ttl": 600, "providers": [host]}, expect=200)

    with site(tmp_path) as (url, api, _):
        report([0, 1, 2, 3])
        api.claim("job", {applying.uuid_of("h"): {"PCPU": 2}})
        report([0, 2])

        sign_in(page, f"{url}#host=h")

        cpus = page.locator(".cores .cpu")
        expect(cpus).to_have_class(
            ["cpu owned", "cpu owned offline", "cpu free", "cpu free offline"]
        )
        expect(cpus.nth(3)).to_have_attribute("title", "CPU 3: offline")
        expect(cpus.nth(1)).to_have_css("text-decoration-line", "line-through")
        expect(page.locator("#host .legend")).to_contain_text("offline")


def test_a_request_that_would_fit_after_moves_gets_the_plan(page, fragmented):
    sign_in(page, fragmented)

    try_it(page, "VCPU=4")

    expect_verdict(page, "It does not fit now.")
    expect(page.locator("#plan h3")).to_have_text("It would fit after 1 move")
    expect(page.locator("#plan td")).to_have_text([f"{MARKUP}mine", "a", "b", "1 VCPU"])
    page.click("#refresh")
    expect(page.locator("#consumers td a")).to_have_text(["a", "b"])


@pytest.mark.parametrize(("token", "resources"), [(TENANT, "VCPU=4"), ("admin", "VCPU=5")])
def test_a_tenant_or_what_can_never_fit_gets_no_plan(browser, fragmented, token, resources):
    with browser.new_context() as context:
        page = context.new_page()

        sign_in(page, f"{fragmented}#resources={resources}", token)

        expect(page.locator("#explanation .notice.bad")).to_be_visible()
        page.wait_for_load_state("networkidle")
        expect(page.locator("#plan")).to_be_empty()
        assert not any(each.url.endswith("/plans") for each in page.requests())


@pytest.mark.parametrize(
    ("status", "text"), [(403, "^$"), (503, "^There is no plan of moves. It is away.")]
)
def test_the_explanation_outlasts_a_plan_that_is_refused(page, fragmented, status, text):
    error = {"errors": [{"detail": "It is away."}]}
    page.route("**/plans", lambda route: route.fulfill(status=status, json=error), times=1)

    with page.expect_response("**/plans"):
        sign_in(page, f"{fragmented}#resources=VCPU=4")

    expect(page.locator("#plan")).to_have_text(re.compile(text))
    expect_verdict(page, "It does not fit now.")


def test_the_page_says_so_if_no_moves_make_room(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        api.provider("host", VCPU=1)
        claim(api, ["job"], "host")

        sign_in(page, f"{url}#resources=VCPU=1")

        expect(page.locator("#plan")).to_have_text("No moves were found that make room.")


def test_a_disabled_disk_is_no_disabled_host_and_a_marked_host_is_not_up(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        marked = api.provider("marked", traits=["COMPUTE_STATUS_DISABLED"], VCPU=4)
        api.post(f"/resource_providers/{marked}/heartbeat", {"ttl": 600}, expect=204)
        api.provider("disk", traits=[SHARES], DISK_GB=9)
        api.set_enabled("disk", False)

        sign_in(page, f"{url}#host=marked")

        expect(page.locator("#totals")).to_have_text(
            "1 host · 1 sharing provider · 0 of 4 VCPU used · 1 disabled"
            " · 1 sharing provider disabled"
        )
        expect(page.locator("#host h2 ~ .tag")).to_have_text(["disabled"])


def test_an_answer_names_its_question_and_the_other_form_is_emptied(page, fragmented):
    sign_in(page, fragmented)
    question, resources = page.locator("#question"), page.get_by_label("Resources")
    page.get_by_label("Topology policy").select_option("best-effort")
    try_it(page, "VCPU=1")
    expect(question).to_have_text("For a dry run of VCPU=1 under best-effort")

    explain(page, "resources=VCPU:9")

    expect(question).to_have_text("For the query resources=VCPU:9")
    expect_verdict(page, "It cannot fit,")
    expect(resources).to_have_value("")
    expect(page.get_by_label("Topology policy")).to_have_value("")

    try_it(page, "VCPU=2")
    expect(page.locator("#query")).to_have_value("")
    page.go_back()
    expect(page.locator("#query")).to_have_value("resources=VCPU:9")
    expect(resources).to_have_value("")


def test_a_host_shows_its_last_20_events_newest_first_and_as_text(page, tmp_path):
    with site(tmp_path) as (url, api, _):
        host = api.provider("host", VCPU=1)
        for total in range(2, 25):
            api.replace("host", "inventories", {"VCPU": {"total": total}})
        status = {"enabled": False, "reason": MARKUP}
        api.put(f"/resource_providers/{host}/status", status, expect=200)
        api.provider("other", VCPU=1)
        events = api.get("/events?host=host", expect=200).json["events"]

        sign_in(page, f"{url}#host=host")

        told = page.locator("#events td:last-child")
        expect(told).to_have_text([each["summary"] for each in reversed(events[-20:])])
        expect(told.first).to_contain_text(MARKUP)


def test_a_tenant_is_told_that_the_events_of_others_are_left_out(page, fragmented):
    sign_in(page, f"{fragmented}#host=b", TENANT)

    expect(page.locator("#events p")).to_have_text("You have none here, and others are not listed.")
    expect(page.locator("#events td")).to_have_count(0)


def test_a_token_that_may_not_read_events_gets_the_rest_of_the_host(page, fragmented):
    error = {"errors": [{"detail": "Policy does not allow that."}]}
    page.route("**/events?*", lambda route: route.fulfill(status=403, json=error), times=1)

    sign_in(page, f"{fragmented}#host=a")

    expect(page.locator("#host h3")).to_have_text(["1 consumer", "Reservations"])
