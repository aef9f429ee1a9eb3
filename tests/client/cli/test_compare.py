"""`placement compare`, on two real services. B hides its extensions, to pass as the other kind."""

import contextlib
import gzip
import json
from types import SimpleNamespace

import pytest
from werkzeug import Request, Response

from placement.cli.comparing import access_log
from placement.cli.comparing.services import Get
from placement.client import Client
from placement.cmd.main import Placement
from placement.db.connection.database import Database
from placement.model.errors import Invalid
from placement.model.settings import DatabaseSettings
from tests.keystone import stand_in
from tests.support.calls import apps
from tests.support.calls.api import Api, uuid_of
from tests.support.processes import servers
from tests.support.storage import databases

RACK, SHARES = uuid_of("rack"), "MISC_SHARES_VIA_AGGREGATE"
CANDIDATES = "/allocation_candidates?"


class Other:
    """Records requests, and lets `edit(request, body)` change an answer or return another."""

    def __init__(self, app):
        self.app, self.requests, self.edit = app, [], lambda request, body: None

    def __call__(self, environ, start_response):
        request = Request(environ | {"HTTP_X_ROLES": "admin,service"}, shallow=True)
        self.requests.append(request)
        answer = Response.from_app(self.app, request.environ, buffered=True)
        body = json.loads(answer.data or "{}")
        if request.path == "/extensions":
            answer = Response("{}", 404)
        else:
            answer = self.edit(request, body) or Response(json.dumps(body), answer.status_code)
        return answer(environ, start_response)


def fill(api):
    api.provider("nfs", traits=[SHARES], aggregates=[RACK], DISK_GB=100)
    for name in ("one", "two", "three"):
        api.provider(name, traits=["HW_CPU_X86_AVX"], aggregates=[RACK], VCPU=8)
    api.claim("guest", {"one": {"VCPU": 2}})
    api.claim("other guest", {"two": {"VCPU": 1}})


@pytest.fixture
def pair(api, gateway, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PLACEMENT_URL", gateway.url)
    monkeypatch.setenv("PLACEMENT_TOKEN", "admin")
    url = databases.synced_file(tmp_path)
    with contextlib.closing(Database(DatabaseSettings(url))) as database:
        b = Api(apps.build_app(apps.settings_for(url), database))
        other = Other(b.app)
        for each in (api, b):
            fill(each)

        (tmp_path / "token").write_text("theirs\n")
        their_token = ["--against-token-file", str(tmp_path / "token")]

        def compare(*logged, options=(), version=39, credentials=their_token):
            log = tmp_path / "access.log"
            log.write_text("".join(f'"GET {each}" microversion: 1.{version}\n' for each in logged))
            app = Placement()
            app.configure_logging = lambda: None
            replay = ["--log", str(log)] if logged else []
            status = app.run(["compare", "--against", other.url, *replay, *options, *credentials])
            return SimpleNamespace(status=status, text="".join(capsys.readouterr()))

        with servers.threaded_server(other) as other.url:
            yield SimpleNamespace(a=api, b=b, other=other, compare=compare)


def test_equal_services_pass_and_are_only_read_each_with_its_token(pair, gateway):
    done = pair.compare(f"/placement{CANDIDATES}resources=VCPU:1", "/traits/CUSTOM_ABSENT")

    assert done.status == 0
    assert "Providers compared: 4\nConsumers compared: 2\nLogged requests compared: 2" in done.text
    for service, token in (gateway, "admin"), (pair.other, "theirs"):
        assert {(r.method, r.headers["X-Auth-Token"]) for r in service.requests} == {("GET", token)}


def test_traits_cost_a_request_for_each_trait_and_not_for_each_provider(pair):
    pair.compare()

    assert not [
        r for r in pair.other.requests if r.path.endswith("/traits") and r.path != "/traits"
    ]


def reclaim(b, **fields):
    b.claim("guest", {"one": {"VCPU": fields.pop("amount", 2)}}, generation=1, **fields)


CHANGES = {
    "a provider": (lambda b: b.provider("a\x1b[31m"), r"(a\x1b[31m)"),
    "a name": (
        lambda b: b.put(f"/resource_providers/{uuid_of('one')}", {"name": "uno"}),
        'one > name: "one" on A, "uno" on B',
    ),
    "an inventory": (
        lambda b: b.replace(
            "two", "inventories", {"VCPU": {"total": 8, "allocation_ratio": 1.00001}}
        ),
        "(two)\n  inventories > VCPU > allocation_ratio: 1.0 on A, 1.00001 on B",
    ),
    "a common trait": (lambda b: b.replace("two", "traits", []), "only on A: traits > HW_CPU"),
    "a rare trait": (
        lambda b: b.replace("two", "traits", ["HW_CPU_X86_AVX", SHARES]),
        f"(two)\n  only on B: traits > {SHARES}",
    ),
    "a trait that marks a host which is enabled": (
        lambda b: b.replace("nfs", "traits", ["COMPUTE_STATUS_DISABLED"]),
        f"only on A: traits > {SHARES}\n  only on B: traits > COMPUTE_STATUS_DISABLED",
    ),
    "an unused trait": (lambda b: b.put("/traits/CUSTOM_X"), "only on B: traits > CUSTOM_X"),
    "an aggregate": (lambda b: b.replace("two", "aggregates", []), f"on A: aggregates > {RACK}"),
    "an amount": (lambda b: reclaim(b, amount=3), "VCPU: 2 on A, 3 on B"),
    "an owner": (lambda b: reclaim(b, project="else"), 'project_id: "project" on A, "else" on B'),
}


@pytest.mark.parametrize(("change", "line"), CHANGES.values(), ids=list(CHANGES))
def test_a_difference_is_named(pair, change, line):
    change(pair.b)

    done = pair.compare()

    assert (done.status, line in done.text) == (1, True), done.text


def test_two_consumers_of_one_size_that_have_swapped_owners_are_found(pair):
    for api, projects in (pair.a, "xy"), (pair.b, "yx"):
        for consumer, project in zip(("first", "second"), projects, strict=True):
            api.claim(consumer, {"three": {"VCPU": 1}}, project=project)

    assert "Answers that differ: 2." in pair.compare().text


def test_what_an_export_changes_is_known(pair):
    pair.a.replace("three", "traits", [])
    pair.a.set_enabled("three", False)
    pair.b.replace("three", "traits", ["COMPUTE_STATUS_DISABLED"])
    pair.b.put("/resource_classes/CUSTOM_FPGA_CONTEXT")
    for api, name, ratio in [(pair.a, "", 1.23456789), (pair.b, "CUSTOM_", 1.23457)]:
        inventories = {f"{name}FPGA_CONTEXT": {"total": 1, "allocation_ratio": ratio}}
        api.provider("card", parent="one")
        api.replace("card", "inventories", inventories)

    done = pair.compare(
        f"{CANDIDATES}resources=VCPU:1",
        f"{CANDIDATES}resources=CUSTOM_FPGA_CONTEXT:1",
        "/resource_providers?required=COMPUTE_STATUS_DISABLED",
        "/traits?associated=true",
    )

    assert done.status == 0, done.text
    for reason in ("A disabled host has", "is in no candidate", "six digits", "FPGA_CONTEXT is a"):
        assert reason in done.text


def edit_candidates(change):
    def edit(request, body):
        if "allocation_requests" in body:
            change(body["allocation_requests"])

    return edit


def inflate(candidates):
    next(iter(candidates[0]["allocations"].values()))["resources"]["VCPU"] += 1


def repeat(candidates):
    candidates += candidates


TWO_GROUPS = "resources=VCPU:1&resources1=VCPU:1"
BESIDE = "resources1=VCPU:1&same_subtree=1,2&group_policy=none"
# name: (query, microversion, what B does to its candidates, whether that is a known difference)
ANSWERS = {
    "inflated": (TWO_GROUPS, 39, inflate, True),
    "inflated, with one group": ("resources=VCPU:1", 39, inflate, False),
    "repeated, without mappings": ("resources=VCPU:1", 33, repeat, True),
    "repeated, with mappings": ("resources=VCPU:1", 34, repeat, False),
    "lost, with a sharing provider": ("resources=DISK_GB:1&resources1=VCPU:1", 39, list.pop, True),
    "lost, with one group": ("resources=DISK_GB:1,VCPU:1", 39, list.pop, False),
    "lost, in the oldest format": ("resources=VCPU:1", 10, list.pop, False),
    "lost, with only a forbidden trait": (f"{BESIDE}&required2=!{SHARES}", 39, list.clear, True),
    "lost, with a required trait": (f"{BESIDE}&required2=HW_CPU_X86_AVX", 39, list.clear, False),
    "lost, under a limit": ("resources=VCPU:1&limit=2", 39, list.pop, False),
}


@pytest.mark.parametrize(
    ("query", "version", "change", "known"), ANSWERS.values(), ids=list(ANSWERS)
)
def test_only_the_listed_faults_of_candidates_are_known(pair, query, version, change, known):
    pair.other.edit = edit_candidates(change)

    done = pair.compare(CANDIDATES + query, version=version)

    assert (done.status, "Known difference" in done.text) == (int(not known), known), done.text


def test_a_limit_may_choose_other_candidates(pair):
    query = f"{CANDIDATES}resources=VCPU:1"
    last = pair.b.get(f"{query}&in_tree={uuid_of('three')}").json
    pair.other.edit = lambda request, body: body.update(last) if "limit" in request.args else None

    assert pair.compare(f"{query}&limit=1").status == 0


@pytest.mark.parametrize(
    ("path", "status", "expected"),
    [("/usages", 500, 0), ("/usages", 404, 1), ("/traits", 500, 1), ("/usages", 403, 2)],
)
def test_an_error_is_a_difference_and_a_refusal_stops_the_run(pair, path, status, expected):
    pair.other.edit = lambda request, _: Response("no", status) if request.path == path else None

    assert pair.compare("/usages?project_id=project").status == expected


@pytest.mark.parametrize("source", ["variable", "file", "clouds.yaml"])
def test_the_services_own_token_never_goes_to_the_other(
    pair, gateway, tmp_path, monkeypatch, source
):
    (tmp_path / "own").write_text("admin")
    cloud = {"auth_type": "admin_token", "auth": {"token": "admin", "endpoint": gateway.url}}
    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"own": cloud}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    options = {"file": ["--token-file", str(tmp_path / "own")], "clouds.yaml": ["--os-cloud=own"]}

    done = pair.compare(credentials=options.get(source, []))

    assert (done.status, "--against-token-file" in done.text) == (2, True)
    assert {each.headers.get("X-Auth-Token") for each in pair.other.requests} == {None}


def test_keystones_credentials_go_to_the_other_unless_it_has_a_token(pair, gateway):
    from keystoneauth1 import identity, session

    with servers.threaded_server(stand_in.app) as keystone:
        login = identity.v3.Password(f"{keystone}/v3", "secret", username="ann", user_domain_id="d")
        client = Client(gateway.url, session=session.Session(login))
        for other in client.at(pair.other.url), client.at(pair.other.url, "theirs"):
            other.versions()

    sent = [each.headers["X-Auth-Token"] for each in pair.other.requests]
    assert sent == [login.auth_ref.auth_token, "theirs"]


def test_what_cannot_be_compared_is_status_2(pair, gateway, idle_socket):
    for url, cause in [(idle_socket[1], "No answer"), (gateway.url, "Both services are")]:
        done = pair.compare(options=["--against", url])
        assert (done.status, cause in done.text) == (2, True)
    pair.other.edit = lambda *_: Response('{"versions": {}}')
    assert "is not a placement service" in pair.compare().text


QUERY = "/allocation_candidates?limit=10&resources=VCPU%3A1"
LINES = {
    "OpenStack Placement": (
        f'2026-01-01 7 INFO placement.requestlog [req-1 - -] 10.0.0.1 "GET /placement{QUERY}" '
        "status: 200 len: 9 microversion: 1.36\x1b[00m",
        36,
    ),
    "Apache": (f'10.0.0.1 - - [01/Jan/2026:00:00:00 +0000] "GET {QUERY} HTTP/1.1" 200 9 "-"', 39),
    "uWSGI": (f"[pid: 7|app: 0|req: 1/1] 10.0.0.1 () [Thu] GET {QUERY} => generated 9 bytes", 39),
    "HAProxy": (f'be/s 0/0/1 200 9 - - ---- 1/1 0/0 "GET https://p.example{QUERY} HTTP/2.0"', 39),
    "Docker": (
        json.dumps({"log": f'"GET {QUERY}" microversion: 1.20\n'}).replace("&", r"\u0026"),
        20,
    ),
}
IGNORED = [
    '"PUT /allocations/1" status: 204',
    '"GET /healthcheck"',
    '"GET /compute/v2.1/servers"',
    '"GET /resource_providers/1/traits/history"',
    '"GET /traits/../x"',
    'Starting request: 10.0.0.1 "GET /traits"',
    "",
]


@pytest.mark.parametrize(("line", "version"), LINES.values(), ids=list(LINES))
@pytest.mark.parametrize("name", ["access.log", "access.log.gz"])
def test_the_formats_of_logs(tmp_path, line, version, name):
    content = "\r\n".join([line, *IGNORED, line]).encode("utf-8-sig") + b"\n\xff GET \xfe"
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)

    assert access_log.read([str(tmp_path / name)], 39, pytest.fail) == [Get(QUERY, version)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.log", None, "No such file"),
        ("empty.log", b"", "No line of"),
        ("utf16.log", '"GET /traits"'.encode("utf-16"), "must be UTF-8"),
        ("cut.log.gz", gzip.compress(b'"GET /traits"\n', mtime=0)[:-9], "ended before"),
    ],
)
def test_a_log_that_cannot_be_read_says_why(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)

    with pytest.raises(Invalid, match=cause):
        access_log.read([str(tmp_path / name)], 39, pytest.fail)


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_log_may_have_any_line_ends(tmp_path, end):
    log = tmp_path / "access.log"
    log.write_bytes(b'"GET /traits"' + end + b'"GET /usages"')

    assert access_log.read([str(log)], 39, pytest.fail) == [Get("/traits", 39), Get("/usages", 39)]


def test_a_log_that_gives_nothing_beside_one_that_does_is_a_warning(tmp_path):
    good, bad, warnings = tmp_path / "good.log", tmp_path / "bad.log-20260101", []
    good.write_text('"GET /traits"')
    bad.write_text('"GET /usages"', "utf-16")

    assert access_log.read([str(good), str(bad)], 39, warnings.append) == [Get("/traits", 39)]
    assert [each.partition(" has ")[0] for each in warnings] == [f"No line of {bad}"]
