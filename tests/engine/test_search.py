"""The candidates search inside one tree. No database."""

import itertools
from urllib.parse import parse_qs

import pytest

from placement.api import versions
from placement.api.http.parameters import Query
from placement.api.routes.candidates.query import PARAMETERS, parse_query
from placement.engine.budget import Budget
from placement.engine.candidates.search import Search
from placement.model.errors import LimitExceeded
from placement.model.search.trees import InventoryState, SearchContext
from placement.model.settings import Limits
from tests.support.oracles.trees import provider, tree

HOST = tree(
    aggregates=["00000000-0000-0000-0000-00000000000a"],
    inventories={
        "DISK_GB": InventoryState(capacity=100, used=0, min_unit=10, max_unit=40, step_size=10)
    },
    numa0=provider(PCPU=3, traits=["NUMA"]),
    numa1=provider(PCPU=2, traits=["NUMA"], children={"fpga": provider(FPGA=1, traits=["SSL"])}),
)
CASES = {
    "either node serves a small request": ("resources=PCPU:2", ["numa0", "numa1"]),
    "a class is never split": ("resources=PCPU:4", []),
    "unsuffixed classes come from anywhere": ("resources=PCPU:3,FPGA:1", ["numa0 fpga"]),
    "a suffixed group is one provider": ("resources1=PCPU:1,FPGA:1", []),
    "unsuffixed traits may be spread": (
        "resources=PCPU:3,FPGA:1&required=NUMA,SSL",
        ["numa0 fpga"],
    ),
    "an idle provider's trait is no help": ("resources=PCPU:1&required=SSL", []),
    "a forbidden trait rules a provider out": ("resources=FPGA:1&required=!SSL", []),
    "the root's aggregate reaches the unsuffixed group": (
        "resources=PCPU:3&member_of=00000000-0000-0000-0000-00000000000a",
        ["numa0"],
    ),
    "but not a suffixed one": (
        "resources1=PCPU:3&member_of1=00000000-0000-0000-0000-00000000000a",
        [],
    ),
    "the FPGA pulls the CPUs to its node": (
        "resources1=PCPU:2&resources2=FPGA:1&same_subtree=1,2&group_policy=none",
        ["numa1 fpga"],
    ),
    "siblings are not a subtree": (
        "resources1=PCPU:3&resources2=PCPU:2&same_subtree=1,2&group_policy=none",
        [],
    ),
    "groups that meet are summed": (
        "resources1=PCPU:2&resources2=PCPU:1&group_policy=none",
        ["numa0 numa0", "numa0 numa1", "numa1 numa0"],
    ),
    "isolate keeps them apart": (
        "resources1=PCPU:2&resources2=PCPU:1&group_policy=isolate",
        ["numa0 numa1", "numa1 numa0"],
    ),
    "an amount keeps to the step": ("resources=DISK_GB:15", []),
    "a sum keeps to max_unit": ("resources=DISK_GB:30&resources1=DISK_GB:20", []),
}


def search(host, text, steps=10_000, version=versions.LATEST):
    query = Query(parse_qs(text).items(), PARAMETERS, version)
    return Search(parse_query(query, Limits()), Budget(steps), SearchContext()).choices(host)


def devices(count, units, prefix="gpu"):
    return {f"{prefix}{number}": provider(PGPU=units) for number in range(count)}


def groups(*amounts, policy="none"):
    asked = (f"resources{n}=PGPU:{amount}" for n, amount in enumerate(amounts, 1))
    return "&".join([*asked, f"group_policy={policy}"])


@pytest.mark.parametrize(("text", "expected"), CASES.values(), ids=list(CASES))
def test_search(text, expected):
    assert sorted(" ".join(n.name for n in choice) for choice in search(HOST, text)) == expected


HOPELESS = {
    "one device short": (tree(**devices(30, 1)), groups(*[1] * 31)),
    "one provider short under isolate": (
        tree(**devices(30, 9)),
        groups(*[1] * 31, policy="isolate"),
    ),
    "enough in all, but in pieces too small": (tree(**devices(30, 3)), groups(*[2] * 31)),
    "enough on the host, but not on one node": (
        tree(**{n: provider(devices(11, 1, n), traits=["NUMA"]) for n in ("left", "right")}),
        groups(*[1] * 12) + "&required13=NUMA&same_subtree=" + ",".join(map(str, range(1, 14))),
    ),
}


@pytest.mark.parametrize(("host", "text"), HOPELESS.values(), ids=list(HOPELESS))
def test_a_hopeless_request_ends_without_trying_every_order(host, text):
    assert list(search(host, text)) == []


def test_the_first_of_countless_answers_comes_at_once():
    found = search(tree(**devices(64, 1)), groups(*[1] * 64), steps=1)

    assert len(set(itertools.islice(found, 5))) == 5


def test_without_mappings_equal_groups_are_tried_in_one_order():
    found = search(tree(**devices(16, 1)), groups(*[1] * 16), 30_000, versions.NESTED_CANDIDATES)

    assert len(list(found)) == 1


def test_a_search_that_pruning_cannot_shorten_ends_in_an_error():
    # Sums and counts fit, but a seven leaves no room for a four, and four devices hold eight.
    found = search(tree(**devices(12, 10)), groups(*[7] * 8, *[4] * 9))

    with pytest.raises(LimitExceeded, match="search_budget"):
        next(found)
