"""Bad input gets a 4xx that names its cause, and changes nothing. Odd but sound input is kept."""

import json
from urllib.parse import quote

import pytest

from tests.support.calls.api import claim_body, error_of, uuid_of
from tests.support.storage.databases import contents

HOST, GUEST, NOBODY = uuid_of("host"), uuid_of("guest"), uuid_of("nobody")
PROVIDERS = "/resource_providers"
AT_HOST = f"{PROVIDERS}/{HOST}"
SEARCH = "/allocation_candidates?"
CLAIM = claim_body({"host": {"VCPU": 1}})
CURRENT = {"resource_provider_generation": 1}
JSON = "application/json"

TOO_LARGE = [2**31, 2**70]
BAD_COUNTS = [-1, 1.5, "8", True, None, [8], float("nan"), float("inf")]
BAD_TEXTS = ["", "nul\0", "x" * 256, 7, None, ["x"]]
BAD_UUIDS = ["", "rack-7", "-" * 36, HOST[:-1], f"{HOST}\n", 7]
BAD_SYMBOLS = [
    "CUSTOM_lower",
    "CUSTOM_",
    "CUSTOM_A\n",
    "CUSTOM_\0",
    "CUSTOM_É",
    "CUSTOM_" + "A" * 249,
]


def without(body, field):
    return {key: value for key, value in body.items() if key != field}


def each_field(method, path, sound, **bad_values):
    """The sound body with one field spoiled at a time, and with one that does not belong."""
    for field, values in (bad_values | {"colour": ["red"]}).items():
        for value in values:
            # JSON has no word for these, so the body as a whole is at fault.
            cause = field if json.dumps(value) not in ("NaN", "Infinity") else f"{field}|JSON"
            yield method, path, sound | {field: value}, cause


def each_query(path, **bad_queries):
    return [
        ("GET", path + query, None, cause)
        for cause, queries in bad_queries.items()
        for query in queries
    ]


def stocking(inventories):
    return "PUT", f"{AT_HOST}/inventories", CURRENT | {"inventories": inventories}


def claiming(allocations):
    return "PUT", f"/allocations/{GUEST}", CLAIM | {"allocations": allocations}


# Rows are (method, path, body, cause). The detail must hold the cause, or one of several.
REFUSALS = {
    "providers": [
        *each_field(
            "POST",
            PROVIDERS,
            {"name": "new"},
            name=[*BAD_TEXTS[1:], "x" * 201],
            uuid=BAD_UUIDS,
            parent_provider_uuid=BAD_UUIDS,
        ),
        *each_field("PUT", AT_HOST, {"name": "new"}, name=BAD_TEXTS[1:], uuid=[NOBODY]),
        ("POST", PROVIDERS, {}, "name"),
        ("POST", PROVIDERS, {"name": "half \ud800"}, "name|JSON"),
        (
            "POST",
            PROVIDERS,
            {"name": "a", "uuid": NOBODY, "parent_provider_uuid": NOBODY},
            "parent",
        ),
    ],
    "inventories": [
        *each_field(
            "PUT",
            f"{AT_HOST}/inventories/VCPU",
            CURRENT | {"total": 8},
            total=[0, *TOO_LARGE, *BAD_COUNTS],
            reserved=[9, *TOO_LARGE, *BAD_COUNTS],
            min_unit=[0, 2**31],
            max_unit=[0, 2**31],
            step_size=[0, 2**31],
            allocation_ratio=[-1, 1e39, "2", True, None, float("nan"), float("inf")],
            resource_provider_generation=["1", None, True, 1.5],
        ),
        ("PUT", f"{AT_HOST}/inventories/VCPU", CURRENT, "total"),
        ("PUT", f"{AT_HOST}/inventories", {"inventories": {}}, "resource_provider_generation"),
        ("POST", f"{AT_HOST}/inventories", {"total": 1}, "resource_class"),
        (*stocking([]), "inventories"),
        (*stocking({"VCPU": 8}), "VCPU"),
        (*stocking({"vcpu": {"total": 8}}), "vcpu"),
        (*stocking({"PCPU": {"total": 8}, "CUSTOM_TYPO": {"total": 8}}), "CUSTOM_TYPO"),
        (*stocking({"PCPU": {"total": 8}, "VCPU": {"total": 8, "reserved": 9}}), "reserved"),
    ],
    "names": [
        *each_field("POST", "/resource_classes", {"name": "CUSTOM_A"}, name=["A", 7, *BAD_SYMBOLS]),
        *(
            ("PUT", f"/{route}/{quote(name)}", None, "CUSTOM_")
            for route in ("traits", "resource_classes")
            for name in BAD_SYMBOLS
            if "\0" not in name  # such an address is not found
        ),
        *each_query(
            "/traits?",
            name=["name=CUSTOM_A", "name=endswith:A", "name=startswith:%00"],
            associated=["associated=maybe"],
            colour=["colour=red"],
        ),
    ],
    "traits and aggregates": [
        *each_field(
            "PUT",
            f"{AT_HOST}/traits",
            CURRENT | {"traits": []},
            traits=["HW_NUMA_ROOT", None, [7], [""], ["nul\0"]],
        ),
        ("PUT", f"{AT_HOST}/traits", CURRENT | {"traits": ["CUSTOM_TYPO"]}, "CUSTOM_TYPO"),
        *each_field(
            "PUT",
            f"{AT_HOST}/aggregates",
            CURRENT | {"aggregates": []},
            aggregates=[NOBODY, None, [NOBODY, NOBODY], *([each] for each in BAD_UUIDS)],
        ),
    ],
    "claims": [
        *each_field(
            "PUT",
            f"/allocations/{GUEST}",
            CLAIM,
            project_id=BAD_TEXTS,
            user_id=BAD_TEXTS,
            consumer_type=[*BAD_TEXTS, "instance", "POD\n"],
            consumer_generation=["1", True, 1.5],
            allocations=[None, [], "all"],
            mappings=[[], {"1": "all"}, {"1": ["rack-7"]}],
        ),
        *(("PUT", f"/allocations/{GUEST}", without(CLAIM, field), field) for field in CLAIM),
        *((*claiming({HOST: {"resources": {"VCPU": n}}}), "VCPU|JSON") for n in [0, *BAD_COUNTS]),
        (*claiming({HOST: {}}), "resources"),
        (*claiming({HOST: {"resources": {}}}), "resources"),
        (*claiming({HOST: {"resources": {"CUSTOM_TYPO": 1}}}), "CUSTOM_TYPO"),
        (*claiming({"rack-7": {"resources": {"VCPU": 1}}}), "rack-7"),
        (*claiming({NOBODY: {"resources": {"VCPU": 1}}}), NOBODY),
        (*claiming({h: {"resources": {"VCPU": 1}} for h in (HOST, HOST.upper())}), HOST.upper()),
        ("PUT", "/allocations/rack-7", CLAIM, "rack-7"),
        ("POST", "/allocations", {}, "consumer|body"),
        ("POST", "/allocations", {GUEST: CLAIM, "rack-7": CLAIM}, "rack-7"),
        ("POST", "/allocations", {GUEST: CLAIM, GUEST.upper(): CLAIM}, GUEST.upper()),
        ("POST", "/allocations", {GUEST: CLAIM, NOBODY: without(CLAIM, "user_id")}, "user_id"),
        *each_field(
            "POST",
            "/reshaper",
            {"inventories": {HOST: CURRENT | {"inventories": {}}}, "allocations": {}},
            inventories=[{}, None, {HOST: {}}, {HOST: CURRENT}],
            allocations=[None, {GUEST: {}}],
        ),
    ],
    "candidate queries": [
        *each_query(
            SEARCH,
            resources=[
                "",
                *(f"resources={each}" for each in ("", ",", "VCPU", "VCPU:1:2", "VCPU:1,")),
                *(f"resources=VCPU:{n}" for n in ("", 0, -1, 1.5, "NaN", "%C2%B2")),
                "resources1%0A=VCPU:1",
                f"resources{'x' * 65}=VCPU:1",
            ],
            CUSTOM_TYPO=["resources=CUSTOM_TYPO:1"],
            group_policy=["resources1=VCPU:1&resources2=VCPU:1"],
            same_subtree=[f"resources1=VCPU:1&same_subtree={each}" for each in ("", ",", "1,2")],
        ),
        *each_query(
            f"{SEARCH}resources=VCPU:1&",
            limit=[f"limit={each}" for each in ("", 0, -1, 1.5, "x", "x&limit=1")],
            group_policy=["group_policy=spread", "group_policy="],
            root_required=["root_required=", "root_required=!", "root_required=in:COMPUTE_NODE"],
            COMPUTE_NODE=["required=COMPUTE_NODE,!COMPUTE_NODE"],
            CUSTOM_TYPO=["root_required=!CUSTOM_TYPO"],
        ),
    ],
    **{
        f"filters of {path}": each_query(
            f"{path}?resources=VCPU:1&",
            required=[
                f"required={each}"
                for each in (
                    "",
                    "!",
                    "in:",
                    "%00",
                    "COMPUTE_NODE,",
                    "in:COMPUTE_NODE,!HW_NUMA_ROOT",
                )
            ],
            CUSTOM_TYPO=["required=CUSTOM_TYPO", "required=!CUSTOM_TYPO"],
            member_of=[
                f"member_of={each}"
                for each in ("", "in:", "rack-7", f"{HOST},{GUEST}", f"in:{HOST},!{GUEST}")
            ],
            in_tree=["in_tree=", "in_tree=rack-7"],
            colour=["colour=red"],
        )
        for path in (PROVIDERS, "/allocation_candidates")
    },
    "other queries": [
        *each_query(f"{PROVIDERS}?", uuid=["uuid=rack-7"], name=["name=%00"]),
        *each_query(
            "/usages?",
            project_id=["", "project_id=", "project_id=%00", "user_id=ann"],
            consumer_type=["project_id=a&consumer_type=pod"],
            colour=["project_id=a&colour=red"],
        ),
    ],
}
BAD_BODIES = {
    "empty": b"",
    "null": b"null",
    "a list": b"[]",
    "cut short": b'{"name": "ne',
    "more after the end": b'{"name": "new"} {}',
    "not UTF-8": b'{"name": "caf\xe9"}',
    "deeply nested": b'{"name": ' + b"[" * 50_000 + b"]" * 50_000 + b"}",
    "a number of 5,000 digits": b'{"name": ' + b"7" * 5000 + b"}",
}


@pytest.fixture
def host(api):
    return api.provider("host", VCPU=8)


def fault_in(response, cause, status=400):
    """What is wrong with this refusal, if anything."""
    if response.status_code != status:
        return f"status {response.status_code}: {response.text[:200]}"
    error = error_of(response)
    causes = {"problems", "unknown", "limit_option"}
    if error.keys() - causes != {"status", "title", "detail", "code", "request_id"}:
        return f"shape: {error}"
    # osc-placement shows only the last line.
    shown = error["detail"].strip().splitlines()[-1]
    if not any(each in shown for each in cause.split("|")):
        return f"does not name {cause}: {error['detail'][:200]}"
    return None


@pytest.mark.parametrize("rows", REFUSALS.values(), ids=list(REFUSALS))
def test_a_bad_request_is_refused_by_name_and_changes_nothing(api, database, host, rows):
    before = database.read(contents)
    faults = []

    for method, path, body, cause in rows:
        data = None if body is None else json.dumps(body)
        response = api.request(method, path, data=data, content_type=data and JSON)
        if fault := fault_in(response, cause):
            faults.append(f"{method} {path[:150]} {data and data[:300]}\n    {fault}")

    assert not faults, "\n".join(faults)
    assert database.read(contents) == before


@pytest.mark.parametrize("data", BAD_BODIES.values(), ids=list(BAD_BODIES))
def test_a_body_that_is_no_json_object_is_refused(api, data):
    response = api.post(PROVIDERS, data=data, content_type=JSON)

    assert fault_in(response, "JSON|body") is None


@pytest.mark.parametrize("version", ["1.2.3", "one", "1.", "1." + "9" * 5000], ids=lambda v: v[:9])
def test_a_malformed_version_is_refused(api, version):
    response = api.get(PROVIDERS, version=version)

    assert response.status_code in (400, 406)
    assert "version" in error_of(response)["detail"].lower()


def test_an_address_that_can_name_nothing_is_not_found(api, host):
    for name in ("%00", "%ED%A0%80", "x" * 300):
        for path in (PROVIDERS, "/traits", "/resource_classes", f"{AT_HOST}/inventories"):
            api.get(f"{path}/{name}", expect=404)
        api.delete(f"/allocations/{name}", expect=404)
    assert api.get("/allocations/rack-7", expect=200).json == {"allocations": {}}


def test_a_number_too_large_for_the_database_is_never_a_server_error(api, database, host):
    before = database.read(contents)
    huge = 2**64

    responses = [
        api.get(f"{SEARCH}resources=VCPU:{huge}"),
        api.get(f"{SEARCH}resources=VCPU:{'9' * 5000}"),
        api.get(f"{SEARCH}resources=VCPU:1&limit={huge}"),
        api.get(f"{PROVIDERS}?resources=VCPU:{huge}"),
        api.put(f"{AT_HOST}/traits", {"traits": [], "resource_provider_generation": huge}),
        api.put(f"/allocations/{GUEST}", CLAIM | {"consumer_generation": huge}),
    ]

    assert {each.status_code for each in responses} <= {200, 400, 409}
    assert database.read(contents) == before


@pytest.mark.parametrize("amount", TOO_LARGE)
def test_a_claim_larger_than_any_inventory_is_a_conflict(api, host, amount):
    response = api.claim("guest", {"host": {"VCPU": amount}}, expect=None)

    assert fault_in(response, "max_unit", 409) is None
    assert api.usages("host") == {"VCPU": 0}


def test_a_request_past_a_limit_is_told_the_option(make_api):
    api = make_api(max_body_bytes=300, max_groups=2, max_group_terms=2, max_tree_depth=2)
    api.provider("root")
    child = api.provider("child", "root")
    other = api.provider("other")
    three_groups = "".join(f"resources{n}=VCPU:1&" for n in "123")
    three_terms = "".join(f"&member_of={each}" for each in (HOST, GUEST, NOBODY))
    too_deep = [
        api.post(PROVIDERS, {"name": "grandchild", "parent_provider_uuid": child}),
        api.put(f"{PROVIDERS}/{uuid_of('root')}", {"name": "root", "parent_provider_uuid": other}),
    ]

    assert fault_in(api.post(PROVIDERS, {"name": "x" * 300}), "max_body_bytes", 413) is None
    assert fault_in(api.get(f"{SEARCH}{three_groups}group_policy=none"), "max_groups") is None
    assert fault_in(api.get(f"{SEARCH}resources=VCPU:1{three_terms}"), "max_group_terms") is None
    assert [fault_in(each, "max_tree_depth") for each in too_deep] == [None, None]


def test_texts_that_look_alike_stay_apart_and_come_back_unchanged(api, host):
    texts = ["rene", "Rene", "rene ", "rené", "r%", "r_ne", "'; --", "a\nb", "🌲", "🌳", "€" * 200]
    for number, text in enumerate(texts):
        api.post(PROVIDERS, {"name": text}, expect=200)
        api.provider(f"host{number}", VCPU=99)
        api.claim(f"guest{number}", {f"host{number}": {"VCPU": number + 1}}, project=text)

    for number, text in enumerate(texts):
        listed = api.get(f"{PROVIDERS}?name={quote(text)}").json["resource_providers"]
        usages = api.get(f"/usages?project_id={quote(text)}").json["usages"]
        assert [each["name"] for each in listed] == [text]
        assert usages == {"INSTANCE": {"consumer_count": 1, "VCPU": number + 1}}


def test_a_trait_prefix_has_no_wildcards(api):
    for name in ("CUSTOM_A_B", "CUSTOM_AXB"):
        api.put(f"/traits/{name}", expect=201)

    assert api.get("/traits?name=startswith:CUSTOM_A_").json == {"traits": ["CUSTOM_A_B"]}
    assert api.get("/traits?name=startswith:%25").json == {"traits": []}


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"], ids=["plain", "byte order mark"])
def test_a_body_saved_on_windows_is_read_like_any_other(api, mark):
    data = mark + '{\r\n  "name": "café"\r\n}\r\n'.encode()

    response = api.post(PROVIDERS, data=data, content_type=f"{JSON}; charset=UTF-8", expect=200)

    assert response.json["name"] == "café"
