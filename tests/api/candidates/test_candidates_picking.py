"""SQL picks the trees of a candidates query, whatever the worker has seen before."""

import random

import pytest

from placement.db.search.picking import paging, picker
from placement.engine.candidates import lookalikes
from tests.support.calls.api import error_of, uuid_of
from tests.support.storage import databases

SHARES = "MISC_SHARES_VIA_AGGREGATE"
AVX, SSE = "HW_CPU_X86_AVX", "HW_CPU_X86_SSE"


def hosts_of(api, query):
    return [min(offer) for offer in api.offers(query)]


@pytest.fixture
def new_worker(api, make_api):
    """Makes a worker that has seen nothing, and that calls providers as `api` does."""

    def make(**settings):
        worker = make_api(**settings)
        worker.names = api.names
        return worker

    return make


@pytest.fixture
def small_pages(monkeypatch):
    """Lets a few dozen trees take several pages, and be a sample for a lead."""
    monkeypatch.setattr(paging, "SHORT", 5)
    monkeypatch.setattr(paging, "_LARGEST_PAGE", 5)
    monkeypatch.setattr(paging, "_SAMPLE", 5)


@pytest.mark.parametrize("randomized", [False, True])
@pytest.mark.parametrize(
    "more", ["", f"&preferred1={AVX}", f"&in_tree1={uuid_of('a')}", f"&required1={SSE}"]
)
def test_no_query_reads_what_the_index_is_made_of(api, new_worker, statements, randomized, more):
    api.provider("pool", traits=[SHARES], aggregates=["san"], DISK_GB=9)
    api.provider("a", traits=[AVX], aggregates=["san"], VCPU=4)
    api.provider("b", aggregates=["san"], VCPU=4)
    api.set_enabled("b", False)
    worker = new_worker(randomize_allocation_candidates=randomized)
    statements.clear()

    found = hosts_of(worker, f"resources=DISK_GB:1&resources1=VCPU:1{more}")

    assert found == ([] if SSE in more else ["a"])
    assert [each for each in statements if "totals" in each or "shards" in each] == []


@pytest.mark.parametrize("limit", [1, 1000])
@pytest.mark.parametrize(
    ("query", "loaded"),
    [
        ("resources=VCPU:9", 0),
        ("resources=VCPU:3", 0),  # not a multiple of the step
        (f"resources1=VCPU:2&required1={AVX}", 0),  # the trait is on another provider
        (f"resources=VCPU:2&member_of={uuid_of('other')}", 0),
        ("resources=VCPU:2,DISK_GB:10", 0),  # the pool is too small
        ("resources=MEMORY_MB:1", 0),  # only a disabled host has it
        ("resources=VCPU:2,DISK_GB:9", 1),
    ],
)
def test_a_tree_that_cannot_serve_is_not_loaded(api, new_worker, statements, query, loaded, limit):
    api.provider("pool", traits=[SHARES], aggregates=["san"], DISK_GB=9)
    api.provider("host", traits=[AVX], aggregates=["san"])
    api.provider("node", "host", VCPU={"total": 8, "step_size": 2})
    api.provider("disabled", MEMORY_MB=8)
    api.set_enabled("disabled", False)
    worker = new_worker()
    statements.clear()

    assert len(worker.offers(f"{query}&limit={limit}")) == loaded
    assert sum("providers.parent_id" in each for each in statements) == loaded


def test_writes_to_other_hosts_cost_a_query_nothing(api, new_worker, statements):
    for number in range(12):
        api.provider(f"host{number:02}", VCPU=4)
    worker = new_worker()
    before = worker.offers("resources=VCPU:1&limit=2")
    for number in range(6, 12):
        api.claim(f"guest{number}", {f"host{number:02}": {"VCPU": 1}})
    statements.clear()

    assert worker.offers("resources=VCPU:1&limit=2") == before
    assert len(statements) == 1


def test_what_a_worker_assumes_of_the_fleet_is_checked_each_time(api, new_worker):
    worker, query = new_worker(), "resources=VCPU:1,DISK_GB:1"
    api.provider("host", aggregates=["san"])
    api.provider("node", "host", VCPU=4)
    changes = [
        lambda: None,
        lambda: api.provider("pool", traits=[SHARES], aggregates=["san"], DISK_GB=9),
        lambda: api.set_enabled("pool", False),
        lambda: api.set_enabled("pool", True),
        lambda: api.set_enabled("node", False),
        lambda: api.set_enabled("node", True),
        lambda: api.replace("pool", "traits", []),
    ]

    counts = []
    for change in changes:
        change()
        counts.append(len(worker.offers(query)))

    assert counts == [0, 1, 0, 1, 0, 1, 0]


@pytest.mark.usefixtures("small_pages")
def test_hosts_that_came_after_the_last_query_are_found(api):
    api.provider("host00", VCPU=1)
    assert len(api.offers("resources=VCPU:1")) == 1
    for number in range(1, 20):
        api.provider(f"host{number:02}", VCPU=1)

    assert hosts_of(api, "resources=VCPU:1") == [f"host{number:02}" for number in range(20)]


def test_an_equal_host_that_is_disabled_does_not_speak_for_the_others(api, monkeypatch):
    monkeypatch.setattr(picker, "SHORT", 0)
    for name in "abc":
        api.provider(name, VCPU=4)
    api.set_enabled("a", False)

    assert hosts_of(api, "resources=VCPU:1") == ["b", "c"]


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize("randomized", [False, True])
@pytest.mark.parametrize(
    "query",
    [
        f"resources=VCPU:1&required={AVX}",
        f"resources=VCPU:1&root_required={AVX}",
        f"resources=VCPU:1&member_of={uuid_of('few')}",
        "resources=VCPU:3",
        "resources1=VCPU:2&resources2=VCPU:2&group_policy=none",
        f"resources=VCPU:1&required=!{SSE}",  # for which there is no lead
    ],
)
def test_the_few_hosts_that_fit_are_all_found(api, new_worker, query, randomized):
    few = [7, 8, 15, 16, 17, 18, 19, 20, 29]
    for number in range(30):
        if number in few:
            api.provider(f"host{number:02}", traits=[AVX], aggregates=["few"], VCPU=4)
        else:
            api.provider(f"host{number:02}", traits=[SSE], VCPU=2)

    found = hosts_of(new_worker(randomize_allocation_candidates=randomized), query)

    assert (sorted(found) if randomized else found) == [f"host{number:02}" for number in few]


@pytest.mark.usefixtures("small_pages")
def test_an_empty_answer_is_true_of_one_moment(api, new_worker, database):
    """Room moves from the last host to the first, just after the first has been judged."""
    for number in range(8):
        api.provider(f"host{number}", VCPU=1)
    for number in range(7):
        api.claim(f"guest{number}", {f"host{number}": {"VCPU": 1}})
    worker, seen = new_worker(), []
    assert hosts_of(worker, "resources=VCPU:1") == ["host7"]

    def move(_connection, _cursor, text, *_):
        seen.append(text)
        if len(seen) == 2:
            api.claim("guest0", {"host7": {"VCPU": 1}}, generation=1)

    with databases.on_each_statement(database, move):
        assert hosts_of(worker, "resources=VCPU:1") == ["host0"]


@pytest.mark.parametrize(
    "query",
    [
        f"resources=DISK_GB:5,PCPU:2&required={AVX}",
        f"resources=PCPU:2&member_of={uuid_of('rack0')}",
        f"resources_D=DISK_GB:1&resources_C=PCPU:3&resources_G=PGPU:1&required_G=!{SSE}"
        "&same_subtree=_C,_G&group_policy=none",
        "resources=DISK_GB:1",
    ],
)
def test_hosts_that_look_alike_get_the_choices_that_each_would_get_alone(api, monkeypatch, query):
    chance = random.Random(0)
    for rack in range(2):
        api.provider(f"pool{rack}", traits=[SHARES], aggregates=[f"rack{rack}"], DISK_GB=4 + rack)
    for host in map("host{}".format, range(16)):
        api.provider(host, aggregates=[f"rack{chance.randrange(2)}"])
        for node in f"{host}.0", f"{host}.1":
            api.provider(node, host, [AVX] * chance.randrange(2), PCPU=chance.randint(2, 4))
        parent = f"{host}.{chance.randrange(2)}"
        api.provider(f"{host}.gpu", parent, [SSE] * (chance.random() < 0.2), PGPU=1)
    api.set_enabled("host3.1", False)

    by_looks = api.candidates(query)
    monkeypatch.setattr(lookalikes, "_MANY", float("inf"))

    assert by_looks["allocation_requests"]
    assert by_looks == api.candidates(query)


def test_a_search_that_fails_while_the_next_page_is_picked_gives_its_own_error(
    api, new_worker, monkeypatch
):
    monkeypatch.setattr(paging, "SHORT", 0)
    monkeypatch.setattr(paging, "_LARGEST_PAGE", 1)
    for host in "ab":
        api.provider(host)
        for number in range(4):
            api.provider(f"{host}{number}", host, VGPU=7)
    groups = "".join(f"resources_{n}=VGPU:{size}&" for n, size in enumerate([5, 5, 5, 4, 3, 3]))
    worker = new_worker(search_budget=2)

    refusal = worker.get(f"/allocation_candidates?{groups}group_policy=none", expect=400)

    assert "search_budget" in error_of(refusal)["detail"]
    assert len(worker.offers("resources=VGPU:7")) == 8
